"""Excel workbooks."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from logitbook.extract.data.grid import HEADER_WITHIN, Grid, names_any
from logitbook.extract.data.limits import MOST_FILE_BYTES, MOST_WORKBOOK_BYTES, MOST_WORKBOOK_CELLS, require_within
from logitbook.extract.data.parts import Part, parts_of
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.values import as_text
from logitbook.store.errors import InputError, unknown

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>]*+(?<!/)><(?!/)""")
_SHARED_TEXT = re.compile(rb"""\st=["']s["'][^<>]*+>\s*<(?:\w+:)?v>([0-9]{1,12})<""")


def read_workbook(path: Path, options: ReadOptions) -> Iterator[Part]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _require_room(path)
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise InputError(f"{path}: {unknown('sheet', options.sheet, book.sheet_names)}")
            names = [options.sheet] if options.sheet else book.sheet_names
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except (CalamineError, BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    likely = [
        name
        for name, rows in sheets.items()
        if any(names_any(list(map(as_text, row)), options.expected) for row in rows[:HEADER_WITHIN])
    ] or [name for name, rows in sheets.items() if rows]
    if len(likely) > 1:
        advice = f"Choose with {flag}NAME" if (flag := options.spelled("sheet")) else "Save one as a file of its own"
        raise InputError(f"{path} has data on several sheets: {', '.join(likely)}. {advice}.")
    rows = (list(map(as_text, row)) for name in likely for row in sheets[name])
    records = Grid.of(enumerate(rows, 1), options, path, "row").announced().records()
    return parts_of(records, path, "row", options.keeps_empty)


def _require_room(path: Path) -> None:
    """Calamine spells out each use of a shared text and each cell up to the farthest, and aborts if it cannot."""
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.lower().endswith((".xml", ".rels"))]
        require_within(MOST_WORKBOOK_BYTES, sum(member.file_size for member in members), "bytes once unpacked", path)
        shared = b"".join(archive.read(member) for member in members if "sharedstrings" in member.filename.lower())
        lengths = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>", shared.partition(b"si>")[2]))))
        n_cells = n_bytes = 0
        for sheet in (archive.read(member) for member in members if "sheets/" in member.filename.lower()):
            n_cells += _extent(sheet)
            require_within(MOST_WORKBOOK_CELLS, n_cells, "cells up to its farthest one", path)
            n_bytes += sum(lengths.get(int(use[1]), 0) for use in _SHARED_TEXT.finditer(sheet))
            require_within(MOST_FILE_BYTES, n_bytes, "bytes of text", path)


def _extent(sheet: bytes) -> int:
    columns, height = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    numbers = (sum((letter - 64) * 26**i for i, letter in enumerate(column.upper()[::-1])) for column in columns)
    return height * max(numbers)
