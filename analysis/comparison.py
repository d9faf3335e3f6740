"""Comparisons between the levels of a factor: models, runs or conditions."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, combinations
from typing import Any

import polars as pl

from logitbook.analysis.estimates import Question
from logitbook.analysis.intervals import ESTIMATE, Estimate, StudentT, t_interval, wilson, within
from logitbook.analysis.jackknife import ALPHA, Jackknife, Unpaired, difference
from logitbook.analysis.observations import Levels, Observations, stack_tables
from logitbook.analysis.power import items_to_detect
from logitbook.analysis.testing import ADJUSTMENTS, adjust
from logitbook.store.errors import InputError, require_known

log = logging.getLogger(__name__)

MOST_PAIRS = 1000

_SIDES = {"a": pl.String, "b": pl.String, "metric": pl.String}
_COLUMNS = {
    **_SIDES,
    **dict.fromkeys(["estimate_a", "estimate_b", "difference", "ci_low", "ci_high", "se"], pl.Float64),
    **dict.fromkeys(["p", "p_adjusted", "p_equivalence"], pl.Float64),
    **dict.fromkeys(["equivalent", "dtypes_differ"], pl.Boolean),
    **dict.fromkeys(["n", "n_clusters", "unmatched_a", "unmatched_b", "items_needed"], pl.Int64),
    **{name: ESTIMATE[name] for name in ("ci_method", "reason")},
}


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

    def question(self, asked: Question) -> Question:
        """Each pair is matched on its own items, so a third model's gaps cost it nothing."""
        items = "own" if self.between.lower() == "model" else asked.items
        return replace(asked, by=asked.by or [], items=items, also=[self.between])


@dataclass(frozen=True)
class _Pair:
    """Two sides' rows of the items that both have, or all their rows if they are not paired."""

    levels: Levels
    names: dict[str, str]
    key: str
    first: pl.DataFrame
    second: pl.DataFrame
    unmatched: tuple[int, int]
    datasets_differ: bool
    is_paired: bool


def compare(observations: Observations, comparison: Comparison) -> pl.DataFrame:
    """One row for each pair, combination of the other factors and metric. All rows are one family of tests."""
    tables = []
    for kind in observations.kinds():
        for rest, pairs in _pairs(kind, comparison):
            results = ((pair.levels, row) for pair in pairs for row in _tests(rest, pair, comparison))
            tables.append(rest.table(results, _COLUMNS))
    table = stack_tables(tables)
    equivalence = adjust(table["p_equivalence"], comparison.adjust)
    table = table.with_columns(
        p_adjusted=adjust(table["p"], comparison.adjust), p_equivalence=equivalence, equivalent=equivalence < ALPHA
    )
    if table["dtypes_differ"].any():
        log.warning("The sides were computed in different dtypes, which alone can move the scores.")
    unasked = ["p_equivalence", "equivalent"] * (comparison.margin is None) + ["items_needed"] * (not comparison.detect)
    return table.drop(unasked)


def disagreements(observations: Observations, comparison: Comparison) -> pl.DataFrame:
    """The items on which two sides differ, the largest difference first."""
    found, tables = _pairs(replace(observations.require_plain(), noted=(), counted=()), comparison), []
    for rest, pair in ((rest, pair) for rest, pairs in found for pair in pairs):
        score = pl.col("x").sum() / pl.col("y").sum()
        first = pair.first.group_by(pair.key).agg(
            *(pl.col(name).min() for name in ("dataset", "item", "trial_id") if name != pair.key), value_a=score
        )
        both = first.join(
            pair.second.group_by(pair.key).agg(value_b=score, trial_id_b=pl.col("trial_id").min()), pair.key
        )
        both = both.select(
            "dataset",
            "item",
            "trial_id",
            "trial_id_b",
            "value_a",
            "value_b",
            difference=pl.col("value_a") - pl.col("value_b"),
        )
        differing = both.filter(pl.col("difference").abs() > 1e-9).sort(-pl.col("difference").abs(), "trial_id")
        labels = rest.pooling("dataset").table(
            [(pair.levels, pair.names)], _SIDES | dict.fromkeys(both.columns, pl.Null)
        )
        tables.append(labels.drop(both.columns).join(differing, how="cross", maintain_order="right"))
    return stack_tables(tables)


