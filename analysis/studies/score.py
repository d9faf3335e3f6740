"""Mean log-probabilities of plainly scored texts, in nats."""

import polars as pl

from logitbook.analysis.metrics import LOGPROB
from logitbook.analysis.sample import MASKED, Sample, by_metric_prefix, observed
from logitbook.analysis.study import Analysis


def observe(sample: Sample) -> pl.DataFrame:
    scores = sample.select("scores", f"logprob, n_tokens, {MASKED}").drop_nulls("logprob")
    tables = []
    for prefix, rows in by_metric_prefix(scores).items():
        tables.append(observed(rows, sample.keys, f"{prefix}logprob", pl.col("logprob")))
        tables.append(observed(rows, sample.keys, f"{prefix}logprob_per_token", pl.col("logprob"), pl.col("n_tokens")))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    dict.fromkeys(["logprob", "logprob_per_token", "pseudo_logprob", "pseudo_logprob_per_token"], LOGPROB),
    headline=("logprob", "pseudo_logprob"),
)
