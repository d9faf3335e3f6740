"""How metrics are put into words. A sentence claims no more than its interval allows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from logitbook.reports.parts import Finding

Row = Mapping[str, Any]

POINTS = "Points are estimates, and lines their 95% intervals."
A_MINUS_B = "A difference is a minus b."


@dataclass(frozen=True)
class Measure:
    metric: str
    name: str
    unit: str  # "%" for a share
    sentence: str = ""  # with {value}, after the model's name
    counted: str = "trials"  # what n counts
    is_skewed: bool = False  # so much that its axis is logarithmic
    is_scale: bool = False  # The unit describes a scale, such as "0 to 1", and cannot follow a number.
    keeps_masked_apart: bool = False  # A masked model's value is on another scale than the others'.

    @property
    def is_share(self) -> bool:
        return self.unit == "%"

    @property
    def axis(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def show(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else number(value)

    def show_change(self, value: float) -> str:
        return f"{100 * value:z.1f}" if self.is_share else number(value)

    @property
    def change_unit(self) -> str:
        return "percentage points" if self.is_share else "" if self.is_scale else self.unit

    @property
    def in_a_sentence(self) -> str:
        """The name with a small first letter, unless it starts with an acronym."""
        return self.name if self.name[:2].isupper() else self.name[0].lower() + self.name[1:]


ACCURACY = Measure("accuracy", "Accuracy", "%")


def in_points(estimates: pl.DataFrame) -> pl.DataFrame:
    """Shares as percentage points."""
    return estimates.with_columns(pl.col("estimate", "ci_low", "ci_high") * 100)


def counted(n: int, plural: str) -> str:
    return f"{n:,} {plural.removesuffix('s') if n == 1 else plural}"


def number(value: float) -> str:
    return f"{value:z,.2f}" if value == 0 or 0.1 <= abs(value) < 1e9 else f"{value:.2g}"


def interval(row: Row, show: Any = number) -> str:
    if row["ci_low"] is None:
        return f"no interval: {row['reason']}"
    return f"95% interval {show(row['ci_low'])} to {show(row['ci_high'])}"


def p_value(p: float) -> str:
    """Named as corrected, since the interval beside it is not, and may exclude 0 where this is above 0.05."""
    return "Holm-corrected p " + ("< 0.001" if p < 0.001 else f"= {p:.3f}")


def evidence(row: Row, show: Any = number) -> str:
    """For a row of a comparison."""
    return f"{interval(row, show)}; {p_value(row['p_adjusted'])}"


def by_sign(row: Row, above: str, below: str, unclear: str) -> str:
    """The claim that the interval allows."""
    if row["ci_low"] is None or row["ci_low"] <= 0 <= row["ci_high"]:
        return unclear
    return above if row["ci_low"] > 0 else below


def stated(estimates: pl.DataFrame, measure: Measure) -> list[Finding]:
    """A sentence for each estimate."""
    return [
        Finding(
            row["model"],
            measure.sentence.format_map({**row, "value": measure.show(row["estimate"])})
            + f" ({interval(row, measure.show)}; {counted(row['n'], measure.counted)}).",
        )
        for row in estimates.filter(metric=measure.metric).drop_nulls("estimate").iter_rows(named=True)
    ]
