"""Corrections for a family of tests."""

from typing import Any

import numpy as np
import polars as pl

from logitbook.store.errors import require_known

# From ascending p-values, and for each the number of tests from it on. statsmodels has both, but takes 2 s to import.
ADJUSTMENTS = {
    "holm": lambda p, left: np.maximum.accumulate(p * left),
    "bh": lambda p, left: np.minimum.accumulate(p[::-1] * len(p) / left)[::-1],
    "none": lambda p, left: p,
}


def adjust(p_values: Any, method: str = "holm") -> pl.Series:
    """Holm's or Benjamini and Hochberg's adjusted p-values. A missing one stays missing, and is no test."""
    require_known("adjustment", [method], ADJUSTMENTS)
    p = pl.Series(p_values, dtype=pl.Float64).to_numpy().copy()
    tested = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    n_not_smaller = np.arange(len(tested), 0, -1)
    p[tested] = ADJUSTMENTS[method](p[tested], n_not_smaller).clip(max=1)
    return pl.Series("p_adjusted", p, nan_to_null=True)
