"""Comparisons between the levels of a factor: models, runs or conditions."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from logitbook.analysis.intervals import ESTIMATE, Estimate, Interval, StudentT, of_difference
from logitbook.analysis.jackknife import ALPHA, Jackknife, Unpaired, difference
from logitbook.analysis.observations import Observations, stack_tables
from logitbook.analysis.pairing import Comparison, Pair, paired
from logitbook.analysis.power import items_to_detect
from logitbook.analysis.testing import adjust

log = logging.getLogger(__name__)

_ON_TWO_SCALES = "only one side is a masked model, which sees later words; to compare them all the same, give --levels"
_SIDES = {"a": pl.String, "b": pl.String, "metric": pl.String}
_COLUMNS = {
    **_SIDES,
    **dict.fromkeys(["estimate_a", "estimate_b", "difference", "ci_low", "ci_high", "se"], pl.Float64),
    **dict.fromkeys(["p", "p_adjusted", "p_equivalence"], pl.Float64),
    **dict.fromkeys(["equivalent", "dtypes_differ"], pl.Boolean),
    **dict.fromkeys(["n", "n_clusters", "unmatched_a", "unmatched_b", "items_needed"], pl.Int64),
    **{name: ESTIMATE[name] for name in ("ci_method", "reason")},
}


def compare(observations: Observations, comparison: Comparison) -> pl.DataFrame:
    """One row for each pair, combination of the other factors and metric. All rows are one family of tests."""
    tables = []
    for kind in observations.kinds():
        for rest, pairs in paired(kind, comparison):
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
    found, tables = paired(replace(observations.require_plain(), noted=(), counted=()), comparison), []
    for rest, pair in ((rest, pair) for rest, pairs in found for pair in pairs):
        is_defined = pl.col("x").is_not_nan()  # A short text has no BLEU.
        score = (pl.col("x").filter(is_defined).sum() / pl.col("y").filter(is_defined).sum()).fill_nan(None)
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


def _tests(observations: Observations, pair: Pair, comparison: Comparison) -> Iterator[dict[str, Any]]:
    common: dict[str, Any] = pair.names | dict(zip(("unmatched_a", "unmatched_b"), pair.unmatched, strict=True))
    apart = "the sides have no item in common"
    apart += "; if an id means one item in both data sets, add --same-ids" * pair.datasets_differ
    if pair.first.is_empty():
        yield common | {"n": 0, "n_clusters": 0, "reason": apart}
        return
    if pair.scales_differ and comparison.is_of_models and comparison.levels is None:
        yield common | {"n": 0, "n_clusters": 0, "reason": _ON_TWO_SCALES}
        return
    dtypes = pl.concat([side["dtype"] for side in (pair.first, pair.second)]).drop_nulls()
    common |= {"dtypes_differ": dtypes.n_unique() > 1 if len(dtypes) else None}
    seconds = observations.statistics(pair.second)
    for metric, (first, interval) in observations.statistics(pair.first).items():
        result = _test(first, seconds[metric][0], pair.is_paired, of_difference(interval), comparison)
        if not pair.is_paired:
            result["ci_method"] = result["ci_method"] and f"unpaired {result['ci_method']}"
            result["reason"] = "; ".join(filter(None, [f"unpaired, as {apart}", result["reason"]]))
        yield common | {"metric": metric} | result


def _test(
    first: Jackknife, second: Jackknife, is_paired: bool, interval: Interval, comparison: Comparison
) -> dict[str, Any]:
    change = replace(difference(first, second), n=min(first.n, second.n)) if is_paired else Unpaired.of(first, second)
    if reason := change.no_interval or first.no_interval or second.no_interval:
        value = None if change.undefined else change.value
        found = Estimate(value, None, None, None, change.n, change.n_clusters, None, reason)
    else:
        found = interval(change)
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
