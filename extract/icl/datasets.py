"""Each data set's tables. A file holds several if it has a column `dataset`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from logitbook.extract.data.table import Table
from logitbook.extract.icl.settings import InContextSettings
from logitbook.extract.icl.splits import split_named, splits_to_test
from logitbook.extract.rows import ID_COLUMNS
from logitbook.store.errors import InputError


def datasets(
    name: str, test: Table, train: Table | None, settings: InContextSettings
) -> Iterator[tuple[str, list[Table]]]:
    """Each one's name, its test table and any train table. Demonstrations with no such column serve them all."""
    if not (tests := _parts(test, name, settings)):
        yield name, [test, train] if train else [test]
        return
    trains = _parts(train, name, settings) if train else {}
    for own, table in tests.items():
        if train and trains and own not in trains:
            raise InputError(f"{train.source} has no demonstrations for the data set {own!r} of {test.source}.")
        yield own, [table, trains.get(own, train)] if train else [table]


def split_column(table: Table) -> str | None:
    """A column `dataset` may also say train and test."""
    column = table.find("dataset")
    splits = set(map(split_named, table.cells[column].drop_null().unique().to_pylist())) if column else set()
    return table.find("split") or (column if None not in splits and splits_to_test(splits) else None)


def _parts(table: Table, unnamed: str, settings: InContextSettings) -> dict[str, Table]:
    column = table.find("dataset")
    if column in (None, table.find(settings.label or "")):
        return {}
    rows = defaultdict(list)
    for index, value in enumerate(table.cells[column].to_pylist()):
        rows[(value or "").strip() or unnamed].append(index)
    if all(map(split_named, rows)):
        return {}
    cells = table.cells.drop_columns(column)
    if not settings.id and not table.find(*ID_COLUMNS):  # An item is named by its row in the whole file.
        cells = cells.append_column(ID_COLUMNS[0], pa.array(map(str, range(1, len(cells) + 1))))

    def part(indices: list[int]) -> Table:
        """Without the columns that only other data sets fill."""
        own = cells.take(indices)
        filled = [name for name in own.column_names if own[name].null_count < len(own)]
        return replace(table, cells=own.select(filled), places=table.places.take(indices))

    return {name: part(indices) for name, indices in rows.items()}
