"""A table of text cells that knows where each row came from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from shlex import quote
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.store.errors import InputError
from logitbook.store.keys import digest
from logitbook.store.text.names import normal, spellings
from logitbook.store.text.numerals import doubtful_point

ROWS_A_BATCH = 4096


@dataclass(frozen=True, slots=True)
class Row:
    cells: dict[str, str]  # an empty cell is absent
    number: int  # among the rows that hold data, from 1
    where: str  # for messages: "pairs.csv, line 7"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")


class OddCell(NamedTuple):
    """It holds no text, number or date."""

    place: int
    spelling: str
    is_error: bool = False  # a spreadsheet's, such as #NAME?. The table has an empty cell in its place.


@dataclass(frozen=True)
class Table:
    name: str  # of the data set
    source: str
    unit: str  # what a place in the source is called: "line" or "row"
    cells: pa.Table
    places: pa.ChunkedArray
    odd: Mapping[str, OddCell] = field(default_factory=dict)  # the first such cell of each column that has one
    sha256: str | None = None
    encoding: str | None = None  # of a text file

    @property
    def columns(self) -> list[str]:
        return self.cells.column_names

    @property
    def content(self) -> str:
        """A hash of the cells, whatever they were read from."""
        return digest(self.cells.to_pydict())

    def mean_lengths(self) -> dict[str, float]:
        """Of each column's cells, in bytes."""
        return {name: pc.mean(pc.binary_length(self.cells[name]).fill_null(0)).as_py() for name in self.columns}

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of these columns that it has."""
        spelling = spellings(self.columns)
        return next((spelling[normal(name)] for name in names if normal(name) in spelling), None)

    def require(self, setting: str, *names: str) -> str:
        """As `find`. The refusal names the setting by which the user can choose another column."""
        if (column := self.find(*names)) is None:
            raise self.missing(repr(names[0]), setting)
        return column

    def missing(self, wanted: str, setting: str) -> InputError:
        """`wanted` has each name that would have done in quotes."""
        problem = f"{self.source} has no column {wanted[:200]}."
        if close := self.nearest(*re.findall(r"'([^']+)'", wanted)):
            return InputError(f"{problem} Did you mean {close!r}? Then use --set {setting}={quote(close)}.")
        shown = ", ".join(column[:60] for column in self.columns[:50])
        advice = f"Name the right one with --set {setting}=COLUMN."
        if self.source.lower().endswith((".csv", ".tsv", ".txt", ".xlsx")):
            advice += " If it has no header, name them all, as in --set header=text,label."
        return InputError(f"{problem} Its columns are: {shown}. {advice}")

    def nearest(self, *names: str, cutoff: float = 0.75) -> str | None:
        """A column whose name is a slip away from one of these."""
        spelling = spellings(self.columns)
        close = (match for name in names for match in get_close_matches(normal(name), spelling, 1, cutoff))
        return spelling.get(next(close, ""))

    def __iter__(self) -> Iterator[Row]:
        for start in range(0, len(self.cells), ROWS_A_BATCH):
            records = self.cells.slice(start, ROWS_A_BATCH).to_pylist()
            places = self.places.slice(start, ROWS_A_BATCH).to_pylist()
            for number, (record, place) in enumerate(zip(records, places, strict=True), start + 1):
                cells = {column: value for column, value in record.items() if value is not None}
                yield Row(cells, number, self.where(place))

    def cell_error(self, column: str, index: int, cause: str) -> InputError:
        cell = self.cells[column][index].as_py()
        return InputError(f"{self.where(self.places[index].as_py())}: {cell!r} in the column {column!r} {cause}")

    def require_no_error(self, column: str) -> None:
        if (cell := self.odd.get(column)) and cell.is_error:
            raise InputError(
                f"{self.where(cell.place)}: the column {column!r} has the error {cell.spelling}. Correct or clear the "
                "cell. A text that starts with =, + or - needs an apostrophe before it."
            )

    def require_text(self, column: str) -> None:
        self.require_no_error(column)
        if column not in self.odd:
            return
        place, spelling, _ = self.odd[column]
        advice = f"Save it as text. To have it read as it is spelled here, put {{{column}}} in a template."
        if len(self.cells) == 1 and spelling.startswith(("[", "{")):
            advice += " An object is read by columns only if it holds nothing but lists of one length."
        raise InputError(f"{self.where(place)}: {spelling[:60]} in the column {column!r} is not a text. {advice}")

    def require_one_decimal_mark(self) -> None:
        if found := doubtful_point(self.cells.columns):
            cause = "stands beside decimal commas. Save the file with one decimal mark and no thousands separators."
            raise self.cell_error(self.columns[found[0]], found[1], cause)

    def where(self, place: int) -> str:
        return f"{self.source}, {self.unit} {place}"


def titled(columns: Sequence[str]) -> list[str]:
    return [name if name.strip() else f"column_{number}" for number, name in enumerate(columns, 1)]


def require_distinct(columns: Sequence[str], source: str) -> None:
    seen: dict[str, str] = {}
    for column in columns:
        if "\0" in column:
            raise InputError(f"{source} has a null character in the name of the column {column[:60]!r}.")
        if normal(column) in seen:
            raise InputError(f"{source} has two columns of one name: {seen[normal(column)]!r} and {column!r}.")
        seen[normal(column)] = column
