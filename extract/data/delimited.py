"""CSV and TSV, with whichever separator the header uses.

Python's reader finds the header. Arrow's reads the rest, unless a row is irregular and has to be padded or named.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice
from shlex import quote
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from logitbook.extract.data.grid import HEADER_WITHIN, Grid, Line, filled, find_header, names_any
from logitbook.extract.data.limits import MOST_FILE_BYTES, require_grid
from logitbook.extract.data.parts import Part, parts_of
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.text_file import TextFile
from logitbook.store.errors import InputError

_LINE_END = r"\r\n|\r|\n"


def read_delimited(file: TextFile, options: ReadOptions) -> Iterator[Part]:
    csv.field_size_limit(MOST_FILE_BYTES)
    if options.delimiter and not re.fullmatch(r"[\t -!#-~]", options.delimiter):
        raise InputError(f"{file.path}: the delimiter should be one plain character, not {options.delimiter!r}.")
    text = _Delimited(file, options.delimiter or _separator(file, options))
    if text.separator == "\t":
        text = replace(text, quoted=text.uses_quoting(replace(options, keeps_empty=False)))
    elif not options.delimiter and text.looks_spaced(options):
        if options.joins_as_typed:
            raise InputError(
                f"{file.path} has a space after each separator, which may or may not be meant as text. "
                f"Save it without them, or keep them with --set delimiter={quote(text.separator)}"
            )
        text = replace(text, spaced=True)
    grid = Grid.of(text.lines(), options, file.path, "line").announced()
    require_grid(file.utf8.count(b"\n") or file.utf8.count(b"\r"), len(grid.header), file.path)
    if (first := next(grid.body, None)) is None:
        return
    if not text.spaced and (part := text.at_once(grid, first[0], options.keeps_empty)):
        yield part
    else:
        records = replace(grid, body=chain([first], grid.body)).records()
        yield from parts_of(records, file.path, "line", options.keeps_empty)


def _separator(file: TextFile, options: ReadOptions) -> str:
    top = list(islice(filter(str.strip, file.open(newline="")), HEADER_WITHIN))

    def fit(separator: str) -> tuple[bool, bool, int]:
        require_grid(0, top[0].count(separator) if top else 0, file.path)
        rows = [(0, next(csv.reader([line], delimiter=separator))) for line in top]
        header, *below = [cells for _, cells in rows[find_header(rows, options) :]] or [[]]
        is_regular = 2 * sum(len(cells) == len(header) > 1 for cells in below) > len(below)
        return names_any(header, options.expected), is_regular, filled(header)

    return max(["," if file.path.suffix.lower() == ".csv" else "\t", *"\t;,|"], key=fit)


@dataclass(frozen=True)
class _Delimited:
    file: TextFile
    separator: str
    quoted: bool = True
    spaced: bool = False  # Spaces after a separator belong to it.

    def lines(self) -> Iterator[Line]:
        quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        dialect: dict[str, Any] = {"delimiter": self.separator, "quoting": quoting, "skipinitialspace": self.spaced}
        reader = csv.reader(self.file.open(newline=""), strict=True, **dialect)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f'{self.file.path}, line {start}: a quoted cell does not end properly. Inside quotes, write " as "".'
            ) from None

    def looks_spaced(self, options: ReadOptions) -> bool:
        """As in `good, bad`, in the header and in the first rows alike."""
        top = list(islice((line for line in self.lines() if filled(line[1])), HEADER_WITHIN))
        rows = top[find_header(top, options) :] if top and not options.header else []
        later = (cell for _, cells in rows for cell in cells[1:] if cell)
        return bool(rows) and filled(rows[0][1]) > 1 and all(cell.startswith(" ") for cell in later)

    def uses_quoting(self, options: ReadOptions) -> bool:
        """Spreadsheets quote tab-separated cells. Corpora do not, and there a stray quote would swallow rows."""
        if b'"' not in self.file.utf8 or not self._quotes_are_sound():
            return False
        plain = Grid.of(replace(self, quoted=False).lines(), options, self.file.path, "line")
        widths = [len(cells) for _, cells in plain.body]
        n_quoted = sum(1 for _ in Grid.of(self.lines(), options, self.file.path, "line").body)
        return n_quoted == len(widths) or set(widths) != {len(plain.header)} or len(plain.header) == 1

    def _quotes_are_sound(self) -> bool:
        """Arrow's reader would take a quote that never ends, or text after its end, without a word."""
        ends = rf"\x{ord(self.separator):02x}\r\n"
        cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*)?'
        return self.file.matches(rf"\A(?:{cell}[{ends}])*{cell}\z")

    def at_once(self, grid: Grid, first_line: int, keeps_empty: bool) -> Part | None:
        """The rows from that line on, or None if they are irregular."""
        has_quotes = self.quoted and b'"' in self.file.utf8
        above = islice(self.file.open(newline=""), first_line - 1)
        body = pa.py_buffer(self.file.utf8)[sum(len(line.encode()) for line in above) :]
        # Arrow would drop a byte-order mark that is the start of a cell.
        if (has_quotes and not self._quotes_are_sound()) or body[:3].to_pybytes() == "\ufeff".encode():
            return None
        try:
            cells = pyarrow.csv.read_csv(
                body,
                pyarrow.csv.ReadOptions(column_names=grid.header, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=has_quotes and '"',
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(grid.header, pa.large_string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        heights = pa.chunked_array([pa.repeat(1, len(cells))])
        for column in cells.columns if has_quotes else ():
            heights = pc.add(heights, pc.count_substring_regex(column, _LINE_END).fill_null(0))
        places = pc.subtract(pc.cumulative_sum(heights, first_line), heights)
        is_blank = reduce(pc.and_, (pc.utf8_is_space(column).fill_null(True) for column in cells.columns))
        if not keeps_empty and pc.any(is_blank).as_py():
            cells, places = cells.filter(pc.invert(is_blank)), places.filter(pc.invert(is_blank))
        return Part(cells.drop_columns([name for name in grid.unnamed if cells[name].null_count == len(cells)]), places)
