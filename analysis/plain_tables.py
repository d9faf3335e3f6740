"""Observations from a plain table, with no study behind it."""

import logging
from collections.abc import Sequence
from itertools import product

import polars as pl

from logitbook.analysis import calibration, metrics
from logitbook.analysis.estimates import UNIT, Question
from logitbook.analysis.frames import (
    PARTICIPANT_COLUMNS,
    class_codes,
    column,
    find,
    numbers,
    require,
    with_versions_as_one_item,
)
from logitbook.analysis.observations import Observations
from logitbook.analysis.replicates import as_replicates
from logitbook.store.errors import InputError, require_known, unknown
from logitbook.store.text.names import ITEM_COLUMNS

log = logging.getLogger(__name__)

METRICS = {
    "mean": metrics.MEAN,
    "rate": metrics.RATE,
    "balanced_accuracy": metrics.BALANCED_ACCURACY,
    "macro_f1": metrics.MACRO_F1,
    "mse": metrics.MSE,
    "pearson": metrics.PEARSON,
    "spearman": metrics.SPEARMAN,
    "brier": calibration.BRIER,
    "ece": calibration.ECE,
}
_CHANGED_BY_POOLING = ("macro_f1", "pearson", "spearman", "ece")  # They are no means over rows.


def items(table: pl.DataFrame, item: str | None) -> pl.DataFrame:
    """`dataset`, `item` and `unit` for each row. With no column for them, each row is an item."""
    named = require(table, item) if item else find(table, *ITEM_COLUMNS)
    ids = column(table, named) if named else pl.int_range(1, len(table) + 1, eager=True)
    dataset = find(table, "dataset")
    if ids.has_nulls():
        raise InputError(f"Row {ids.is_null().arg_true()[0] + 1} has no {named!r} to name its item.")
    return pl.DataFrame(
        {
            "item": _as_ids(ids),
            "dataset": table[dataset].cast(pl.String).fill_null("")
            if dataset
            else pl.repeat("", len(table), eager=True),
        }
    ).with_columns(unit=UNIT)


def require_rows_alike(tables: Sequence[pl.DataFrame], question: Question) -> None:
    """Tables with no ids are paired row by row, which one deleted row would shift."""
    numbered = [table for table in tables if not find(table, *ITEM_COLUMNS) and not _participants(table, question)]
    if len(sizes := dict.fromkeys(map(len, numbered))) > 1:
        raise InputError(
            f"The tables have {' and '.join(f'{size:,}' for size in sizes)} rows, and no ids to pair them by. "
            "Name the column that tells the items with --item, or add a column `id`."
        )


def _as_ids(values: pl.Series) -> pl.Series:
    """pandas turns whole numbers into floats at the least excuse."""
    return values.cast(pl.String).str.strip_suffix(".0") if values.dtype.is_float() else values.cast(pl.String)


def observe_table(table: pl.DataFrame, value: Sequence[str], item: str | None, question: Question) -> Observations:
    """`value` names one column, or the two that a metric such as `pearson` takes."""
    values = [column(table, name) for name in value]
    names = question.metric or [_usual_metric(values)]
    present = [name for name in ("run", "model") if find(table, name)]
    by = [require(table, name) for name in [*present, *(question.by or ())]]
    clusters, seed = question.clusters(table.columns), find(table, "seed")
    if people := _participants(table, question):
        log.info("The intervals allow for differences between the levels of %r. --cluster chooses otherwise.", people)
        if n_unknown := table[people].null_count():
            log.warning("%s rows have no %r, and count as one participant's.", f"{n_unknown:,}", people)
        if not item and not find(table, *ITEM_COLUMNS):
            item, table = "item", table.with_columns(item=_as_ids(table[people]).fill_null(""))
            clusters += [people] if find(table, "dataset") else []  # Unlike an item, a person may be in several.
        elif not item or require(table, item) != people:
            clusters.append(people)
    further = [*clusters, *question.where, *question.also, *(name for name in question.if_present if find(table, name))]
    asked = [*by, *(require(table, name) for name in further if name != "item")]
    columns = {name: f"by{index}" for index, name in enumerate(dict.fromkeys(asked))}

    keys = items(table if item else with_versions_as_one_item(table), item).with_row_index("trial_id")
    keys = keys.with_columns(*(table[name].alias(key) for name, key in columns.items()), dtype=_dtypes(table))
    keys = keys.with_columns(seed=as_replicates(table[seed], keys["unit"]) if seed else pl.lit(None, pl.String))
    for name in question.cluster or ():
        if name != "item" and (unplaced := column(table, name).is_null()).any():
            raise InputError(
                f"Row {unplaced.arg_true()[0] + 1} has no {name!r} to cluster by. Fill it in, or leave such rows out."
            )
    parts = [keys.with_columns(metric=pl.lit(name), **_x_and_y(name, values)).drop_nulls(["x", "y"]) for name in names]
    if left_out := len(table) - len(parts[0]):
        _warn_of_gaps(left_out, table, " or ".join(value))
    units = ["unit" if name == "item" else columns[require(table, name)] for name in clusters]
    chosen = {name: METRICS[name] for name in names}
    split = {name: columns[name] for name in by}
    found = Observations(pl.concat(parts), chosen, split, {"item": "unit", **columns}, units).where(question.where)
    _warn_of_pooling(found, question)
    return found


