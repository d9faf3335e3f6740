"""The one source of standard errors: how far a statistic moves when each cluster is left out.

Every statistic here is a function of column sums, so all the leave-one-out values cost one pass over the rows.
Statistics of the same clusters can be combined by any function, which gives paired differences, slopes and ratios.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

ALPHA = 0.05

# A grouping of the rows: (0,) is by item, (1,) by the first crossed factor such as the seed, (0, 1) by both.
Way = tuple[int, ...]


@dataclass(frozen=True)
class Units:
    """For each row, its cluster under each crossed factor, as a hash that is the same in any subset of the rows."""

    ids: list[np.ndarray]
    weights: np.ndarray | None = None
    crossed: Sequence[int] | None = None  # for a part of the rows: the factors that vary in the whole

    @classmethod
    def of(cls, columns: Sequence[pl.Series], weights: np.ndarray | None = None) -> Units:
        return cls([column.cast(pl.String).hash().to_numpy() for column in columns], weights)

    def ways(self) -> dict[Way, np.ndarray]:
        items = self.ids[0]
        ways: dict[Way, np.ndarray] = {(0,): items}
        for number in self._varying() if self.crossed is None else self.crossed:
            ways |= {(number,): self.ids[number], (0, number): items * np.uint64(0x9E3779B97F4A7C15) + self.ids[number]}
        return ways

    def split(self, parts: Sequence[np.ndarray]) -> list[Units]:
        """By row numbers. Each part has all the ways of the whole."""
        crossed, weights = self._varying(), self.weights
        return [
            Units([ids[rows] for ids in self.ids], None if weights is None else weights[rows], crossed)
            for rows in parts
        ]

    def _varying(self) -> list[int]:
        """One seed is no sample of seeds."""
        return [number for number, ids in enumerate(self.ids[1:], 1) if (ids != ids[0]).any()]


class Shifts(NamedTuple):
    clusters: np.ndarray  # ascending
    values: np.ndarray  # the statistic without that cluster, minus the statistic

    @property
    def df(self) -> int:
        return len(self.values) - 1

    @property
    def variance(self) -> float:
        return float((self.values**2).sum()) * self.df / len(self.values)


class Spread(NamedTuple):
    variance: float
    df: float
    of_crossed: float  # the part that more items would not reduce


@dataclass(frozen=True)
class Jackknife:
    value: float
    n: int
    shifts: dict[Way, Shifts] = field(default_factory=dict)
    undefined: str | None = None  # why there is no value
    # Counts with no spread are not certain. An imagined success and failure (Agresti and Caffo 2000) move the centre of
    # an interval by `pull`, and add `floor` to its variance.
    pull: float = 0
    floor: float = 0

    @property
    def n_clusters(self) -> int:
        return len(self.shifts[0,].values) if self.shifts else 0

    @property
    def no_interval(self) -> str | None:
        if self.undefined:
            return self.undefined
        if self.n_clusters < 2:
            return "an interval needs at least two clusters"
        if not all(np.isfinite(shifts.values).all() for shifts in self.shifts.values()):
            return "without one of its clusters the value is undefined"
        return None

    def spread(self) -> Spread:
        """The variance over items, plus what each crossed factor adds beyond the noise that the items already show.

        In a balanced design that is the estimate from a random-effects analysis of variance.
        """
        items = self.shifts[0,]
        parts = [(items.variance, items.df)]
        for way, own in self.shifts.items():
            if len(way) == 1 and way != (0,):
                cells = self.shifts[0, *way]
                left = cells.variance * cells.df - items.variance * items.df - own.variance * own.df
                df = cells.df - items.df - own.df
                noise = np.clip(left / df, 0, cells.variance) if df > 0 else items.variance
                parts.append((max(own.variance - min(noise, items.variance), 0), own.df))
        variances, dfs = np.array(parts).T
        total = float(variances.sum())
        if len(parts) == 1 or total == 0:
            return Spread(total, items.df, 0)
        # Banerjee's (1961) weighted t. With Satterthwaite's, five seeds that happen to agree seem too certain.
        critical = np.sqrt(variances @ special.stdtrit(dfs, 1 - ALPHA / 2) ** 2 / total)
        return Spread(total, float(special.stdtridf(1 - ALPHA / 2, critical)), total - items.variance)


def jackknife(columns: np.ndarray, of_sums: Callable[[np.ndarray], np.ndarray], units: Units, n: float) -> Jackknife:
    """`columns` is [terms, rows]. `of_sums` takes [terms, ...] and gives [...]."""
    if n == 0:
        return Jackknife(np.nan, 0, undefined="there are no observations")
    if units.weights is not None:
        columns = columns * units.weights
    shifts = {}
    with np.errstate(all="ignore"):
        total = columns.sum(1, keepdims=True, dtype=float)
        value = float(of_sums(total)[0])
        for way, ids in units.ways().items():
            clusters, members = np.unique(ids, return_inverse=True)
            sums = np.array([np.bincount(members, column) for column in columns])
            shifts[way] = Shifts(clusters, of_sums(total - sums) - value)
    return Jackknife(value, round(n), shifts, None if np.isfinite(value) else "the value is not finite")


def combine(function: Callable[..., np.ndarray], *parts: Jackknife) -> Jackknife:
    """A function of several statistics. Where they share clusters, their covariance is taken into account."""
    n = sum(part.n for part in parts)
    if undefined := next((part.undefined for part in parts if part.undefined), None):
        return Jackknife(np.nan, n, undefined=undefined)
    values = np.array([[part.value] for part in parts])
    shifts = {}
    with np.errstate(all="ignore"):
        value = float(function(*values)[0])
        for way in sorted({way for part in parts for way in part.shifts}):
            clusters, *others = (part.shifts[way].clusters for part in parts if way in part.shifts)
            if not all(np.array_equal(clusters, other) for other in others):
                clusters = np.unique(np.concatenate([clusters, *others]))
            moved = values.repeat(len(clusters), 1)
            for row, part in zip(moved, parts, strict=True):
                if way in part.shifts:
                    row[np.searchsorted(clusters, part.shifts[way].clusters)] += part.shifts[way].values
            shifts[way] = Shifts(clusters, function(*moved) - value)
        pull = float(function(*(values + [[part.pull] for part in parts]))[0]) - value
        floor = float(((function(*(values + np.diag([part.floor**0.5 for part in parts]))) - value) ** 2).sum())
    return Jackknife(value, n, shifts, None if np.isfinite(value) else "the value is not finite", pull, floor)


def weighted(weights: Sequence[float] | np.ndarray, parts: Sequence[Jackknife]) -> Jackknife:
    return combine(lambda *values: np.asarray(weights) @ np.array(values), *parts)


def average(parts: Sequence[Jackknife]) -> Jackknife:
    return parts[0] if len(parts) == 1 else weighted(np.full(len(parts), 1 / len(parts)), parts)


def difference(first: Jackknife, second: Jackknife) -> Jackknife:
    return weighted([1, -1], [first, second])


@dataclass(frozen=True)
class Unpaired(Jackknife):
    """The difference of two statistics with no item in common. Each has its own variance (Welch 1947)."""

    sides: tuple[Jackknife, Jackknife] = field(kw_only=True)

    @classmethod
    def of(cls, first: Jackknife, second: Jackknife) -> Unpaired:
        return cls(**vars(difference(first, second)), sides=(first, second))

    def spread(self) -> Spread:
        together = super().spread()
        if self.n_clusters < sum(side.n_clusters for side in self.sides):  # Larger clusters, such as topics, span both.
            return together
        variances, dfs = np.array([(side.shifts[0,].variance, side.shifts[0,].df) for side in self.sides]).T
        total = float(variances.sum())
        df = float(total**2 / (variances**2 / dfs).sum() if total else dfs.min())
        return Spread(total + together.of_crossed, min(df, together.df), together.of_crossed)


def slope_weights(x: Sequence[float] | np.ndarray) -> np.ndarray:
    """The weights that turn values at `x` into their least-squares slope."""
    centred = np.asarray(x, float) - np.mean(x)
    return centred / (centred**2).sum()
