"""Which rows stand against which in a comparison."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Any

import polars as pl

from logitbook.analysis.estimates import Question
from logitbook.analysis.observations import Levels, Observations
from logitbook.analysis.replicates import on_shared_trials
from logitbook.analysis.same_items import require_same_items
from logitbook.analysis.testing import ADJUSTMENTS
from logitbook.analysis.text.repeats import in_common_units
from logitbook.store.errors import InputError, require_known

MOST_PAIRS = 1000


@dataclass(frozen=True)
class Comparison:
    """Each pair of `levels` of the factor `between`, or each against the `baseline`. A difference is a minus b."""

    between: str = "model"
    levels: Sequence[Any] | None = None
    baseline: Any = None
    adjust: str = "holm"
    margin: float | None = None  # the largest difference that does not matter
    detect: float | None = None  # a difference to plan the number of items for
    same_ids: bool = False  # whether an id means one item in all the data sets

    def __post_init__(self) -> None:
        require_known("adjustment", [self.adjust], ADJUSTMENTS)
        if any(size is not None and not size > 0 for size in (self.margin, self.detect)):
            raise InputError("`margin` and `detect` should be above 0.")

    @property
    def is_of_models(self) -> bool:
        """Models are compared only on the same items. Conditions may have items of their own."""
        return self.between.lower() in ("run", "model")

    @property
    def trusts_ids(self) -> bool:
        """Whether the sides may come from different files, and are paired by their ids all the same."""
        return self.is_of_models or self.same_ids

    def question(self, asked: Question) -> Question:
        """Each pair is matched on its own items, so a third model's gaps cost it nothing."""
        items = "own" if self.between.lower() == "model" else asked.items
        return replace(asked, by=asked.by or [], items=items, also=[self.between])


@dataclass(frozen=True)
class Pair:
    """Two sides' rows of the items that both have, or all their rows if they are not paired."""

    levels: Levels
    names: dict[str, str]
    key: str
    first: pl.DataFrame
    second: pl.DataFrame
    unmatched: tuple[int, int]
    datasets_differ: bool
    is_paired: bool

    @property
    def scales_differ(self) -> bool:
        """A masked model sees both sides of a word, so its surprisal does not compare with another kind's."""
        return "masked" in self.first and self.first["masked"].any() != self.second["masked"].any()


def paired(observations: Observations, comparison: Comparison) -> list[tuple[Observations, list[Pair]]]:
    """The observations without the compared factor, and the pairs in each of their groups."""
    column, wanted = observations.column(comparison.between), _wanted(observations, comparison)
    rows = observations.rows.filter(pl.col(column).is_in([level for pair in wanted for level in pair]))
    rows = rows.with_columns(unit="item") if comparison.same_ids else rows
    if has_given := "is_given" in rows and rows["is_given"].any():
        rows = _given_in_each_condition(rows, [other for other in observations.by.values() if other != column])

    def follows(other: str) -> bool:
        """Whether it is just another name for the side, as a run is if each model has its own."""
        return rows[other].n_unique() > 1 and rows.select(column, other).n_unique() == rows[column].n_unique()

    redundant = [name for name, other in observations.by.items() if other == column or follows(other)]
    key = "unit"
    if column == "model" and "run" in observations.by:  # A run's models have the same trials, unless one cut some.
        key = "unit" if "run" in redundant or has_given else "version"
    if key == "unit" and comparison.is_of_models and "real_k" in rows:
        key, rows = "shown", rows.with_columns(shown=pl.struct("unit", pl.col("k") - pl.col("real_k")).hash())

    # A factor that applies to only one side of a pair is pooled on that side.
    partial = {name: other for name, other in observations.by.items() if name in observations.partial}
    applies = {name: set(rows.drop_nulls(other)[column].unique()) for name, other in partial.items()}
    alike = defaultdict(list)
    for a, b in wanted:
        alike[tuple(name for name, sides in applies.items() if (a in sides) != (b in sides))].append((a, b))
    found = []
    for one_sided, own in alike.items():
        rest = replace(observations, rows=rows).pooling(*redundant, *one_sided)
        matched = (_matched(rest, *group, column, own, key, comparison) for group in rest.groups())
        found.append((rest, list(chain(*matched))))
    if not any(pairs for _, pairs in found):
        levels = ", ".join(map(str, observations.levels(comparison.between))) or "none"
        hint = " To compare conditions, name their factor with --between." * comparison.is_of_models
        raise InputError(
            f"A comparison needs two levels of {comparison.between!r} with one metric. There are: {levels}.{hint}"
        )
    return found


def _given_in_each_condition(rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """A human text has no decoder, and stands against a model's text under each."""
    given, generated = rows.filter(is_given=True), rows.filter(is_given=False)
    if not (conditions := [name for name in columns if given[name].is_null().all()]):
        return rows
    levels = generated.select("dataset", *conditions).unique()
    return pl.concat([generated, given.drop(conditions).join(levels, "dataset", how="left").select(rows.columns)])


def _wanted(observations: Observations, comparison: Comparison) -> list[tuple[Any, Any]]:
    levels = observations.levels(comparison.between, comparison.levels)
    if comparison.baseline is not None:
        [baseline] = observations.levels(comparison.between, [comparison.baseline])
        return [(level, baseline) for level in levels if level != baseline]
    if len(levels) * (len(levels) - 1) > 2 * MOST_PAIRS:
        raise InputError(f"{len(levels):,} levels make too many pairs. Choose with --levels, or give a --baseline.")
    return list(combinations(dict.fromkeys(levels), 2))


def _matched(
    rest: Observations,
    levels: Levels,
    rows: pl.DataFrame,
    column: str,
    wanted: list[tuple[Any, Any]],
    key: str,
    comparison: Comparison,
) -> Iterator[Pair]:
    must_pair = comparison.is_of_models
    sides = {level: side for (level,), side in rows.partition_by(column, as_dict=True).items()}

    def unmatched(one: pl.DataFrame, other: pl.DataFrame) -> int:
        return one.join(other, key, how="anti")["unit"].n_unique()

    for a, b in wanted:
        if a in sides and b in sides:
            if comparison.trusts_ids and "contexts" in rows:
                require_same_items(sides[a], sides[b], a, b)
            (first, second), left_out, is_paired = in_common_units(sides[a], sides[b]), (0, 0), True
            if not first[key].equals(second[key]):  # Usually they match already, row for row.
                one, other = (first, second) if must_pair else _in_the_same_replicates(first, second)
                shared = _weighted(one, other, key), _weighted(other, one, key)
                if is_paired := must_pair or not shared[0].is_empty():
                    (first, second), left_out = shared, (unmatched(first, second), unmatched(second, first))
            names = {"a": str(a), "b": str(b), "metric": rows["metric"][0]}
            notes = {name: mean for name, mean in rest.notes(pl.concat([first, second])).items() if name not in rest.by}
            are_apart = set(sides[a]["dataset"].unique()).isdisjoint(sides[b]["dataset"].unique())
            yield Pair(levels | notes, names, key, first, second, left_out, are_apart, is_paired)


def _in_the_same_replicates(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Unless they have none in common, as when the sides are two templates."""
    one, other = on_shared_trials([first, second])
    return (one, other) if "replicate" in one and one["replicate"].count() else (first, second)


def _weighted(rows: pl.DataFrame, other: pl.DataFrame, key: str) -> pl.DataFrame:
    """An item weighs the same on both sides, however often each side repeats it."""
    joined = rows.join(other.group_by(key).len("repeats"), key, maintain_order="left")
    return joined.with_columns(weight=(pl.col("repeats") / pl.len().over(key)).clip(upper_bound=1))
