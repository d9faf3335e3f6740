"""A chat as a list of turns, and the JSON that it is stored as."""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import cycle

from logitbook.extract.data.literals import parse_literal
from logitbook.extract.data.table import Row, Table
from logitbook.extract.templates import slots
from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

Message = dict[str, str]


def system_turn(text: str | None) -> list[Message]:
    return [{"role": "system", "content": text}] if text else []


def alternating(texts: Iterable[str]) -> list[Message]:
    """The user speaks first."""
    return [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), texts, strict=False)]


def stored_messages(messages: Sequence[Message]) -> str:
    return json.dumps(messages, ensure_ascii=False, sort_keys=True)


class EarlierTurns:
    """`messages` should hold the turns before the prompt, but many data sets keep the whole conversation there.

    Only all the rows together tell that from a user who says something twice.
    """

    def __init__(self) -> None:
        self._first_rows: dict[str, Row] = {}  # by whether the prompt opens the chat, repeats a turn or is new

    def before(self, prompt: str, turns: list[Message], row: Row) -> list[Message]:
        own = {index: _gist(turn["content"]) for index, turn in enumerate(turns) if turn["role"] == "user"}
        if not own or not (prompt := _gist(prompt)):
            return turns
        if own.get(len(turns) - 1) == prompt:  # It has no answer yet.
            return turns[:-1]
        if own[first := min(own)] == prompt:
            self._first_rows.setdefault("opens", row)
            return turns[:first]
        quoted = {cell for cell in map(_gist, row.cells.values()) if cell and cell in prompt}  # by a template
        answered = {text for index, text in own.items() if index < len(turns) - 1}
        self._first_rows.setdefault("repeats" if answered & {prompt, *quoted} else "new", row)
        return turns

    def require_clear(self) -> None:
        opens, repeats, new = map(self._first_rows.get, ["opens", "repeats", "new"])
        if opens and not (repeats or new):
            log.warning("%s: `messages` has the prompt and its answer. Turns from there on are left out.", opens.where)
        elif repeats and new and not opens:
            log.warning("%s: the prompt repeats a turn of `messages`, and is asked again.", repeats.where)
        elif row := opens or repeats:
            raise row.error(
                "`messages` has the prompt and an answer to it, which the model would see. Keep only the earlier turns "
                "there. To ask again on purpose, use --set ask_again=true."
            )


def _gist(text: str) -> str:
    return " ".join(text.casefold().split())


def parse_messages(row: Row, text: str) -> list[Message]:
    with suppress(TypeError, KeyError):
        stored_messages(messages := parse_literal(text))
        if all(isinstance(message["role"], str) and isinstance(message["content"], str) for message in messages):
            return list(messages)
    raise row.error('`messages` should be a list such as [{"role": "user", "content": "Hello"}].')


def require_fixed_system(system: str, table: Table) -> None:
    if table.find(system, *slots(system)):
        raise InputError("This study has one system message for all rows. Give its text, not a column or a template.")
