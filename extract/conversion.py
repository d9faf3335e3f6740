"""From what a user typed for a setting, in Python, TOML or a command line, to its value."""

import json
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from numbers import Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from logitbook.store.errors import InputError, require_known

MOST_LEVELS = 200
_DIGITS = r"\d(?:_?\d){0,29}"  # As Python writes them: 1000 or 1_000.
_NUMBER_OR_RANGE = re.compile(rf"\s*([-+]?{_DIGITS})\s*(?:-\s*({_DIGITS})\s*)?")
_EXPECTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a table (in JSON, an object)",
}


def listed(kind: str, text: str, known: Collection[str]) -> list[str]:
    """The distinct names in a setting such as `a,b`."""
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    require_known(kind, names, known)
    return names


def whole_numbers(name: str, text: str, lowest: float = -math.inf, highest: float = math.inf) -> list[int]:
    """From a list such as 2,3 or a range such as 2-10."""
    numbers: set[int] = set()
    for part in text.strip("[]").split(","):
        ends = _NUMBER_OR_RANGE.fullmatch(part)
        if not (ends and lowest <= (first := int(ends[1])) <= (last := int(ends[2] or first)) <= highest):
            bounds = f" from {lowest} to {highest}" * (highest < math.inf)
            raise InputError(f"{name} should be whole numbers{bounds}, such as 2,5 or 2-10, not {text!r}.")
        numbers.update(range(first, last + 1)[: MOST_LEVELS + 1])
        if len(numbers) > MOST_LEVELS:
            raise InputError(f"{name} may have at most {MOST_LEVELS} levels.")
    return sorted(numbers)


def converted(values: Mapping[str, object], kind: type, known: Collection[str]) -> dict[str, Any]:
    """The values as the types of the class's fields."""
    types = get_type_hints(kind)
    require_known("setting", values, known)
    return {name: _convert(name, value, types[name]) for name, value in values.items()}


def _convert(name: str, value: object, wanted: Any) -> Any:
    if get_origin(wanted) in (Union, UnionType):
        options = [option for option in get_args(wanted) if option is not NoneType]
        is_table = isinstance(value, dict) or str(value).startswith("{")  # The choice is between text and a table.
        return None if value is None else _convert(name, value, options[-1] if is_table else options[0])
    if get_origin(wanted) is tuple:
        return tuple(_convert(name, one, str) for one in (value if isinstance(value, list | tuple) else [value]))
    if get_origin(wanted) is Literal:
        require_known(f"{name} called", [value], get_args(wanted))
        return value
    kind = get_origin(wanted) or wanted
    parsed = value
    if kind is str and isinstance(value, date):
        parsed = value.isoformat()
    elif kind is str and isinstance(value, list | tuple | range):
        parsed = ",".join(map(str, value))
    elif kind is str and (type(value) in (int, float) or isinstance(value, PathLike)):
        parsed = str(value)
    elif kind is not str and isinstance(value, str):
        try:
            parsed = json.loads(value.lower() if kind is bool else value)
        except ValueError, RecursionError:
            parsed = value
    if kind is float and isinstance(parsed, Real) and not isinstance(parsed, bool):
        with suppress(OverflowError):
            parsed = float(parsed)
    if type(parsed) is not kind:
        raise InputError(f"The setting {name} should be {_EXPECTED[kind]}, not {value!r}.")
    return parsed
