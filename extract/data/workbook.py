"""Excel workbooks."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from logitbook.extract.data.grid import HEADER_WITHIN, Grid, Line, filled, names_any
from logitbook.extract.data.limits import MOST_FILE_BYTES, MOST_WORKBOOK_BYTES, MOST_WORKBOOK_CELLS, require_within
from logitbook.extract.data.parts import Part, parts_of
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.table import OddCell
from logitbook.extract.data.values import as_text
from logitbook.store.errors import InputError, unknown

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>]*+(?<!/)><(?!/)""")
_SHARED_TEXT = re.compile(rb"""\st=["']s["'][^<>]*+>\s*<(?:\w+:)?v>([0-9]{1,12})<""")

Merge = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first and last cell, from 0


def read_workbook(path: Path, options: ReadOptions) -> Iterator[Part]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        has_merges = _survey(path)
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise InputError(f"{path}: {unknown('sheet', options.sheet, book.sheet_names)}")
            names = [options.sheet] if options.sheet else book.sheet_names
            sheets, merges = {}, {}
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
                sheets[name] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                merges[name] = sheet.merged_cell_ranges if has_merges else []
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
    return (part for name in likely for part in _parts(sheets[name], merges[name], options, path))


def _parts(rows: list[list[Any]], merges: list[Merge], options: ReadOptions, path: Path) -> Iterator[Part]:
    errors = _take_errors(rows)
    texts = ([cell if type(cell) is str else as_text(cell) for cell in row] for row in rows)
    grid = Grid.of(enumerate(texts, 1), options, path, "row").announced()
    if merges:
        grid = replace(grid, body=_filled_down(grid.body, merges, len(rows), path))
    below = ((index, cell) for index, cell in reversed(errors) if cell.place > grid.header_place)
    odd = {grid.header[index]: cell for index, cell in below if index < len(grid.header)}
    return (part._replace(odd=odd) for part in parts_of(grid.records(), path, "row", options.keeps_empty))


def _take_errors(rows: list[list[Any]]) -> list[tuple[int, OddCell]]:
    """Empties cells such as #NAME?, and gives each with the index of its column."""
    from python_calamine import CellError

    errors = []
    for place, row in enumerate(rows, 1):
        for index, cell in enumerate(row) if CellError in map(type, row) else ():
            if isinstance(cell, CellError):
                errors.append((index, OddCell(place, cell.value, is_error=True)))
                row[index] = ""
    return errors


def _filled_down(body: Iterable[Line], merges: list[Merge], height: int, path: Path) -> Iterator[Line]:
    """A merged cell belongs to each of its rows that holds something else. Across columns, it stays in the first."""
    starting = defaultdict(list)
    for (top, column), (bottom, _) in merges:
        starting[top + 1].append((column, min(bottom + 1, height)))
    above: dict[int, tuple[str, int]] = {}  # by column: the text, and the last row that it covers
    n_bytes = 0
    for place, cells in body:
        for column, (text, last) in above.items() if filled(cells) else ():
            if place <= last and not cells[column]:
                cells[column] = text
        for column, last in starting.get(place, ()):
            if column < len(cells) and last > place:
                above[column] = cells[column], last
                n_bytes += len(cells[column].encode()) * (last - place)
                require_within(MOST_FILE_BYTES, n_bytes, "bytes or more of text in merged cells", path)
        yield place, cells


def _survey(path: Path) -> bool:
    """Requires room, and tells whether there may be merged cells, which take a second pass to load.

    Calamine spells out each use of a shared text and each cell up to the farthest, and aborts if it cannot.
    """
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.lower().endswith((".xml", ".rels"))]
        require_within(MOST_WORKBOOK_BYTES, sum(member.file_size for member in members), "bytes once unpacked", path)
        shared = b"".join(archive.read(member) for member in members if "sharedstrings" in member.filename.lower())
        lengths = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>", shared.partition(b"si>")[2]))))
        n_cells, n_bytes, has_merges = 0, 0, False
        for sheet in (archive.read(member) for member in members if "sheets/" in member.filename.lower()):
            n_cells += _extent(sheet)
            require_within(MOST_WORKBOOK_CELLS, n_cells, "cells up to its farthest one", path)
            n_bytes += sum(lengths.get(int(use[1]), 0) for use in _SHARED_TEXT.finditer(sheet))
            require_within(MOST_FILE_BYTES, n_bytes, "bytes of text", path)
            has_merges |= b"mergeCell" in sheet
    return has_merges


def _extent(sheet: bytes) -> int:
    columns, height = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    numbers = (sum((letter - 64) * 26**i for i, letter in enumerate(column.upper()[::-1])) for column in columns)
    return height * max(numbers)
