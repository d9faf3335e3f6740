"""How often the acceptable member of a pair has the higher log-probability, and by how many nats."""

import polars as pl

from logitbook.analysis.metrics import MEAN, RATE, TIE
from logitbook.analysis.sample import Sample, observed
from logitbook.analysis.studies import syntaxgym
from logitbook.analysis.study import Analysis


def observe(sample: Sample) -> pl.DataFrame:
    scores = sample.options("factors['member'] AS member").drop_nulls("member")
    good, bad = (pl.when(member=member).then("logprob").max() for member in ("good", "bad"))
    pairs = sample.per_trial(scores, pl.col("in_text").any(), difference=good - bad)
    scored, difference = pairs.filter(in_text=False), pl.col("difference")
    return pl.concat(
        [
            observed(pairs, sample.keys, "accuracy", difference > TIE),
            observed(scored, sample.keys, "tie_rate", difference.abs() <= TIE),
            observed(scored, sample.keys, "logprob_difference", difference),
            *syntaxgym.observe(sample),
        ]
    )


ANALYSIS = Analysis(
    observe,
    {"accuracy": RATE, "tie_rate": RATE, "logprob_difference": MEAN, **dict.fromkeys(syntaxgym.METRICS, RATE)},
    headline=("accuracy",),
)
