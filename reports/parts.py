"""The parts that every page is made of. Each has a macro of its name in templates/parts.html."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import polars as pl

from logitbook.reports.examples import Example

MOST_FINDINGS = 12  # in one list, so that a page stays small at any store size


@dataclass(frozen=True)
class Result:
    """A table of results, with the Python that gives it."""

    frame: pl.DataFrame
    code: str


class Finding(NamedTuple):
    lead: str
    text: str
    details: Sequence[str] = ()


class Link(NamedTuple):
    text: str
    page: str


@dataclass(frozen=True)
class Findings:
    title: str
    findings: Sequence[Finding]
    links: Sequence[Link] = ()
    n_left_out: int = 0

    def abridged(self, wanted: int = MOST_FINDINGS) -> Self:
        """The first finding of each lead, such as a model. Then the second of each, and so on, while all those fit."""
        places = defaultdict(list)
        for place, finding in enumerate(self.findings):
            places[finding.lead].append(place)
        kept: list[int] = []
        for turn in zip_longest(*places.values()):
            more = [place for place in turn if place is not None]
            if kept and len(kept) + len(more) > wanted:
                break
            kept += more
        findings = [self.findings[place] for place in sorted(kept)[:MOST_FINDINGS]]
        return replace(self, findings=findings, n_left_out=self.n_left_out + len(self.findings) - len(findings))


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    chart: Any  # Altair's
    result: Result


@dataclass(frozen=True)
class Table:
    title: str
    result: Result
    caption: str = ""
    folded: bool = False
    links: dict[str, str] = field(default_factory=dict)  # the page for a cell of the first column


@dataclass(frozen=True)
class Examples:
    title: str
    caption: str
    examples: Sequence[Example]
    folded: bool = False


@dataclass(frozen=True)
class Note:
    title: str
    paragraphs: Sequence[str]
    is_warning: bool = False


Part = Findings | Figure | Table | Examples | Note


@dataclass(frozen=True)
class Page:
    file: str
    title: str
    subtitle: str
    parts: Sequence[Part]
    links: Sequence[Link] = ()
