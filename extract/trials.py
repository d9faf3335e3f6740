"""What a study's design produces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from logitbook.extract.data.table import Table
from logitbook.extract.generation.decoding import Decoding
from logitbook.extract.settings import Settings


@dataclass(frozen=True, slots=True)
class Word:
    """A piece of the user's own segmentation, with the white space before it."""

    text: str
    factors: dict[str, str]


class Given:
    """The decoding of a text that was written elsewhere. The request's continuation is that text."""

    key = stored = "{}"


@dataclass(frozen=True, slots=True)
class Request:
    context: str
    continuation: str
    messages: str | None = None  # JSON; for a chat model, they stand in for the context
    factors: dict[str, str] = field(default_factory=dict)
    words: Sequence[Word] | None = None  # together they spell the continuation
    decoding: Decoding | Given | None = None  # to generate, and not to score


@dataclass(frozen=True, slots=True)
class Trial:
    """One item in one cell of the design, with every request that it takes to judge it."""

    dataset: str
    item: str
    requests: list[Request]
    where: str
    number: int | None = None  # In a sweep. Other trials are numbered as they come.
    is_cut: bool = False  # The design shortened its prompts to fit the model.
    is_unplanned: bool = False  # It is needed only because others were cut.
    version_of: str | None = None  # the name that it shares with its item's other versions, if that is not `item`


Notes = dict[str, Any]


@dataclass(frozen=True)
class Study:
    name: str
    summary: str
    settings: type[Settings]
    # Turns a table into trials, and may leave notes for the analysis.
    trials: Callable[[Table, Any, Notes], Iterator[Trial]]
    columns: tuple[str, ...]  # names that mark a file's header
    # From what the user gave, which may be None, and the settings to what is read.
    find_data: Callable[[Any, Any], Any] = lambda data, settings: data


class Room(Protocol):
    """A model's window, measured in its own tokens."""

    window: int

    def tokens(self, text: str) -> int: ...

    def fits(self, request: Request) -> bool: ...

    def check(self, request: Request, item: str, where: str) -> int:
        """Refuse a request that is too long, or give the number of tokens that the settings cut from it."""

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Sweep:
    """A design that is too large to hold. It knows its size, and builds its trials as they are needed."""

    identity: str  # of all that decides the trials, but for the limit and the model
    is_whole: bool  # whether the limit leaves every item in
    n_requests: int
    most_requests_a_trial: int
    factor_types: dict[str, str]
    data: list[dict[str, str | None]]
    notes: Notes
    trials: Callable[[Room, float], Iterator[Trial]]  # all, or a random share of them


@dataclass(frozen=True)
class SweepStudy:
    name: str
    summary: str
    settings: type[Settings]
    plan: Callable[[Any, Any, int | None], Sweep]  # from the data, the settings and the limit