def _pairs(observations: Observations, comparison: Comparison) -> list[tuple[Observations, list[_Pair]]]:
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
        matched = (_matched(rest, *group, column, own, key, comparison.is_of_models) for group in rest.groups())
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
    must_pair: bool,
) -> Iterator[_Pair]:
    sides = {level: side for (level,), side in rows.partition_by(column, as_dict=True).items()}

    def unmatched(one: Any, other: Any) -> int:
        return sides[one].join(sides[other], key, how="anti")["unit"].n_unique()

    for a, b in wanted:
        if a in sides and b in sides:
            first, second, left_out, is_paired = sides[a], sides[b], (0, 0), True
            if not first[key].equals(second[key]):  # Usually they match already, row for row.
                shared = _weighted(first, second, key), _weighted(second, first, key)
                if is_paired := must_pair or not shared[0].is_empty():
                    (first, second), left_out = shared, (unmatched(a, b), unmatched(b, a))
            names = {"a": str(a), "b": str(b), "metric": rows["metric"][0]}
            notes = {name: mean for name, mean in rest.notes(pl.concat([first, second])).items() if name not in rest.by}
            are_apart = set(sides[a]["dataset"].unique()).isdisjoint(sides[b]["dataset"].unique())
            yield _Pair(levels | notes, names, key, first, second, left_out, are_apart, is_paired)


def _weighted(rows: pl.DataFrame, other: pl.DataFrame, key: str) -> pl.DataFrame:
    """An item weighs the same on both sides, however often each side repeats it."""
    joined = rows.join(other.group_by(key).len("repeats"), key, maintain_order="left")
    return joined.with_columns(weight=(pl.col("repeats") / pl.len().over(key)).clip(upper_bound=1))


def _tests(observations: Observations, pair: _Pair, comparison: Comparison) -> Iterator[dict[str, Any]]:
    common: dict[str, Any] = pair.names | dict(zip(("unmatched_a", "unmatched_b"), pair.unmatched, strict=True))
    apart = "the sides have no item in common"
    apart += "; if an id means one item in both data sets, add --same-ids" * pair.datasets_differ
    if pair.first.is_empty():
        yield common | {"n": 0, "n_clusters": 0, "reason": apart}
        return
    dtypes = pl.concat([side["dtype"] for side in (pair.first, pair.second)]).drop_nulls()
    common |= {"dtypes_differ": dtypes.n_unique() > 1 if len(dtypes) else None}
    seconds = observations.statistics(pair.second)
    for metric, (first, interval) in observations.statistics(pair.first).items():
        result = _test(first, seconds[metric][0], pair.is_paired, interval is wilson, comparison)
        if not pair.is_paired:
            result["ci_method"] = result["ci_method"] and f"unpaired {result['ci_method']}"
            result["reason"] = "; ".join(filter(None, [f"unpaired, as {apart}", result["reason"]]))
        yield common | {"metric": metric} | result


def _test(
    first: Jackknife, second: Jackknife, is_paired: bool, is_rate: bool, comparison: Comparison
) -> dict[str, Any]:
    change = replace(difference(first, second), n=min(first.n, second.n)) if is_paired else Unpaired.of(first, second)
    if reason := change.no_interval or first.no_interval or second.no_interval:
        value = None if change.undefined else change.value
        found = Estimate(value, None, None, None, change.n, change.n_clusters, None, reason)
    else:
        found = (within(-1, 1) if is_rate else t_interval)(change)
    result = asdict(found)
    result |= {
        "difference": result.pop("estimate"),
        "estimate_a": None if first.undefined else first.value,
        "estimate_b": None if second.undefined else second.value,
    }
    if found.reason:
        return result
    known = StudentT.of(change)
    result["p"] = known.p()
    if comparison.margin:  # Two one-sided tests (Schuirmann 1987)
        result["p_equivalence"] = max(known.p_above(-comparison.margin), known.p_below(comparison.margin))
    if comparison.detect:
        result["items_needed"], result["reason"] = items_to_detect(comparison.detect, change)
    return result
