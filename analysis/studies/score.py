"""Mean log-probabilities of plainly scored texts, in nats."""

import polars as pl

from logitbook.analysis.metrics import LOGPROB
from logitbook.analysis.sample import Sample, observed
from logitbook.analysis.study import Analysis


def observe(sample: Sample) -> pl.DataFrame:
    is_masked = "model IN (SELECT model FROM models WHERE kind = 'masked')"
    scores = sample.select("scores", f"logprob, n_tokens, {is_masked} AS masked").drop_nulls("logprob")
    tables = []
    # A masked model sees both sides of a token, so its figures do not compare with the others'.
    for prefix, rows in {"": scores.filter(masked=False), "pseudo_": scores.filter(masked=True)}.items():
        tables.append(observed(rows, sample.keys, f"{prefix}logprob", pl.col("logprob")))
        tables.append(observed(rows, sample.keys, f"{prefix}logprob_per_token", pl.col("logprob"), pl.col("n_tokens")))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    dict.fromkeys(["logprob", "logprob_per_token", "pseudo_logprob", "pseudo_logprob_per_token"], LOGPROB),
    headline=("logprob", "pseudo_logprob"),
)
