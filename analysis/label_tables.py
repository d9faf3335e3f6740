"""Sensitivity and GLER from a plain table of scores."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from logitbook.analysis.estimates import Question
from logitbook.analysis.frames import as_frame, column, find, numbers
from logitbook.analysis.label_effects import LINE, RATIO, label_effects
from logitbook.analysis.plain_tables import observe_table
from logitbook.store.errors import InputError
from logitbook.store.text.names import ITEM_COLUMNS

_CONDITIONS = {
    **dict.fromkeys(["uniform", "random"], "uniform"),
    **dict.fromkeys(["zeroshot", "0shot", "none", "nodemonstrations"], "zero-shot"),
    "gold": "gold",
}


def sensitivity(
    table: Any, score: str | None = None, share: str = "share", by: str | Sequence[str] = ()
) -> pl.DataFrame:
    """The slope, intercept and R² of a score against the share of right labels, for each data set and pooled.

    A row is one item's score or a whole run's. The columns `model`, `dataset`, `item` and `seed` are used if present.
    `share` holds numbers, or `uniform` or `zero-shot`; those two may also stand in a column `condition`.
    Shares or scores above 1 are taken as percent.
    """
    return _estimates(as_frame(table), score, share, by, LINE)


def gler(table: Any, score: str | None = None, share: str = "share", by: str | Sequence[str] = ()) -> pl.DataFrame:
    """The label effect ratio, (right - uniform) / (right - zero-shot). For the table see `sensitivity`."""
    return _estimates(as_frame(table), score, share, by, RATIO)


def _estimates(
    table: pl.DataFrame, score: str | None, share: str, by: str | Sequence[str], metrics: Collection[str]
) -> pl.DataFrame:
    scores = column(table, *([score] if score else ["score", "accuracy", "correct", "macro_f1", "f1"]))
    table = table.with_columns(_of_one(numbers(scores)), *_levels(table, share))
    usual = [name for name in ("dataset", "method") if find(table, name)]
    splits = [*usual, *(by.split(",") if isinstance(by, str) else by)]
    has_items, seed = find(table, *ITEM_COLUMNS), find(table, "seed")
    if not has_items:  # Whole runs: the seeds are the only sample.
        table = table.with_columns(
            **{seed or "seed": pl.col(seed).cast(pl.String).fill_null("") if seed else pl.lit("")}
        )
    question = Question(splits, None if has_items else ["seed"], metric=["mean"], also=["condition", "share"])
    found = observe_table(table, [scores.name], None, question)
    rows = found.rows.with_columns(condition=found.column("condition"), share=found.column("share"))
    rows = rows if has_items else rows.with_columns(unit="dataset")
    by_dataset = {"mean": replace(found.metrics["mean"], by_dataset=True)}
    whole = replace(
        found, rows=rows.with_columns(real_share="share"), metrics=by_dataset, summaries=[label_effects("mean")]
    )
    return whole.only(metrics).estimates()


def _levels(table: pl.DataFrame, share: str) -> tuple[pl.Series, pl.Series]:
    def named(values: pl.Series) -> pl.Series:
        return (
            values.cast(pl.String)
            .str.to_lowercase()
            .str.replace_all(r"[\s_-]", "")
            .replace_strict(_CONDITIONS, default=None)
        )

    given = column(table, share, "condition")
    conditions = named(given)
    if other := find(table, "condition"):
        conditions = conditions.fill_null(named(table[other]))
    unnamed = given.cast(pl.String).str.strip_suffix("%").set(conditions.is_not_null(), None)
    shares = _of_one(numbers(unnamed)).set(conditions.eq_missing("gold"), 1)
    if (unplaced := shares.is_null() & conditions.is_null()).any():
        raise InputError(f"Row {unplaced.arg_true()[0] + 1} has no share, and is neither uniform nor zero-shot.")
    return conditions.replace("gold", "share").fill_null("share").alias("condition"), shares.alias("share")


def _of_one(values: pl.Series) -> pl.Series:
    if (outside := (values < 0) | (values > 100)).any():
        raise InputError(f"Row {outside.arg_true()[0] + 1} of {values.name!r} is not from 0 to 1, or from 0 to 100.")
    return values / 100 if (values > 1).any() else values
