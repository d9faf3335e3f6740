"""The metrics as functions of plain columns: lists, arrays, or polars or pandas series.

`clusters` gives each row's independent unit. A frame or dict of several columns gives crossed ones, items first.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis import calibration, metrics
from logitbook.analysis.frames import as_frame, class_codes, free_name, numbers
from logitbook.analysis.intervals import Estimate, within
from logitbook.analysis.jackknife import Jackknife, Units, difference
from logitbook.analysis.metrics import Metric
from logitbook.analysis.replicates import as_replicates, mean_of_replicates
from logitbook.store.errors import InputError, require_known

_CORRELATIONS = {"pearson": metrics.PEARSON, "spearman": metrics.SPEARMAN}


def mean(values: Any, clusters: Any = None, counts: Any = None) -> Estimate:
    """With `counts`, each value is a sum over that many observations, such as a text's tokens."""
    return _estimate(metrics.MEAN, values, np.ones(len(values)) if counts is None else counts, clusters)


def rate(successes: Any, clusters: Any = None, counts: Any = None) -> Estimate:
    """A proportion, with an interval that stays sensible at 0% and 100%."""
    return _estimate(metrics.RATE, successes, np.ones(len(successes)) if counts is None else counts, clusters)


def balanced_accuracy(labels: Any, predicted: Any, clusters: Any = None) -> Estimate:
    """The mean recall of the classes that occur in `labels`."""
    return _estimate(metrics.BALANCED_ACCURACY, *class_codes(_series(labels), _series(predicted)), clusters)


def macro_f1(labels: Any, predicted: Any, clusters: Any = None) -> Estimate:
    """The mean F1 of the classes that occur in `labels`. With a crossed `seed`, the mean of each seed's own."""
    return _estimate(metrics.MACRO_F1, *class_codes(_series(labels), _series(predicted)), clusters)


def mse(truth: Any, predicted: Any, clusters: Any = None) -> Estimate:
    return _estimate(metrics.MSE, truth, predicted, clusters)


def pearson(x: Any, y: Any, clusters: Any = None) -> Estimate:
    return _estimate(metrics.PEARSON, x, y, clusters)


def spearman(x: Any, y: Any, clusters: Any = None) -> Estimate:
    return _estimate(metrics.SPEARMAN, x, y, clusters)


def correlation_difference(x: Any, first: Any, second: Any, clusters: Any = None, method: str = "pearson") -> Estimate:
    """How much more `first` correlates with `x` than `second` does, on the same rows."""
    require_known("correlation", [method], _CORRELATIONS)
    return within(-2, 2)(difference(*(_statistic(_CORRELATIONS[method], x, y, clusters) for y in (first, second))))


def brier(confidence: Any, correct: Any, clusters: Any = None) -> Estimate:
    return _estimate(calibration.BRIER, confidence, correct, clusters)


def ece(confidence: Any, correct: Any, clusters: Any = None) -> Estimate:
    """The expected calibration error, over ten bins of equal width."""
    return _estimate(calibration.ECE, confidence, correct, clusters)


def _estimate(metric: Metric, x: Any, y: Any, clusters: Any) -> Estimate:
    return metric.interval(_statistic(metric, x, y, clusters))


def _statistic(metric: Metric, x: Any, y: Any, clusters: Any) -> Jackknife:
    values = [numbers(_series(column)) for column in (x, y)]
    if isinstance(clusters, Mapping) or hasattr(clusters, "columns"):
        ids = [own.alias(free_name(own.name)) for own in as_frame(clusters, with_index=False)]
    else:
        ids = [_series(np.arange(len(values[0])) if clusters is None else clusters)]
    for kind, columns in {"Value": values, "The cluster of value": ids}.items():
        for column in columns:
            if len(column) != len(values[0]):
                raise InputError(f"The columns have {len(values[0])} and {len(column)} rows.")
            if (missing := column.is_null()).any():
                raise InputError(f"{kind} {missing.arg_true()[0] + 1} is missing.")
    x, y, units = values[0].to_numpy(), values[1].to_numpy(), Units.of(ids)
    if seeds := [column for column in ids[1:] if column.name.lower() in metric.mean_over]:
        replicates = as_replicates(seeds[0], ids[0]).hash().to_numpy()
        return mean_of_replicates(lambda own, its: metric.statistic(x[own], y[own], its), replicates, units)
    return metric.statistic(x, y, units)


def _series(values: Any) -> pl.Series:
    series = pl.Series("values", values, strict=False)
    return series.fill_nan(None) if series.dtype.is_float() else series
