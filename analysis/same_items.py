"""Whether an id means the same item on both sides of a comparison. A row number does not, once a row is deleted."""

import polars as pl

from logitbook.store.errors import InputError


def require_same_items(first: pl.DataFrame, second: pl.DataFrame, a: object, b: object) -> None:
    """Each side may word an item in its own way. But its texts under another id show that the ids do not match.

    The rows have the hashes `contexts` and `continuations` of their trials.
    """
    alike = _alike(first, second, "contexts", "continuations")
    # Under other prompts, the continuations tell the items if most of them recur. But a design may also deal the
    # same words out to other contexts, and then the contexts vouch for the ids.
    continued = _alike(first, second, "continuations")
    if continued["unit"].n_unique() > min(side["unit"].n_unique() for side in (first, second)) / 2:
        vouched = _alike(first, second, "contexts").filter(pl.col("unit") == pl.col("unit_right"))
        alike = pl.concat([alike, continued.join(vouched, "unit", how="anti")])
    would_pair = pl.col("unit").is_in(second["unit"].implode()) | pl.col("unit_right").is_in(first["unit"].implode())
    may_be_row_number = pl.col("unit").str.contains(r"(^|/)[0-9]+$")
    moved = alike.filter(pl.col("unit") != pl.col("unit_right"), would_pair, may_be_row_number)
    unrelated = set(first["unit"]) & set(second["unit"]) - {*alike["unit"], *alike["unit_right"]}
    if len(moved) > len(unrelated):  # Among different texts, a few recur by chance.
        one, other = moved.sort("unit", "unit_right").row(0)
        raise InputError(
            f"Item {one} of {a} has the texts of item {other} of {b}, so their ids would pair different items. Rows "
            "with no id are numbered. Give each item the same id in both, as a column `id` or with --set id=COLUMN, "
            "and extract them again. Stored scores are reused. If the ids are right, compare a query of the scores."
        )


def _alike(first: pl.DataFrame, second: pl.DataFrame, *texts: str) -> pl.DataFrame:
    """The items that have the same texts, as `unit` and `unit_right`. Texts that several items share name none."""
    one, other = (side.select("unit", *texts).unique().unique(texts, keep="none") for side in (first, second))
    return one.join(other, texts).select("unit", "unit_right")
