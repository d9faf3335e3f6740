"""Leakage-adjusted simulatability (Hase et al. 2020) and the normalised relative gain (Chan et al. 2022)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitbook.analysis.intervals import within
from logitbook.analysis.jackknife import ALPHA, Jackknife, Units, average, combine
from logitbook.analysis.metrics import RATE_DIFFERENCE, Metric

_DRAWS = 10_000


def _las(terms: np.ndarray, counts: np.ndarray, units: Units) -> Jackknife:
    """`terms`: whether the simulator is right with both parts, with the question alone, with the rationale alone."""
    groups = {"leaks": terms[2] == 1, "does not leak": terms[2] == 0}
    for name in (name for name, members in groups.items() if not members.any()):
        return Jackknife(np.nan, len(counts), undefined=f"there is no rationale that {name}")
    gains = [RATE_DIFFERENCE.statistic(terms[:2] * members, counts * members, units) for members in groups.values()]
    return replace(combine(lambda gain: 100 * gain, average(gains)), n=round(sum(gain.n for gain in gains)))


LAS = Metric(_las, within(-100, 100), has_terms=True, mean_over=("replicate",))


def nrg(values: np.ndarray) -> np.ndarray:
    """From [..., measures, methods]: the mean of the measures, each scaled from its worst method to its best."""
    lowest, highest = values.min(-1, keepdims=True), values.max(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return ((values - lowest) / (highest - lowest)).mean(-2)


def nrg_limits(measures: Sequence[Sequence[Jackknife]], seed: int = 0) -> np.ndarray:
    """[low and high, methods], from normal draws with the measures' joint spread.

    The jackknife itself would call the best method's 1 certain, since no one item changes which is the best.
    """
    parts, rng = [part for measure in measures for part in measure], np.random.default_rng(seed)
    items = np.unique(np.concatenate([part.shifts[0,].clusters for part in parts]))
    shifts = np.zeros((len(parts), len(items)))
    for row, part in zip(shifts, parts, strict=True):
        row[np.searchsorted(items, part.shifts[0,].clusters)] = part.shifts[0,].values
    covariance = shifts @ shifts.T + np.diag([part.spread().of_crossed + part.floor for part in parts])
    draws = rng.multivariate_normal([part.value for part in parts], covariance, _DRAWS)
    return np.nanquantile(nrg(draws.reshape(_DRAWS, len(measures), -1)), [ALPHA / 2, 1 - ALPHA / 2], axis=0)
