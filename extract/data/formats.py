"""One reader for each kind of file."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from logitbook.extract.data.delimited import read_delimited
from logitbook.extract.data.grid import HEADER_WITHIN, filled, names_any
from logitbook.extract.data.parquet import open_parquet
from logitbook.extract.data.parts import Part, Records, parts_of
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.table import ROWS_A_BATCH
from logitbook.extract.data.text_file import TextFile
from logitbook.extract.data.values import as_cells, as_text, is_chat
from logitbook.extract.data.workbook import read_workbook
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

_SUITE = {"items", "predictions"}  # SyntaxGym's object is one row.


def python_records(values: Iterable[object]) -> Records:
    for place, value in enumerate(values, 1):
        yield place, _cells(value)


def arrow_records(batches: Iterable[pa.RecordBatch]) -> Records:
    return python_records(record for batch in batches for record in batch.to_pylist())


def _cells(value: object) -> dict[str, str]:
    if isinstance(value, dict):
        return as_cells(value)
    if is_chat(value):
        return {"messages": as_text(value)}
    if isinstance(value, tuple | list) and len(value) == 2:
        return as_cells({"context": value[0], "continuation": value[1]})
    return {"text": as_text(value)}


def _parse_json(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not valid JSON ({error.msg}).") from None
    except RecursionError, ValueError:
        raise InputError(f"{path}, line {line}: the JSON nests too deeply or holds too long a number.") from None


def _json_lines(file: TextFile, options: ReadOptions) -> Iterator[Part]:
    if file.matches(r"\A\s*\[\s*\{"):  # A list of objects was saved under this suffix.
        return _json(file, options)
    lines = ((place, line.rstrip()) for place, line in enumerate(file.open(), 1))
    records = ((at, _cells(_parse_json(line, file.path, at))) for at, line in lines if line)
    return parts_of(records, file.path, "line", options.keeps_empty)


def _json(file: TextFile, options: ReadOptions) -> Iterator[Part]:
    text = file.open().read()
    if re.match(r"\s*+\{.*\}[^\S\n]*+\n\s*+\{", text):  # `datasets` saves JSON Lines under this suffix.
        return _json_lines(file, options)
    document = _parse_json(text, file.path, 1)
    if isinstance(document, dict) and (name := _list_of_rows(document, options)) is not None:
        if others := ", ".join(other for other in document if other != name):
            log.warning("%s: the rows are taken from %r, and this is left out: %s.", file.path, name, others[:200])
        document = document[name]
    records = python_records(document if isinstance(document, list) else rows_of(document))
    return parts_of(records, file.path, "record", options.keeps_empty)


def _list_of_rows(document: dict[str, Any], options: ReadOptions) -> str | None:
    """The name of an object's one list of objects, unless the object is itself a row or a table by columns."""
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    names = [name for name, value in lists.items() if value and all(isinstance(record, dict) for record in value)]
    is_row = document.keys() >= _SUITE or (names_any(list(document), options.expected) and not options.expects_loosely)
    is_data = len(document) > 1 and (is_row or len(lists) == len(document))
    return names[0] if len(names) == 1 and not is_data else None


def rows_of(mapping: Any) -> list[Any]:
    """An object of equally long lists is a table by columns, as is pandas' {column: {0: cell}}. Others are one row."""
    columns = list(mapping.values()) if isinstance(mapping, dict) else []
    if columns and all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(mapping, values, strict=True)) for values in zip(*columns, strict=True)]
    is_indexed = columns and all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns)
    if is_indexed and all(str(index).isdecimal() for index in columns[0]):
        return [{name: column[index] for name, column in mapping.items()} for index in columns[0]]
    return [mapping]


def _parquet(path: Path, options: ReadOptions) -> Iterator[Part]:
    with open_parquet(path) as file:
        yield from parts_of(arrow_records(file.iter_batches(ROWS_A_BATCH)), path, "row", options.keeps_empty)


def _plain_text(file: TextFile, options: ReadOptions) -> Iterator[Part]:
    if options.delimiter and not options.header:
        return read_delimited(file, options)
    if options.split == "lines" and not options.header and _is_table(file, options):
        return read_delimited(file, replace(options, delimiter="\t"))
    if options.keeps_empty and options.split == "lines":
        texts: Iterable[tuple[int, str]] = enumerate((line.removesuffix("\n") for line in file.open()), 1)
    else:
        texts = _texts(file.open().read(), options.split)
    records = ((line, _fields(text, options, file.path, line) if text.strip() else {}) for line, text in texts)
    return parts_of(records, file.path, "line", options.keeps_empty)


def _is_table(file: TextFile, options: ReadOptions) -> bool:
    """As Excel's "Unicode Text" is. Without a known header, regular tabs may or may not be part of the texts."""
    top = [line.split("\t") for line in islice(filter(str.strip, file.open()), HEADER_WITHIN)]
    tabbed = list(takewhile(lambda cells: len(cells) > 1, top))
    if any(filled(cells) > 1 and names_any(cells, options.expected) for cells in tabbed):
        return True
    if len(top) > 1 and filled(top[0]) > 1 and len(set(map(len, top))) == 1 and not options.expects_loosely:
        raise InputError(
            f"{file.path} looks like a table with tabs between its cells. If it has a header, rename it to .tsv. "
            "If not, name its columns, as in --set header=id,text. To read whole lines, use --set header=text."
        )
    return False


def _texts(text: str, split: str) -> Iterator[tuple[int, str]]:
    if split == "file":
        yield 1, text.strip("\n")
        return
    pattern = r"^.*\S.*$" if split == "lines" else r"^.*\S.*(?:\n.*\S.*)*"
    line, previous = 1, 0
    for match in re.finditer(pattern, text, re.MULTILINE):
        line += text.count("\n", previous, match.start())
        previous = match.start()
        yield line, match[0]


def _fields(text: str, options: ReadOptions, path: Path, line: int) -> dict[str, str]:
    """Corpora write `text@label` or `label text`, with no quotes. Further separators are part of the text."""
    if not options.header:
        return {"text": text}
    names, separator = options.header, options.delimiter or "\t"
    n_before = next((index for index, name in enumerate(names) if normal(name) == "text"), len(names) - 1)
    *before, rest = text.split(separator, n_before)
    if len(cells := [*before, *rest.rsplit(separator, len(names) - n_before - 1)]) < len(names):
        raise InputError(
            f"{path}, line {line}: {', '.join(names)} should have {separator!r} between them. "
            "If something else stands there, name it, as in --set delimiter=@."
        )
    return dict(zip(names, cells, strict=True))


# suffix: (reader, what a place in the file is called)
TEXT_FORMATS: dict[str, tuple[Callable[[TextFile, ReadOptions], Iterator[Part]], str]] = {
    ".csv": (read_delimited, "line"),
    ".tsv": (read_delimited, "line"),
    ".jsonl": (_json_lines, "line"),
    ".ndjson": (_json_lines, "line"),
    ".json": (_json, "record"),
    ".txt": (_plain_text, "line"),
}
BINARY_FORMATS: dict[str, Callable[[Path, ReadOptions], Iterator[Part]]] = {
    ".parquet": _parquet,
    ".xlsx": read_workbook,
}
FORMATS = {**TEXT_FORMATS, **BINARY_FORMATS}
