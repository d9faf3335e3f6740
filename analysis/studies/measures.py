"""Scores that other tools computed: a rate where all of a measure's values are 0 or 1, and otherwise a mean."""

import polars as pl

from logitbook.analysis.metrics import MEAN, RATE
from logitbook.analysis.sample import Sample, observed
from logitbook.analysis.study import Analysis


def observe(sample: Sample) -> pl.DataFrame:
    rows = sample.select("measures", "factors['measure'] AS measure, value, true AS is_given")
    is_rate, keys = pl.col("value").is_in([0.0, 1.0]).all().over("measure"), [*sample.keys, "measure", "is_given"]
    kinds = {"rate": is_rate, "mean": ~is_rate}
    return pl.concat(observed(rows.filter(holds), keys, metric, pl.col("value")) for metric, holds in kinds.items())


ANALYSIS = Analysis(observe, {"rate": RATE, "mean": MEAN}, headline=("rate", "mean"), own_factors=("measure",))
