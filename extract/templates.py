"""Texts with {column} slots. A slot is only ever a name, so a colleague's template cannot run code."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from logitbook.extract.data.limits import (
    MOST_COMBINATIONS,
    MOST_FACTORS,
    MOST_TEMPLATE_CHARACTERS,
    MOST_TEXT_CHARACTERS,
    require_within,
)
from logitbook.extract.data.table import Row
from logitbook.extract.data.values import as_text
from logitbook.store.errors import InputError, unknown
from logitbook.store.text.names import normal, spellings

_SLOT = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


def slots(text: str) -> list[str]:
    return [match[1] for match in _SLOT.finditer(text) if match[1] is not None]


@dataclass(frozen=True)
class Template:
    parts: tuple[tuple[str, str | None], ...]  # fixed text, then the column to insert after it

    @classmethod
    def parse(cls, text: str, names: Collection[str], source: str) -> Template:
        require_within(MOST_TEMPLATE_CHARACTERS, len(text), "characters", f"{source}: a template")
        spelling = spellings(names)
        parts: list[tuple[str, str | None]] = []
        done = 0
        for match in _SLOT.finditer(text):
            fixed, done = text[done : match.start()], match.end()
            if match[1] is None:
                parts.append((fixed + match[0][0], None))
            elif normal(match[1]) in spelling:
                parts.append((fixed, spelling[normal(match[1])]))
            else:
                complaint = unknown("column or factor", match[1][:100], names)
                raise InputError(f"{source}, template {text[:200]!r}: {complaint} Write a plain brace twice.")
        return cls((*parts, (text[done:], None)))

    @classmethod
    def of_column(cls, column: str) -> Template:
        return cls((("", column),))

    def fill(self, row: Row) -> str:
        return self.of(row.cells, row.where)

    def of(self, values: Mapping[str, str], where: str = "A template") -> str:
        pieces = [piece for fixed, column in self.parts for piece in (fixed, values.get(column or "", ""))]
        if sum(map(len, pieces)) > MOST_TEXT_CHARACTERS:
            raise InputError(f"{where}: a text may have at most {MOST_TEXT_CHARACTERS:,} characters.")
        return "".join(pieces)

    @property
    def columns(self) -> set[str]:
        return {column for _, column in self.parts if column}

    def length(self, lengths: Mapping[str, float]) -> float:
        """Of the filled text, given those of the columns."""
        return sum(len(fixed) + lengths.get(column or "", 0) for fixed, column in self.parts)


class Crossing:
    """Every combination of the levels of the user's factors. A level may itself be a template."""

    def __init__(self, factors: Mapping[str, Any], names: Collection[str], source: str) -> None:
        self._levels: dict[str, list[tuple[str, Template]]] = {}
        known = list(names)
        require_within(MOST_FACTORS, len(factors), "factors", "The study")
        for factor, levels in factors.items():
            if not factor.strip() or "\0" in factor:
                raise InputError(f"A factor cannot be called {factor!r}.")
            if normal(factor) in map(normal, known):
                raise InputError(f"{source} has a column {factor!r}, so a factor cannot have that name.")
            if not isinstance(levels, list | dict) or not levels:
                raise InputError(f"The factor {factor!r} should be a list of levels, or a table of named levels.")
            named = levels if isinstance(levels, dict) else {as_text(level): level for level in levels}
            self._levels[factor] = [
                (name, Template.parse(as_text(text), known, source)) for name, text in named.items()
            ]
            known.append(factor)
            require_within(MOST_COMBINATIONS, len(self), "combinations or more", "The crossing of the factors")

    def __len__(self) -> int:
        return prod(map(len, self._levels.values()))

    def lengths(self, of_columns: Mapping[str, float]) -> dict[str, float]:
        """The mean length of each column's and each factor's text."""
        lengths = dict(of_columns)
        for factor, levels in self._levels.items():
            lengths[factor] = sum(template.length(lengths) for _, template in levels) / len(levels)
        return lengths

    @property
    def names(self) -> list[str]:
        return list(self._levels)

    def behind(self, names: set[str]) -> set[str]:
        """These columns and factors, and all that the factors' levels insert."""
        for factor, levels in reversed(self._levels.items()):
            if factor in names:
                names = names.union(*(template.columns for _, template in levels))
        return names

    def expand(self, row: Row) -> Iterator[tuple[Row, dict[str, str]]]:
        """Yield the row with each combination's texts among its cells, and the names of those levels."""
        for combination in product(*self._levels.values()):
            crossed = Row(dict(row.cells), row.number, row.where) if combination else row
            levels = {}
            for factor, (level, template) in zip(self._levels, combination, strict=True):
                crossed.cells[factor] = template.fill(crossed)
                levels[factor] = level
            yield crossed, levels
