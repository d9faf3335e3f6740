"""Which imported outputs may stand beside a run's models."""

import logging

import polars as pl

from logitbook.analysis.runs import Run
from logitbook.store.records import IMPORTED

log = logging.getLogger(__name__)


def of_the_same_items(rows: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Imported texts pair with a model's by their items' names, so those names must mean the same."""
    given, generated = rows.filter(is_given=True), rows.filter(is_given=False)
    if generated.is_empty():
        return rows
    _warn_of_the_absent(given, run)
    for part, value in _parts_of_an_item(run).items() if len(given) else ():
        item = pl.col("dataset", "item"), value.str.strip_chars().replace("", None).alias("value")
        own, theirs = (
            side.drop_nulls().unique(maintain_order=True)
            for side in (given.select("model", *item), generated.select(item))
        )
        # A model's prompt may put an instruction around the item's text.
        other = pl.col("value_right")
        agrees = other.str.contains(pl.col("value"), literal=True) if part == "prompt" else other == pl.col("value")
        pairs = own.join(theirs, ["dataset", "item"], maintain_order="left")
        others = pairs.filter(~agrees.any().over(own.columns)).unique("model", keep="first", maintain_order=True)
        for model, name in others.select("model", "item").rows():
            log.warning(
                "%s: %s is left out, as its item %r has another %s than the models'.", run.name, model, name, part
            )
            rows, given = (side.filter(pl.col("model") != model) for side in (rows, given))
    return rows


def judged_alike(rows: pl.DataFrame, scores: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Success among three classes is not comparable with success among two. The run's models set the classes."""
    offered = scores.group_by("step", "model").agg(pl.col("continuation").unique().sort())
    rank = pl.col("model").cast(pl.Enum(list(run.notes_by_model)))  # Its models come last.
    usual = offered.sort(rank).unique("step", keep="last")
    others = set(offered.join(usual, ["step", "continuation"], how="anti")["model"]) & set(rows["model"])
    for model in sorted(others):
        log.warning(
            "%s: %s has no success, as it was judged among other classes than %s. Give both the same labels, and "
            "repeat their commands.",
            *(run.name, model, usual["model"][0]),
        )
    return rows.filter(~pl.col("model").is_in(list(others)))


def _parts_of_an_item(run: Run) -> dict[str, pl.Expr]:
    names = ("reference", "source", "prefix", "count", "units", "last_word", "label", "answer")
    parts = {name.replace("_", " "): pl.col(f"asked_{name}") for name in names}
    parts["set of references"] = _unordered(pl.coalesce("asked_references", "asked_reference"))
    parts["set of keywords"] = _unordered(pl.col("asked_keywords"))
    return parts | ({"prompt": pl.col("prompt")} if run.study == "generate" and not run.notes.get("crossed") else {})


def _unordered(cell: pl.Expr) -> pl.Expr:
    """A list is stored as JSON where a metric reads it, and otherwise as it was typed."""
    pieces = cell.str.extract_all(r"""[^\[\]"',;|]+""").list.eval(pl.element().str.strip_chars())
    return pieces.list.filter(pl.element() != "").list.sort().list.join(",")


def _warn_of_the_absent(given: pl.DataFrame, run: Run) -> None:
    query = f"SELECT model FROM named_runs WHERE run = ? AND family = '{IMPORTED}' ORDER BY model"
    for (model,) in run.connection.execute(query, [run.name]).fetchall():
        if not (given["model"] == model).any():
            log.warning(
                "%s: %s is left out, as it has none of the models' items. Name its items as theirs in a column id, "
                "or see it with --items own.",
                *(run.name, model),
            )
