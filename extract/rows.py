"""What every study does with a row: name its item, cross it, frame its text and keep its other columns."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, starmap
from shlex import quote

from logitbook.extract.data.limits import MOST_CROSSED_BYTES, MOST_CROSSED_ROWS, require_within
from logitbook.extract.data.table import Row, Table
from logitbook.extract.messages import EarlierTurns, Message, parse_messages, stored_messages, system_turn
from logitbook.extract.settings import Settings
from logitbook.extract.templates import Crossing, Template, slots
from logitbook.extract.trials import Notes, Request, Trial, Word
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)


ID_COLUMNS = ("id", "item_id", "item", "pairID", "qid")
_CONTEXTS = ("context", "prefix")
PERHAPS_CONTEXT = ("prefix", "prompt", "passage", "preamble", "sentence_prefix")
PASSAGES = ("passage", "article", "paragraph", "story", "premise")
_NEVER_SHOWN = ("id", "answer", "reference")  # The columns of these settings need not hold text.
_ROWS_TO_JUDGE_BY = 20


@dataclass(frozen=True, slots=True)
class Cell:
    """One row under one combination of the crossed factors."""

    row: Row
    item: str
    factors: dict[str, str]


class Rows:
    """A table as one study reads it. Columns that the study does not claim become factors."""

    def __init__(self, table: Table, settings: Settings, notes: Notes, *, chat: bool = False) -> None:
        self.table = table
        self._settings = settings
        self._claimed: set[str | None] = set()
        templates = {"template": settings.templates} if settings.templates else {}
        self._crossing = Crossing({**settings.factors, **templates}, table.columns, table.source)
        self._names = [*table.columns, *self._crossing.names]
        notes["crossed"] = self._crossing.names
        self._size = len(table.cells) * len(self._crossing)
        require_within(MOST_CROSSED_ROWS, self._size, "rows", f"{table.source}, crossed with any factors,")
        self._lengths = self._crossing.lengths(table.mean_lengths())
        self._require_room(sum(self._lengths.values()))

        self._messages = self.claim(table.find("messages"))
        self._paradigm = table.find("pairID") and table.find("UID")
        self._earlier = EarlierTurns()
        self.chat = chat or settings.chat or settings.system is not None or self._messages is not None
        self._system = self._system_message(settings.system) if self.chat else None

    def _system_message(self, chosen: str | None) -> Template | None:
        """The setting names a column or a factor, or else it is the message."""
        if column := self._claim_text(self.table.find("system" if chosen is None else chosen)):
            return Template.of_column(column)
        if chosen and normal(chosen) in map(normal, self._crossing.names):
            return self.template(f"{{{chosen}}}")
        if chosen and chosen.isidentifier() and "_" in chosen:
            raise self.table.missing(repr(chosen), "system")
        return self.template(chosen) if chosen else None

    def claim(self, column: str | None) -> str | None:
        if column:
            self.table.require_no_error(column)
        self._claimed.add(column)
        return column

    def _claim_text(self, column: str | None) -> str | None:
        if column:
            self.table.require_text(column)
        return self.claim(column)

    def template(self, text: str, *own_slots: str) -> Template:
        template = Template.parse(text, [*self._names, *own_slots], self.table.source)
        self._require_room(template.length(self._lengths))
        for column in sorted(self.columns_in(template)):
            self.table.require_no_error(column)
        return template

    def columns_in(self, template: Template) -> set[str]:
        return self._crossing.behind(template.columns)

    def _require_room(self, row_length: float) -> None:
        subject = f"{self.table.source}, with its templates and factors filled in,"
        require_within(MOST_CROSSED_BYTES, self._size * row_length, "bytes of text", subject)

    def column(self, setting: str, *usual: str) -> str | None:
        """Claim the column that a setting names, or else the first of the usual ones."""
        chosen = getattr(self._settings, setting)
        column = self.table.require(setting, chosen) if chosen else self.table.find(*usual)
        return self.claim(column) if setting in _NEVER_SHOWN else self._claim_text(column)

    def text(self, setting: str, *usual: str) -> Template:
        """The template that a setting holds, or else the column that it names."""
        chosen = getattr(self._settings, setting)
        if chosen and slots(chosen):
            return self.template(chosen)
        column = self._claim_text(self.column(setting, *usual))
        if column is None:
            raise self.table.missing(" or ".join(map(repr, usual)), setting)
        return Template.of_column(column)

    def context(self, *usual: str, default: str = "") -> Template:
        """Unlike other texts, a context may be absent, or the same fixed words for every row."""
        chosen = self._settings.context
        if chosen is None and self._settings.templates:
            return self.template("{template}")
        column = self._claim_text(self.table.find(*usual) if chosen is None else self.table.find(chosen))
        if column is None and chosen and chosen.isidentifier():
            raise self.table.missing(repr(chosen), "context")
        if column is None and chosen is None and (close := self.table.nearest(*usual, cutoff=0.85)):
            log.warning(
                "%s: %r is not used as the context. To use it: --set context=%s", self.table.source, close, close
            )
        return Template.of_column(column) if column else self.template(default if chosen is None else chosen)

    def ask_about_context(self, shown: Callable[[Row], str], *names: str) -> None:
        """Refuse to guess about a column of prose with one of these names, if the model would not be `shown` it."""
        if self._messages or self._settings.context is not None:
            return
        if used := [name for name in map(self.table.find, _CONTEXTS) if name and name in self._claimed]:
            names = tuple(name for name in names if name in _CONTEXTS)
        seen = self._claimed | self._crossing.behind({"template"})
        for column in [name for name in map(self.table.find, ["context", *names]) if name and name not in seen]:
            cells = ((row.cells.get(column, "").strip(), row) for row in self._first_rows())
            if any(" " in cell and cell not in shown(row) for cell, row in cells):
                raise InputError(
                    f"{self.table.source}: should the model read {column!r} first? {self._choices(column, used)}"
                )

    def _choices(self, column: str, used: list[str]) -> str:
        if self._settings.templates:
            return f"If so, put {{{column}}} into the templates. To leave it out, use --set context='{{template}}'"
        both = " ".join(f"{{{self.table.find(name)}}}" for name in _CONTEXTS)
        return (
            f"If so, use --set context={quote(both if used else column)}. "
            f"To leave it out, use --set context={quote(used[0]) if used else ''}"
        )

    def ask_about_repeat(self, context: Template, texts: Collection[Template]) -> None:
        """Refuse to guess where the texts begin with what would be put before them."""
        if self._settings.context is not None or self._settings.templates:
            return
        pairs = [(text.fill(row), context.fill(row).strip()) for row in self._first_rows() for text in texts]
        if all(starmap(_begins_with, pairs)):
            raise InputError(
                f"{self.table.source}: the texts begin with their context, which the model would read twice. "
                f"To score them alone, use --set context=. If it is meant, --set context={quote(min(context.columns))}"
            )

    def _first_rows(self) -> list[Row]:
        return list(islice(self.table, _ROWS_TO_JUDGE_BY))

    def __iter__(self) -> Iterator[Cell]:
        id_column = self.column("id", *ID_COLUMNS)
        for row in self.table:
            yield from self.cross(row, item_name(row, id_column), self.unclaimed(row))
        self._earlier.require_clear()

    def unclaimed(self, row: Row) -> dict[str, str]:
        return {column: value for column, value in row.cells.items() if column not in self._claimed}

    def cross(self, row: Row, item: str, factors: Mapping[str, str]) -> Iterator[Cell]:
        for crossed, levels in self._crossing.expand(row):
            yield Cell(crossed, item, {**factors, **levels})

    def request(self, cell: Cell, context: str, continuation: str, plain: bool = False, **labels: str) -> Request:
        """`labels` are the study's own factors. A `plain` request stays out of the chat template."""
        if not continuation.strip(" "):
            raise cell.row.error(f"item {cell.item!r} has no text to score.")
        factors = self.factors(cell, labels)
        messages = self._conversation(cell.row, context) if self.chat and not plain else None
        if messages and (messages[-1]["role"], messages[-1]["content"].strip()) == ("assistant", continuation.strip()):
            raise cell.row.error(
                "`messages` ends with the text to score, which the model would see. Take that turn out."
            )
        continuation = self._separator(context, messages, continuation) + continuation
        return Request(context, continuation, stored_messages(messages) if messages else None, factors)

    def factors(self, cell: Cell, labels: Mapping[str, str], reserved: Collection[str] = ()) -> dict[str, str]:
        if taken := {*labels, *reserved} & set(map(normal, self._crossing.names)):
            raise InputError(f"The study has its own factor {min(taken)!r}. Give yours another name.")
        return beside(cell.factors, labels, reserved)

    def segmented(self, cell: Cell, context: str, words: Sequence[Word], joiner: str, **labels: str) -> Request:
        """A request for a text that keeps the user's own segmentation."""
        text = joiner.join(word.text for word in words)
        request = self.request(cell, context, text, plain=False, **labels)
        gaps = [request.continuation.removesuffix(text), *[joiner] * (len(words) - 1)]
        return replace(request, words=[Word(gap + w.text, w.factors) for gap, w in zip(gaps, words, strict=True)])

    def trial(self, cell: Cell, requests: list[Request], dataset: str | None = None) -> Trial:
        return Trial(dataset or self.dataset(cell), cell.item, requests, cell.row.where)

    def place(self, cell: Cell) -> tuple[str, str, str]:
        """The data set, the item, and where it stands in the file."""
        return self.dataset(cell), cell.item, cell.row.where

    def paradigm(self, cell: Cell) -> str | None:
        """BLiMP numbers its pairs within one, so it is their data set."""
        return cell.row.cells.get(self._paradigm or "")

    def dataset(self, cell: Cell) -> str:
        return next((value for name, value in cell.factors.items() if name.lower() == "dataset"), self.table.name)

    def _separator(self, context: str, messages: list[Message] | None, continuation: str) -> str:
        if (context or messages) and self._settings.separator is not None:
            return self._settings.separator
        if messages:  # A reply starts right after the template's header, unless it has been begun.
            context = messages[-1]["content"] if messages[-1]["role"] == "assistant" else ""
        is_parted = not context or context[-1].isspace() or continuation[0].isspace()
        return "" if is_parted or self._settings.joins_as_typed else " "

    def opening(self, row: Row, context: str = "") -> list[Message]:
        """The turns before the context."""
        messages = system_turn(self._system.fill(row) if self._system else None)
        if self._messages in row.cells:
            turns = parse_messages(row, row.cells[self._messages])
            messages += turns if self._settings.ask_again else self._earlier.before(context, turns, row)
        return messages

    def _conversation(self, row: Row, context: str) -> list[Message]:
        messages = self.opening(row, context) + [{"role": "user", "content": context}] * bool(context)
        if all(message["role"] == "system" for message in messages):
            raise row.error("a chat needs a user's turn. Give a context or a `messages` column.")
        return messages


def _begins_with(text: str, words: str) -> bool:
    """Some scripts have no spaces."""
    return bool(words) and text != words and text.startswith(words + " " * words[-1].isascii())


def item_name(row: Row, id_column: str | None) -> str:
    if not (item := row.cells.get(id_column, "").strip() if id_column else str(row.number)):
        raise row.error(f"the item's name in column {id_column!r} is empty.")
    return item


def beside(users: Mapping[str, str], own: Mapping[str, str], reserved: Collection[str] = ()) -> dict[str, str]:
    """The user's factors and the study's. A user's of the same name is kept as data_NAME."""
    taken = {*own, *reserved}
    return {**{(f"data_{name}" if normal(name) in taken else name): value for name, value in users.items()}, **own}
