"""Whether a model is right as often as its confidence says."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from logitbook.analysis.intervals import Estimate, t_interval, wilson, wilson_limits, within
from logitbook.analysis.jackknife import Jackknife, Units, jackknife
from logitbook.analysis.metrics import MSE, RATE, Metric
from logitbook.analysis.observations import Observations
from logitbook.store.errors import InputError

N_BINS = 10


def _bins(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    if ((confidence < 0) | (confidence > 1) | (correct < 0) | (correct > 1)).any():
        raise InputError("Calibration needs confidences from 0 to 1, and outcomes of 0 or 1.")
    return np.minimum((confidence * N_BINS).astype(int), N_BINS - 1)


def _brier(confidence: np.ndarray, correct: np.ndarray, units: Units) -> Jackknife:
    _bins(confidence, correct)
    return MSE.statistic(confidence, correct, units)


def _ece(confidence: np.ndarray, correct: np.ndarray, units: Units) -> Jackknife:
    """Noise alone leaves a gap in each bin, so the estimate is too high. `pull` is by about how much."""
    n = len(confidence)
    gaps = (_bins(confidence, correct) == np.arange(N_BINS)[:, None]) * (correct - confidence)
    error = jackknife(np.vstack([gaps, np.ones(n)]), lambda sums: np.abs(sums[:-1]).sum(0) / sums[-1], units, n)
    bins = [jackknife(np.array([gap, np.ones(n)]), lambda sums: sums[0] / sums[1], units, n) for gap in gaps]
    noisy = [(one.value, one.spread().variance) for one in bins if not one.no_interval]
    # The mean of |gap| exceeds the true gap by sd * sqrt(2 / pi) at 0, and by next to nothing beyond two sd.
    bias = sum(
        math.sqrt(2 * variance / math.pi) * math.exp(-(gap**2) / variance / 4) for gap, variance in noisy if variance
    )
    return replace(error, pull=-bias)


def _ece_interval(error: Jackknife) -> Estimate:
    """How much too high the estimate is cannot be known, so only the lower limit allows for it."""
    return replace(t_interval(error), ci_high=t_interval(replace(error, pull=0)).ci_high)


BRIER = Metric(_brier, within(0, 1, MSE.interval), ("confidence", "correct"))
ECE = Metric(_ece, within(0, 1, _ece_interval), ("confidence", "correct"))


def _bin_interval(share: Jackknife) -> Estimate:
    """A bin often holds one item. However often that is repeated, it is worth at least one observation."""
    if share.n_clusters != 1:
        return wilson(share)
    return Estimate(share.value, *wilson_limits(share.value, 1), None, share.n, 1, "Wilson, effective n")


def reliability(observations: Observations) -> pl.DataFrame:
    """The share that is right in each tenth of confidence, from the rows of the metric `ece`."""
    rows = observations.rows.filter(metric="ece")
    binned = rows.with_columns(bin=_bins(rows["x"].to_numpy(), rows["y"].to_numpy()))
    binned = binned.with_columns(
        confidence=pl.col("x").mean().over(*observations.by.values(), "bin").round(9),
        metric=pl.lit("accuracy"),
        x="y",
        y=pl.lit(1.0),
    )
    by = observations.by | {"confidence": "confidence"}
    metrics = {"accuracy": replace(RATE, interval=_bin_interval)}
    return replace(observations, rows=binned, by=by, metrics=metrics).estimates()
