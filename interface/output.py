"""Tables on standard output."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

FORMATS = ("table", "csv", "json")
_WIDEST_CELL = 120


def print_records(records: Sequence[Mapping[str, object]], style: str) -> None:
    print_table(list(records[0]) if records else [], [list(record.values()) for record in records], style)


def print_table(columns: list[str], rows: Iterable[Sequence[object]], style: str) -> None:
    if style == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_for_csv(value) for value in row] for row in rows)
    elif style == "json":
        names = _distinct(columns)
        objects = (json.dumps(_for_json(dict(zip(names, row, strict=True))), ensure_ascii=False) for row in rows)
        print("[" + ",\n ".join(objects) + "]")
    else:
        from tabulate import tabulate

        rows = list(rows)
        numeric = [
            all(isinstance(value, int | float | Decimal | None) for value in column)
            for column in zip(*rows, strict=True)
        ]
        cells = [[_for_people(value) for value in row] for row in rows]
        alignment = ["right" if is_numeric else "left" for is_numeric in numeric]
        print(tabulate(cells, columns, disable_numparse=True, colalign=alignment or None, preserve_whitespace=True))


def _distinct(columns: list[str]) -> list[str]:
    """A JSON object cannot hold one name twice."""
    return [name + (f"_{seen}" if (seen := columns[:index].count(name)) else "") for index, name in enumerate(columns)]


def _for_json(value: object) -> object:
    match value:
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {str(key): _for_json(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_for_json(inner) for inner in value]
    return value if isinstance(value, str | int | None) else str(value)


def _for_csv(value: object) -> object:
    return json.dumps(_for_json(value), ensure_ascii=False) if isinstance(value, bool | dict | list | tuple) else value


def _for_people(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3g}"
    # Control characters in the data must not reach the terminal.
    text = "" if value is None else str(_for_csv(value))
    shown = "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text[:_WIDEST_CELL]
    )
    return shown + "..." * (len(text) > _WIDEST_CELL)
