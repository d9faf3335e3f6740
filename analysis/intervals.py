"""From a statistic and its spread to an estimate with a 95% interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps

import numpy as np
import polars as pl
from scipy import special

from logitbook.analysis.jackknife import ALPHA, Jackknife, combine


@dataclass(frozen=True)
class Estimate:
    estimate: float | None
    ci_low: float | None
    ci_high: float | None
    se: float | None
    n: int
    n_clusters: int
    ci_method: str | None
    reason: str | None = None  # why a value is undefined


ESTIMATE = {
    **dict.fromkeys(["estimate", "ci_low", "ci_high", "se"], pl.Float64),
    **dict.fromkeys(["n", "n_clusters"], pl.Int64),
    **dict.fromkeys(["ci_method", "reason"], pl.String),
}

Interval = Callable[[Jackknife], Estimate]
Limits = tuple[float, float, str]  # low, high, method


def interval(limits: Callable[[Jackknife], Limits]) -> Interval:
    """Undefined is None with a reason, whatever the method."""

    @wraps(limits)
    def estimate(statistic: Jackknife) -> Estimate:
        value, counts = None if statistic.undefined else statistic.value, (statistic.n, statistic.n_clusters)
        if reason := statistic.no_interval:
            return Estimate(value, None, None, None, *counts, None, reason)
        low, high, method = limits(statistic)
        if math.isclose(low, high, abs_tol=1e-12):  # A sample with no spread does not show that there is none.
            return Estimate(value, None, None, None, *counts, None, "the value is the same in every cluster")
        low, high = min(float(low), statistic.value), max(float(high), statistic.value)
        crossed = ", crossed clusters" * (len(statistic.shifts) > 1)
        return Estimate(value, low, high, math.sqrt(statistic.spread().variance), *counts, method + crossed)

    return estimate


def critical_t(df: float) -> float:
    return float(special.stdtrit(df, 1 - ALPHA / 2))


@dataclass(frozen=True)
class StudentT:
    """What is known of a statistic. Its interval and its tests all come from here, so they agree."""

    centre: float
    scale: float
    df: float

    @classmethod
    def of(cls, statistic: Jackknife) -> StudentT:
        variance, df, _ = statistic.spread()
        floor = statistic.floor
        if floor and variance < 1e-20:  # With no spread to go by, a cluster counts as one observation.
            floor = max(floor, 2 / (statistic.n_clusters + 2) ** 2)
        return cls(statistic.value + statistic.pull, math.sqrt(variance + floor), df)

    @property
    def limits(self) -> tuple[float, float]:
        margin = critical_t(self.df) * self.scale
        return self.centre - margin, self.centre + margin

    def p_above(self, null: float) -> float:
        """One-sided, against the hypothesis that the truth is at most `null`."""
        if self.scale == 0:
            return float(self.centre <= null)
        return float(special.stdtr(self.df, (null - self.centre) / self.scale))

    def p_below(self, null: float) -> float:
        return replace(self, centre=-self.centre).p_above(-null)

    def p(self, null: float = 0) -> float:
        return min(2 * min(self.p_above(null), self.p_below(null)), 1)


@interval
def t_interval(statistic: Jackknife) -> Limits:
    return *StudentT.of(statistic).limits, "adjusted jackknife t" if statistic.floor else "jackknife t"


@dataclass(frozen=True)
class Bounded:
    """An interval that ends where the metric's possible values do."""

    lowest: float
    highest: float
    unbounded: Interval

    def __call__(self, statistic: Jackknife) -> Estimate:
        found = self.unbounded(statistic)
        if found.ci_low is None or found.ci_high is None:
            return found
        # Rounding, or scores from elsewhere, can put the estimate itself outside.
        lowest, highest = min(self.lowest, statistic.value), max(self.highest, statistic.value)
        return replace(found, ci_low=max(found.ci_low, lowest), ci_high=min(found.ci_high, highest))


def within(lowest: float, highest: float, unbounded: Interval = t_interval) -> Interval:
    return Bounded(lowest, highest, unbounded)


def of_difference(own: Interval) -> Interval:
    """For the difference of two values that have this interval."""
    span = own.highest - own.lowest if isinstance(own, Bounded) else {wilson: 1, fisher_z: 2}.get(own, math.inf)
    return within(-span, span)


@interval
def wilson(statistic: Jackknife) -> Limits:
    """Wilson's score interval. Clustered rows count as fewer (Korn and Graubard 1998)."""
    share, n = statistic.value, statistic.n
    variance, df, _ = statistic.spread()
    effective, method = float(n), "Wilson"
    is_binomial = math.isclose(variance * (n - 1), share * (1 - share), abs_tol=1e-12)
    if n != statistic.n_clusters or len(statistic.shifts) > 1 or not is_binomial:
        # A few failures cannot show whether failures come in clusters, so one imagined failure does.
        design_effect = (n**2 * variance + n / statistic.n_clusters) / (n * share * (1 - share) + 1)
        effective = n / max(design_effect * (critical_t(df) / critical_t(n - 1)) ** 2, 1)
        method = "Wilson, effective n"
    return *wilson_limits(share, effective), method


def wilson_limits(share: float, n: float) -> tuple[float, float]:
    imagined = special.ndtri(ALPHA / 2) ** 2 / n
    centre, margin = share + imagined / 2, math.sqrt(imagined * (share * (1 - share) + imagined / 4))
    return max(centre - margin, 0) / (1 + imagined), min((centre + margin) / (1 + imagined), 1)


@interval
def fisher_z(statistic: Jackknife) -> Limits:
    almost_one = 1 - 1e-9
    low, high = StudentT.of(combine(lambda r: np.arctanh(r.clip(-almost_one, almost_one)), statistic)).limits
    return math.tanh(low), math.tanh(high), "jackknife t, Fisher z"


@interval
def log_scale(statistic: Jackknife) -> Limits:
    with np.errstate(over="ignore"):
        low, high = np.exp(StudentT.of(combine(np.log, statistic)).limits)
    return low, high, "jackknife t, log scale"


@interval
def chi_square(statistic: Jackknife) -> Limits:
    """For a mean of squares, whose distribution is skewed: the scaled chi-square with its mean and variance."""
    variance, df, _ = statistic.spread()
    if variance == 0:
        return statistic.value, statistic.value, "scaled chi-square"
    shape = 2 * statistic.value**2 / variance * (special.ndtri(ALPHA / 2) / critical_t(df)) ** 2
    low, high = statistic.value * shape / special.chdtri(shape, [ALPHA / 2, 1 - ALPHA / 2])
    return low, high, "scaled chi-square"
