"""What the verbs return in Python."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    import polars as pl


def frame(rows: pa.Table | list[dict[str, Any]]) -> pl.DataFrame:
    """An Arrow table where there is no polars, since a GPU node needs none of the analysis libraries."""
    table = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
    if find_spec("polars") is None:
        return table
    import polars as pl

    return pl.DataFrame(table)
