"""A ratio of two statistics, with an interval that stays honest when the denominator may be 0."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from logitbook.analysis.intervals import Limits, StudentT, interval
from logitbook.analysis.jackknife import ALPHA, Jackknife, combine, weighted


@dataclass(frozen=True)
class Ratio(Jackknife):
    """Of a part to a whole that has to be above 0."""

    terms: tuple[Jackknife, Jackknife] = field(kw_only=True)
    whole: str = field(kw_only=True)  # what the denominator is called

    @property
    def no_interval(self) -> str | None:
        if reason := self.undefined or self.terms[0].no_interval or self.terms[1].no_interval:
            return reason
        if self._evidence(math.pi / 2) >= 0:
            return f"{self.whole} may be 0, so the interval is unbounded"
        return super().no_interval

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Fieller's (1954): the ratios r for which part - r x whole may be 0. As angles they have a finite range."""
        from scipy import optimize

        centre = math.atan2(self.terms[0].value, self.terms[1].value)
        low, high = (optimize.brentq(self._evidence, centre, end, xtol=1e-6) for end in (-math.pi / 2, math.pi / 2))
        return math.tan(low), math.tan(high)

    def _evidence(self, angle: float) -> float:
        """Above 0 where the ratio with this angle cannot be rejected."""
        contrast = replace(weighted([math.cos(angle), -math.sin(angle)], self.terms), pull=0)
        return StudentT.of(contrast).p() - ALPHA


def ratio(part: Jackknife, whole: Jackknife, called: str) -> Ratio:
    quotient = combine(np.divide, part, whole)
    undefined = part.undefined or whole.undefined
    if not undefined and whole.value <= 1e-12:
        raw = f"; the raw ratio is {quotient.value:z.2f}" * (whole.value < -1e-12)
        undefined = f"undefined, because {called} is not above 0{raw}"
    return Ratio(
        quotient.value, quotient.n, quotient.shifts, undefined, floor=quotient.floor, terms=(part, whole), whole=called
    )


@interval
def fieller(statistic: Jackknife) -> Limits:
    assert isinstance(statistic, Ratio)
    return *statistic.limits, "Fieller"
