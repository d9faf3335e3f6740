"""From a grid of cells, as in a spreadsheet, to records under a header."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, tee
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.data.limits import require_grid
from logitbook.extract.data.parts import Part, Records
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.table import require_distinct, titled
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

Line = tuple[int, list[str]]

HEADER_WITHIN = 30
_UNTITLED = re.compile(r"column_\d+")
_NUMERAL = re.compile(r"-?[0-9]+([.,][0-9]+)?")


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def names_any(cells: list[str], expected: Collection[str]) -> bool:
    return any(normal(cell) in expected for cell in cells)


def find_header(top: list[Line], options: ReadOptions) -> int:
    """The first row that names an expected column, or else the first that is no lone title."""
    widths = [filled(cells) for _, cells in top]
    wide = [index for index, width in enumerate(widths) if width > 1]
    named = [index for index, (_, cells) in enumerate(top) if names_any(cells, options.expected)]
    if options.expects_loosely:
        named = [index for index in named if widths[index] > max(widths[:index], default=0)]
    # A title or a data cell may itself be a word such as "text": the header is as wide as what follows it.
    fitting = [
        index
        for index in named
        if all(width <= len(top[index][1]) for width in widths[index + 1 : index + 2])
        and all(width < max(widths[index], 2) for width in widths[:index])
    ]
    return next(iter(fitting or named[:1] or wide), 0)


def without_repeated_header(part: Part, source: object) -> Part:
    """Files that were joined end to end repeat it. Under a single name, such a row may be the word itself."""
    names = [name for name in part.cells.column_names if not _UNTITLED.fullmatch(name)]
    if len(names) < 2:
        return part
    is_header = pa.repeat(True, len(part.cells))
    for name in names:
        is_header = pc.and_(is_header, pc.equal(pc.utf8_trim(part.cells[name], " \ufeff"), name).fill_null(False))
        if not pc.any(is_header).as_py():
            return part
    if pc.all(is_header).as_py():
        return part
    log.warning("%s: rows that repeat the header are left out.", source)
    is_kept = pc.invert(is_header)
    return part._replace(cells=part.cells.filter(is_kept), places=part.places.filter(is_kept))


@dataclass(frozen=True)
class Grid:
    source: str
    unit: str
    header: list[str]
    header_place: int  # 0 if the file has none
    unnamed: set[str]  # These are columns only if they hold something.
    body: Iterator[Line]
    remark: str | None  # on rows that might have been meant as data

    @classmethod
    def of(cls, lines: Iterable[Line], options: ReadOptions, source: object, unit: str) -> Self:
        ahead, rows = tee(line for line in lines if options.keeps_empty or filled(line[1]))
        top = list(islice((line for line in ahead if filled(line[1])), HEADER_WITHIN))
        require_grid(0, max((len(cells) for _, cells in top), default=0), source)
        index = find_header(top, options) if top and not options.header else -1
        titles = [cell.strip() for cell in (options.header if index < 0 else top[index][1])]
        header = titled(titles)
        require_distinct(header, str(source))
        remark = None
        if index > 0:
            remark = f"{source}: the header is taken from {unit} {top[index][0]}, and what is above it is left out."
        elif index == 0 and not names_any(titles, options.expected) and any(map(_NUMERAL.fullmatch, titles)):
            remark = f"{source}: {unit} {top[0][0]} is taken as the header, though it looks like data."
        place = top[index][0] if index >= 0 else 0
        body = dropwhile(lambda line: line[0] <= place, rows)
        return cls(str(source), unit, header, place, set(header) - set(titles), body, remark)

    def announced(self) -> Self:
        if self.remark:
            log.warning("%s", self.remark)
        return self

    def records(self) -> Records:
        width = len(self.header)
        for place, cells in self.body:
            if filled(cells[width:]):
                raise InputError(
                    f"{self.source}, {self.unit} {place}: {len(cells)} cells under a header of {width}. "
                    "Put quotes around text that contains the separator."
                )
            padded = zip(self.header, chain(cells, [""] * width), strict=False)
            yield place, {name: cell for name, cell in padded if cell or name not in self.unnamed}
