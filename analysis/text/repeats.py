"""Without random draws, items with one prompt have one output. That is one observation, which stands for them all."""

from collections.abc import Sequence

import polars as pl

STANDS_FOR = "stands_for"  # a row's items, if it has several


def one_for_each_output(rows: pl.DataFrame, conditions: Sequence[str]) -> pl.DataFrame:
    output = ["model", "input", *conditions]
    shared = rows.filter(is_given=False).group_by(output).agg(pl.col("item").alias(STANDS_FOR))
    shared = shared.filter(pl.col(STANDS_FOR).list.len() > 1)
    rows = rows.filter(pl.col("is_given") | pl.struct(output).is_first_distinct())
    return rows.join(shared, output, "left", nulls_equal=True, maintain_order="left")


def in_common_units(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Two sides to compare. The items that one output stands for become one unit on both."""
    if not (standing := [side for side in (first, second) if STANDS_FOR in side and side[STANDS_FOR].count()]):
        return first, second
    coarser = min(standing, key=lambda side: side["unit"].n_unique()).drop_nulls(STANDS_FOR)
    units = coarser.select("dataset", item=STANDS_FOR, common="unit").explode("item")
    units = units.unique(["dataset", "item"], keep="first", maintain_order=True)

    def merged(side: pl.DataFrame) -> pl.DataFrame:
        side = side.join(units, ["dataset", "item"], "left", maintain_order="left")
        return side.with_columns(unit=pl.coalesce("common", "unit")).drop("common")

    return merged(first), merged(second)
