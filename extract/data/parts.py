"""A table arrives in parts, so that memory holds little more than its text."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import NamedTuple

import pyarrow as pa

from logitbook.extract.data.limits import require_grid
from logitbook.extract.data.table import ROWS_A_BATCH, OddCell, require_distinct, titled
from logitbook.extract.data.values import NotText
from logitbook.store.errors import InputError

Records = Iterator[tuple[int, Mapping[str, str]]]  # (place, cells)


class Part(NamedTuple):
    cells: pa.Table  # of text, with null for an empty cell
    places: pa.ChunkedArray
    odd: Mapping[str, OddCell] = {}


def parts_of(records: Records, source: object, unit: str, keeps_empty: bool) -> Iterator[Part]:
    kept = ((place, cells) for place, cells in records if keeps_empty or any(map(str.strip, cells.values())))
    for batch in batched(kept, ROWS_A_BATCH):
        if not (columns := dict.fromkeys(column for _, cells in batch for column in cells)):
            continue
        require_grid(len(batch), len(columns), source)
        values: dict[str, list[str | None]] = {column: [None] * len(batch) for column in columns}
        for index, (_, cells) in enumerate(batch):
            for column, cell in cells.items():
                values[column][index] = cell or None
        try:
            table = pa.table(values, pa.schema(dict.fromkeys(columns, pa.large_string())))
        except UnicodeEncodeError as error:
            place = next(place for place, cells in batch if error.object in (*cells, *cells.values()))
            raise InputError(f"{source}, {unit} {place}: the text holds half of a Unicode character.") from None
        places = [place for place, _ in batch]
        odd = {
            column: next(OddCell(at, cell) for at, cell in zip(places, own, strict=True) if type(cell) is NotText)
            for column, own in values.items()
            if NotText in map(type, own)
        }
        yield Part(table, pa.chunked_array([places]), odd)


def joined(parts: Iterable[Part], source: str) -> Part:
    tables, places, columns, n_rows = [], [], set(), 0
    odd: dict[str, OddCell] = {}
    for part in parts:
        columns |= set(part.cells.column_names)
        require_grid(n_rows := n_rows + len(part.cells), len(columns), source)
        tables.append(part.cells)
        places += part.places.chunks
        odd = {**part.odd, **odd}
    if not n_rows:
        raise InputError(f"{source} has no rows of data.")
    cells = pa.concat_tables(tables, promote_options="default")
    cells = cells.rename_columns(titled(cells.column_names))
    require_distinct(cells.column_names, source)
    return Part(cells, pa.chunked_array(places), odd)