def _participants(table: pl.DataFrame, question: Question) -> str | None:
    """Their column, if no clusters are named and the estimates rest on a sample of them."""
    if question.cluster or not (people := find(table, *PARTICIPANT_COLUMNS)):
        return None
    single = [name for name, kept in question.where.items() if not isinstance(kept, list | tuple) or len(kept) == 1]
    apart = {find(table, name) for name in ["run", "model", *(question.by or ()), *single]} - {None}
    if people in {*apart, *(find(table, name) for name in question.also)}:
        return None
    groups = pl.DataFrame({f"key{index}": own for index, own in enumerate(table) if own.name in apart})
    n_groups = groups.n_unique() if apart else 1
    return people if pl.DataFrame([*groups, table[people]]).n_unique() > n_groups else None


def count_sideless(observations: Observations, between: str) -> None:
    """A row with no level of the compared factor is on neither side."""
    rows = observations.rows.filter(metric=observations.rows["metric"].first())
    if left_out := rows[observations.column(between)].null_count():
        _warn_of_gaps(left_out, rows, between)


def _warn_of_gaps(left_out: int, table: pl.DataFrame, missing: str) -> None:
    log.warning("%s of %s rows have no %s, and are left out.", f"{left_out:,}", f"{len(table):,}", missing)


def _warn_of_pooling(found: Observations, question: Question) -> None:
    """Replicates that err in opposite ways hide each other's errors."""
    apart = {*found.by.values(), *map(found.column, question.also)}
    crossed = {name: key for name, key in found.others.items() if key in found.clusters[1:] and key not in apart}
    for metric, (name, key) in product(found.metrics, crossed.items()):
        is_averaged = name.lower() in found.metrics[metric].mean_over
        if metric in _CHANGED_BY_POOLING and not is_averaged and found.rows[key].n_unique() > 1:
            log.warning("%s pools the rows of every %r. For each one's own, add it to --by.", metric, name)


def _dtypes(table: pl.DataFrame) -> pl.Series | pl.Expr:
    return column(table, "dtype") if find(table, "dtype") else pl.lit(None, pl.String)


def _usual_metric(values: list[pl.Series]) -> str:
    if len(values) != 1:
        raise InputError(unknown("default metric for", f"{len(values)} columns", METRICS))
    return "rate" if numbers(values[0]).drop_nulls().is_in([0.0, 1.0]).all() else "mean"


def _x_and_y(name: str, values: list[pl.Series]) -> dict[str, pl.Series | pl.Expr]:
    require_known("metric", [name], METRICS)
    wanted = METRICS[name].columns
    if len(values) != len(wanted):
        raise InputError(f"The metric {name} takes the columns: {', '.join(wanted)}. Give them with --value.")
    if wanted[0] == "label":
        return dict(zip("xy", class_codes(*values), strict=True))
    return {"x": numbers(values[0]), "y": numbers(values[1]) if len(values) == 2 else pl.lit(1.0)}
