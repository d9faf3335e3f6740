"""Typed values as the text that a person would have typed for them."""

import json
import math
from collections.abc import Collection, Mapping
from datetime import date, time

_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


class NotText(str):
    """The spelling of a list, an object or binary data. A text that only looks like one is a plain `str`."""

    __slots__ = ()


def as_text(value: object) -> str:
    """Lists and objects become JSON; a missing value becomes the empty text."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float():  # Spreadsheets and frames hold whole numbers as floats.
            return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(float(value))
        case date() | time():
            return str(value)
        case list() | tuple() | dict():
            return NotText(_as_json(value))
        case bytes():  # Some writers of Parquet do not mark their strings as such.
            try:
                return value.decode()
            except UnicodeDecodeError:
                return NotText(value)
    if hasattr(value, "tolist"):
        return as_text(value.tolist())
    return NotText(value) if isinstance(value, Collection) else str(value)


def as_cells(record: Mapping[object, object]) -> dict[str, str]:
    return {str(column).strip(): value if type(value) is str else as_text(value) for column, value in record.items()}


def is_chat(value: object) -> bool:
    turns = value if isinstance(value, list | tuple) else ()
    return bool(turns) and all(isinstance(turn, dict) and "role" in turn for turn in turns)
