"""What a reader is told about a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from logitbook.extract.data.text_file import AUTO


@dataclass(frozen=True)
class ReadOptions:
    expected: Collection[str] = ()  # normalised column names, which tell the header from a title
    encoding: str = AUTO
    sheet: str | None = None
    split: str = "lines"
    header: Sequence[str] = ()  # for a file that has none
    delimiter: str | None = None
    expects_loosely: bool = False  # `expected` also has other words, which cells may hold
    joins_as_typed: bool = False  # A space at the start of a cell may be what parts it from its context.
    keeps_empty: bool = False  # Rows with nothing in them stay, but for blank lines at the end of a file.
    flag: str | None = None  # how the user gives these options, if at all: "--set {}="

    def spelled(self, option: str) -> str | None:
        return self.flag and self.flag.format(option)
