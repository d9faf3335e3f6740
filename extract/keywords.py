"""The arguments of the Python verbs. Each takes its own type, or the text that the command line takes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from numbers import Real
from os import PathLike
from typing import Any

from logitbook.store.errors import InputError


def _number(value: Any) -> float:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) or int(value) == value:
            return int(value)
    return float(value)


def _whole(value: Any) -> int:
    return _of_type(int, _number(value))


def _flag(value: Any) -> bool:
    return {"true": True, "false": False}[value.lower()] if isinstance(value, str) else bool(value)


def _text(value: Any) -> str:
    return str(_of_type(str | Real | PathLike, value))


def _names(value: Any) -> str | list[str]:
    return list(map(_text, value)) if isinstance(value, Iterable) and not isinstance(value, str) else _text(value)


def _shard(value: Any) -> tuple[int, int]:
    index, count = value.split("/") if isinstance(value, str) else value
    return _whole(index), _whole(count)


def _of_type(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value


# What is expected, how it is read, and for which arguments. A name means the same in every verb.
_KINDS: list[tuple[str, Callable[[Any], Any], str]] = [
    ("a whole number", _whole, "limit seed workers concurrency retries reply_tokens"),
    ("a number", _number, "budget timeout margin detect"),
    ("true or false", _flag, "dry_run progress same_ids disagreements trust_remote_code allow_pickle stock_layers"),
    ("one text", _text, "name run query formula between item table encoding base_url judge_base_url"),
    ("a name or a list of names", _names, "by cluster metric value of runs models views figures"),
    ("a list", lambda value: _of_type(Iterable, value), "levels parameters"),
    ("a name or a path", lambda value: _of_type(str | PathLike, value), "study store out"),
    ("a dict", lambda value: _of_type(Mapping, value), "where tables info"),
    ('I/N, such as "1/4"', _shard, "shard"),
]
_READINGS = {name: (expected, read) for expected, read, names in _KINDS for name in names.split()}


def understood(name: str, value: Any) -> Any:
    if name not in _READINGS or (value is None and name not in ("store", "out")):
        return value
    expected, read = _READINGS[name]
    try:
        return read(value)
    except TypeError, ValueError, KeyError:
        shown = "" if name.endswith("base_url") else f", not {value!r}"  # An address may hold a key.
        raise InputError(f"{name} should be {expected}{shown}.") from None


def checked[**P, R](verb: Callable[P, R]) -> Callable[P, R]:
    positional = verb.__code__.co_varnames[: verb.__code__.co_argcount]

    @wraps(verb)
    def call(*arguments: Any, **keywords: Any) -> R:
        first = map(understood, positional, arguments)
        named = {name: understood(name, value) for name, value in keywords.items()}
        return verb(*first, *arguments[len(positional) :], **named)

    return call
