"""Mean log-probabilities of plainly scored texts, in nats."""

import polars as pl

from logitbook.analysis.metrics import LOGPROB
from logitbook.analysis.sample import Sample, observed
from logitbook.analysis.study import Analysis


def observe(sample: Sample) -> pl.DataFrame:
    scores = sample.select("scores", "logprob, n_tokens").drop_nulls("logprob")
    return pl.concat(
        [
            observed(scores, sample.keys, "logprob", pl.col("logprob")),
            observed(scores, sample.keys, "logprob_per_token", pl.col("logprob"), pl.col("n_tokens")),
        ]
    )


ANALYSIS = Analysis(observe, {"logprob": LOGPROB, "logprob_per_token": LOGPROB}, headline=("logprob",))
