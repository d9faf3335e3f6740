"""Factors are stored as text in a map, and shown as typed columns."""

import re
from collections.abc import Collection, Iterable

from logitbook.store.quoting import identifier, literal

MISSING = "NA"  # as R writes it
_SPELLINGS = {
    "BOOLEAN": re.compile(r"true|false"),
    "BIGINT": re.compile(r"0|-?[1-9][0-9]{0,17}"),
    "DOUBLE": re.compile(r"-?((0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+][0-9]{1,2})?|[eE]-[0-9]{2})?|\.[0-9]+)"),
}


def type_of(values: Collection[str]) -> str:
    """The SQL type that keeps all these distinct values apart. `007`, `1e3` and `TRUE` stay text."""
    present = set(values) - {MISSING} or values
    for sql_type, spelling in _SPELLINGS.items():
        if all(spelling.fullmatch(value) for value in present):
            return "VARCHAR" if sql_type == "DOUBLE" and _collide(present) else sql_type
    return "VARCHAR"


def _collide(numbers: Collection[str]) -> bool:
    """1.1 and 1.10 may be the names of two things, but 3 and 3.0 are one number."""
    fractions = [number for number in map(float, numbers) if not number.is_integer()]
    return len(set(fractions)) < len(fractions)


def factor_columns(source: str, types: Iterable[tuple[str, str]], taken: Collection[str]) -> str:
    """SQL that adds one column for each factor of the map `source`, beside the columns in `taken`."""
    # SQL names ignore case, so `RT` in one run and `rt` in another share a column.
    spellings: dict[str, set[str]] = {}
    sql_types: dict[str, set[str]] = {}
    for name, sql_type in types:
        if not name or "\0" in name:  # SQL cannot spell it, and one such view would make the whole store unreadable.
            continue
        spellings.setdefault(name.lower(), set()).add(name)
        sql_types.setdefault(name.lower(), set()).add(sql_type)

    columns = []
    for key, names in sorted(spellings.items()):
        column = min(names)
        while column.lower() in taken or (column.lower() != key and column.lower() in spellings):
            column = f"factor_{column}"
        columns.append(f", {typed_factor(source, sorted(names), *sql_types[key])} AS {identifier(column)}")
    return "".join(columns)


def typed_factor(source: str, spellings: list[str], *sql_types: str) -> str:
    """SQL for one factor. The types come from a store, so only known ones reach the query."""
    values = ", ".join(f"{source}[{literal(name)}]" for name in spellings)
    return f"TRY_CAST(coalesce({values}) AS {_common_type(set(sql_types))})"


def _common_type(sql_types: set[str]) -> str:
    if sql_types == {"BIGINT", "DOUBLE"}:
        return "DOUBLE"
    return next((known for known in _SPELLINGS if sql_types == {known}), "VARCHAR")
