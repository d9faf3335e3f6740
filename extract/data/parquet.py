"""Parquet files. A few kilobytes of one can stand for terabytes, so each is measured before it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from logitbook.extract.data.limits import MOST_CELLS, MOST_FILE_BYTES, require_grid, require_within
from logitbook.store.errors import InputError

_UNPACKED = "bytes or more once unpacked"


@contextmanager
def open_parquet(path: Path) -> Iterator[ParquetFile]:
    try:
        with ParquetFile(path) as file:
            _require_room(file, path)
            yield file
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _require_room(file: ParquetFile, path: Path) -> None:
    about = file.metadata
    require_grid(about.num_rows, about.num_columns, path)
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [(index, group.column(index)) for group in groups for index in range(about.num_columns)]
    require_within(MOST_CELLS, sum(chunk.num_values for _, chunk in chunks), "cells", path)
    sizes = (max(chunk.total_uncompressed_size, chunk.num_values * file.schema.column(i).length) for i, chunk in chunks)
    require_within(MOST_FILE_BYTES, sum(sizes), _UNPACKED, path)

    # The file does not say how long its repeated texts come to, but they can be counted without being spelled out.
    texts = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    names = {chunk.path_in_schema for chunk in texts}
    repeated = names - {chunk.path_in_schema for chunk in texts if any("DELTA" in one for one in chunk.encodings)}
    size = 0
    with ParquetFile(path, read_dictionary=list(repeated)) as compact:
        for group in range(about.num_row_groups if names else 0):
            for batch in compact.iter_batches(65536 if names == repeated else 64, [group], list(names)):
                size += sum(map(_spelled_out_size, batch.columns))
                require_within(MOST_FILE_BYTES, size, _UNPACKED, path)


def _spelled_out_size(values: pa.Array) -> int:
    if isinstance(values, pa.DictionaryArray):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if isinstance(values, pa.StructArray):
        return sum(map(_spelled_out_size, values.flatten()))
    return _spelled_out_size(values.values) if hasattr(values, "values") else values.nbytes
