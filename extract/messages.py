"""A chat as a list of turns, and the JSON that it is stored as."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

from logitbook.extract.data.table import Row

Message = dict[str, str]

_STRING_OR_GAP = r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)|\}\s++\{"""


def system_turn(text: str | None) -> list[Message]:
    return [{"role": "system", "content": text}] if text else []


def alternating(texts: Iterable[str]) -> list[Message]:
    """The user speaks first."""
    return [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), texts, strict=False)]


def stored_messages(messages: Sequence[Message]) -> str:
    return json.dumps(messages, ensure_ascii=False, sort_keys=True)


def parse_messages(row: Row, text: str) -> list[Message]:
    try:
        messages = _literal(text)
        stored_messages(messages).encode()  # An escape may spell half of a character.
        if all(isinstance(message["role"], str) and isinstance(message["content"], str) for message in messages):
            return list(messages)
    except ValueError, TypeError, KeyError, SyntaxError, OverflowError, RecursionError, MemoryError:
        pass
    raise row.error('`messages` should be a list such as [{"role": "user", "content": "Hello"}].')


def _literal(text: str) -> Any:
    """JSON, or Python's spelling, which pandas saves. NumPy leaves out the commas between objects."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(re.sub(_STRING_OR_GAP, lambda match: match[1] or "}, {", text))
