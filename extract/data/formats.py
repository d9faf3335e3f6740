"""One reader for each kind of file. Each yields (place, cells)."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitbook.extract.data import delimited, grid
from logitbook.extract.data.values import as_cells, as_text
from logitbook.store.errors import InputError, unknown

Records = Iterator[tuple[int, dict[str, str]]]


@dataclass(frozen=True)
class ReadOptions:
    expected: Collection[str] = ()  # normalised column names, which tell the header from a title
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    split: str = "lines"


def python_records(values: Iterable[object]) -> Records:
    for place, value in enumerate(values, 1):
        yield place, _cells(value)


def arrow_records(batches: Iterable[pa.RecordBatch]) -> Records:
    return python_records(record for batch in batches for record in batch.to_pylist())


def _cells(value: object) -> dict[str, str]:
    return as_cells(value) if isinstance(value, dict) else {"text": as_text(value)}


def _delimited(path: Path, options: ReadOptions) -> Records:
    return grid.records(delimited.lines(path, options.encoding, options.expected), options.expected, str(path), "line")


def _parse_json(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg}).") from None
    except RecursionError, ValueError:
        raise InputError(f"{path}, line {line}: the JSON nests too deeply or holds too long a number.") from None


def _json_lines(path: Path, options: ReadOptions) -> Records:
    with path.open(encoding=options.encoding) as file:
        for place, line in enumerate(file, 1):
            if line.strip():
                yield place, _cells(_parse_json(line.rstrip(), path, place))


def _json(path: Path, options: ReadOptions) -> Records:
    text = path.read_text(encoding=options.encoding)
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):  # `datasets` saves JSON Lines under this suffix.
        return _json_lines(path, options)
    document = _parse_json(text, path, 1)
    if isinstance(document, dict) and len(document) == 1:
        [inner] = document.values()
        if isinstance(inner, list) and all(isinstance(record, dict) for record in inner):
            document = inner
    return python_records(document if isinstance(document, list) else rows_of(document))


def rows_of(mapping: Any) -> list[Any]:
    """An object of equally long lists is a table by columns. Any other is one row."""
    columns = list(mapping.values()) if isinstance(mapping, dict) else []
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(mapping, values, strict=True)) for values in zip(*columns, strict=True)]
    return [mapping]


def _parquet(path: Path, options: ReadOptions) -> Records:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield from arrow_records(file.iter_batches(4096))
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _workbook(path: Path, options: ReadOptions) -> Records:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise InputError(f"{path}: {unknown('sheet', options.sheet, book.sheet_names)}")
            names = [options.sheet] if options.sheet else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    grids = {name: [[as_text(cell) for cell in row] for row in rows] for name, rows in sheets.items() if rows}
    likely = [
        name
        for name, rows in grids.items()
        if any(grid.names_any(row, options.expected) for row in rows[: grid.HEADER_WITHIN])
    ] or list(grids)
    if len(likely) > 1:
        raise InputError(f"{path} has data on several sheets: {', '.join(likely)}. Choose with --set sheet=NAME.")
    return grid.records(enumerate(grids[likely[0]] if likely else [], 1), options.expected, str(path), "row")


def _plain_text(path: Path, options: ReadOptions) -> Records:
    text = path.read_text(encoding=options.encoding)
    if options.split == "file":
        yield 1, {"text": text.strip("\n")}
        return
    pattern = r"^.*\S.*$" if options.split == "lines" else r"^.*\S.*(?:\n.*\S.*)*"
    line, previous = 1, 0
    for match in re.finditer(pattern, text, re.MULTILINE):
        line += text.count("\n", previous, match.start())
        previous = match.start()
        yield line, {"text": match[0]}


# suffix: (reader, what a place in the file is called)
FORMATS: dict[str, tuple[Callable[[Path, ReadOptions], Records], str]] = {
    ".csv": (_delimited, "line"),
    ".tsv": (_delimited, "line"),
    ".jsonl": (_json_lines, "line"),
    ".ndjson": (_json_lines, "line"),
    ".json": (_json, "record"),
    ".parquet": (_parquet, "row"),
    ".xlsx": (_workbook, "row"),
    ".txt": (_plain_text, "line"),
}
