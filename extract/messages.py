"""A chat as a list of turns, and the JSON that it is stored as."""

import json
from collections.abc import Iterable, Sequence
from itertools import cycle

from logitbook.extract.data.table import Row

Message = dict[str, str]


def system_turn(text: str | None) -> list[Message]:
    return [{"role": "system", "content": text}] if text else []


def alternating(texts: Iterable[str]) -> list[Message]:
    """The user speaks first."""
    return [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), texts, strict=False)]


def stored_messages(messages: Sequence[Message]) -> str:
    return json.dumps(messages, ensure_ascii=False, sort_keys=True)


def parse_messages(row: Row, text: str) -> list[Message]:
    try:
        messages = json.loads(text)
        stored_messages(messages).encode()  # An escape may spell half of a character.
        if all(isinstance(message["role"], str) and isinstance(message["content"], str) for message in messages):
            return list(messages)
    except ValueError, TypeError, KeyError, RecursionError:
        pass
    raise row.error('`messages` should be a list such as [{"role": "user", "content": "Hello"}].')
