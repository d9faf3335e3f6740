"""The user's own files and frames, as tables to analyse or to join in a query."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.data.formats import FORMATS
from logitbook.extract.data.parquet import open_parquet
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.sources import as_arrow, read_tables
from logitbook.extract.data.text_file import AUTO
from logitbook.extract.rows import ID_COLUMNS
from logitbook.store.factors import MISSING, type_of
from logitbook.store.text.names import normal
from logitbook.store.text.numerals import has_separators, read_numbers

_ARROW_TYPES = {"BOOLEAN": pa.bool_(), "BIGINT": pa.int64(), "DOUBLE": pa.float64()}


def is_file_name(source: Any) -> bool:
    return isinstance(source, PathLike) or (isinstance(source, str) and Path(source).suffix.lower() in FORMATS)


def names_in(text: str) -> list[str]:
    """What may be columns in a query or a formula."""
    return re.findall(r"[^\W\d]\w*", text) + re.findall(r'[`"]([^`"]+)[`"]', text)


def own_table(
    source: Any,
    expected: Collection[str] = (),
    *,
    loosely: bool = False,
    encoding: str = AUTO,
    sheet: str | None = None,
) -> pa.Table:
    """Frames and Parquet keep their types. Other columns get theirs by the same rule as factors.

    `expected` names some of the columns, which tells a file's header from a title above it. `loosely`, it has
    other words too.
    """
    if hasattr(source, "columns"):
        return as_arrow(source)
    if is_file_name(source) and Path(source).suffix.lower() == ".parquet" and Path(source).is_file():
        with open_parquet(Path(source)) as file:
            return file.read()
    options = ReadOptions(set(map(normal, expected)), encoding or AUTO, sheet, expects_loosely=loosely, flag="--{} ")
    tables = read_tables(source, options)
    for table in tables:
        table.require_one_decimal_mark()
    cells = pa.concat_tables([table.cells for table in tables], promote_options="default")
    return pa.table(list(map(_typed, cells.columns, cells.column_names)), cells.column_names)


def _typed(texts: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    distinct = pc.utf8_trim_whitespace(texts.drop_null().unique())
    sql_type = type_of(distinct.to_pylist())
    if sql_type != "BIGINT" and normal(name) in map(normal, ID_COLUMNS):  # The item 1.10 is not the item 1.1.
        return texts.cast(pa.string())
    if sql_type != "VARCHAR":
        trimmed = pc.utf8_trim_whitespace(texts)
        return pc.if_else(pc.equal(trimmed, MISSING), None, trimmed).cast(_ARROW_TYPES[sql_type])
    if has_separators(distinct) and not pc.any(read_numbers(distinct)[1]).as_py():
        return read_numbers(texts)[0]
    return texts.cast(pa.string())
