"""Paraphrase with a given syntax (Sun et al. 2023)."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitbook.extract.conversion import listed
from logitbook.extract.data.table import Table
from logitbook.extract.rows import Cell, Rows
from logitbook.extract.settings import setting
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.demonstrations import Demonstrations
from logitbook.extract.writing.files import find_sources
from logitbook.extract.writing.settings import FewShot, Parsing, unless_none
from logitbook.extract.writing.tasks import GAP, Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError
from logitbook.store.text.syntax import pruned, spelled
from logitbook.store.text.wordnet import check_wordnet

log = logging.getLogger(__name__)

_DATASETS = ("paranmt_small", "qqp_pos")
_SOURCE, _REFERENCE = ("source", "sentence", "text"), ("reference", "target", "paraphrase")
_COLUMNS = (*_SOURCE, *_REFERENCE, *cells.OUTPUT_COLUMNS)
_PARSES = ("reference_parse", "exemplar_parse")
# Each method's wording, and the value that it needs beside the source
_METHODS = {
    "direct": ("Paraphrase {source}", "source"),
    "exemplar": (
        "Paraphrase {source} so that it uses the syntactic structure from {shown_exemplar}; "
        "please only have the paraphrase in the response.",
        "shown_exemplar",
    ),
    "syntax": (
        "Paraphrase {source} so that the sentence has a syntactic structure of {syntax}. {explanation} "
        "Please only have the generated paraphrase, not its parse, in the response.",
        "exemplar_parse",
    ),
}
_EXPLAIN = "Explain in one sentence what a sentence with this constituency parse looks like: {syntax}"
_HEIGHT_SHOWN = 2
_TOKENS = 64


@dataclass(frozen=True, kw_only=True)
class ParaphraseSettings(FewShot, Parsing):
    datasets: str = setting(",".join(_DATASETS), "Of the paper's, with no --data or with its folder")
    methods: str | None = setting(None, f"Among {', '.join(_METHODS)} (default: all that the columns allow)")
    source: str | None = setting(None, "The sentences' column (default: source, sentence or text)")
    reference: str | None = setting(None, "The human paraphrases' column (default: reference, target or paraphrase)")
    exemplar: str | None = setting(None, "The column of sentences with the wanted syntax (default: exemplar)")


@dataclass(frozen=True)
class _Pair:
    cell: Cell
    values: dict[str, str]
    shown_exemplar: str | None  # the true one, or a stand-in

    @property
    def texts(self) -> list[str]:
        return [self.values["source"], self.values["reference"], *filter(None, [self.shown_exemplar])]

    def allows(self, method: str) -> bool:
        return bool(self.shown_exemplar if method == "exemplar" else self.values.get(_METHODS[method][1]))

    def instruction(self, method: str) -> str:
        syntax = spelled(pruned(self.values["exemplar_parse"], _HEIGHT_SHOWN)) if method == "syntax" else ""
        explanation = GAP + _EXPLAIN.format(syntax=syntax) + GAP
        return _METHODS[method][0].format(
            source=self.values["source"], shown_exemplar=self.shown_exemplar, syntax=syntax, explanation=explanation
        )


def sources(data: Any, settings: ParaphraseSettings) -> list[Source]:
    return find_sources(data, settings, listed("data set", settings.datasets, _DATASETS), _COLUMNS)


def tasks(source: Source, settings: ParaphraseSettings, notes: Notes) -> Iterator[Task]:
    rows = Rows(source.table, settings, notes)
    pairs = _pairs(rows, settings)
    _note(settings, notes)
    notes["has_standins"] = notes.get("has_standins") or any(
        p.shown_exemplar != p.values.get("exemplar") for p in pairs
    )
    methods = _methods(pairs, settings, source.table)
    pools = {method: _demonstrations(source, pairs, method, settings) for method in methods}
    for pair in pairs:
        cell, text = pair.cell, pair.values["source"]
        place = rows.place(cell)
        yield Task(*place, cells.factors(rows, cell, pair.values), given={"copy": text})
        for method in filter(pair.allows, methods):
            for shots in settings.shot_counts:
                shown = [
                    (one.instruction(method), one.values["reference"])
                    for one in pools[method].before(pair.texts, shots)
                ]
                factors = cells.factors(rows, cell, pair.values | {"method": method, "shots": str(shots)})
                yield Task(*place, factors, Ask(pair.instruction(method), shown), _TOKENS)


def imported(table: Table, settings: ParaphraseSettings, notes: Notes, writer: str) -> Iterator[Task]:
    rows = Rows(table, settings, notes)
    output = cells.outputs(rows)
    _note(settings, notes)
    for pair in _pairs(rows, settings, "output_parse"):
        cell, factors = pair.cell, cells.factors(rows, pair.cell, pair.values)
        yield Task(*rows.place(cell), factors, given={writer: output(cell.row)})


def lessons(table: Table, settings: ParaphraseSettings) -> Iterator[Lesson]:
    pairs = _pairs(Rows(table, settings, {}), settings)
    methods = [method for method in _methods(pairs, settings, table) if method != "syntax"]
    for pair in pairs:
        for method in filter(pair.allows, methods):
            yield Lesson(pair.cell.item, Ask(pair.instruction(method)), pair.values["reference"])


def _demonstrations(
    source: Source, pairs: list[_Pair], method: str, settings: ParaphraseSettings
) -> Demonstrations[_Pair]:
    """From the training file. The paper's have no exemplars, so for those methods they are other test items."""
    apart = _pairs(Rows(source.train, settings, {}), settings) if source.train else []
    pool = [pair for pair in apart if pair.allows(method)]
    if source.train and not pool and max(settings.shot_counts):
        lack = f"{source.train.source} has no {_METHODS[method][1].removeprefix('shown_')} for the method {method}"
        if settings.train:
            raise InputError(f"{lack}. Add that column, or choose with --set methods=direct.")
        log.warning("%s, so other test items demonstrate it.", lack)
    usable = pool or [pair for pair in pairs if pair.allows(method)]
    return Demonstrations(
        usable, lambda pair: pair.texts, settings.seed, (source.train if pool and source.train else source.table).source
    )


def _note(settings: ParaphraseSettings, notes: Notes) -> None:
    if "metrics" not in notes:
        check_wordnet()
    notes["metrics"] = ["bleu", "meteor", "rouge", "copy", "ted"]
    notes["parser"] = unless_none(settings.parser)


def _methods(pairs: list[_Pair], settings: ParaphraseSettings, table: Table) -> list[str]:
    possible = [method for method in _METHODS if any(pair.allows(method) for pair in pairs)]
    methods = possible if settings.methods is None else listed("method", settings.methods, _METHODS)
    for method in methods:
        column = _METHODS[method][1].removeprefix("shown_")
        if method not in possible:
            raise InputError(f"{table.source} needs a column {column!r} for the method {method}.")
        if lacking := sum(not pair.allows(method) for pair in pairs):
            log.warning("%s: %d rows have no %s, and skip the method %s.", table.source, lacking, column, method)
    return methods


def _pairs(rows: Rows, settings: ParaphraseSettings, *more_parses: str) -> list[_Pair]:
    source, reference = cells.filled(rows, "source", *_SOURCE), cells.filled(rows, "reference", *_REFERENCE)
    exemplar, standin = rows.column("exemplar", "exemplar"), rows.table.find("standin_exemplar")
    parses = {name: rows.claim(rows.table.find(name)) for name in (*_PARSES, *more_parses)}
    pairs = []
    for cell in rows:
        row, values = cell.row, {"source": source(cell.row), "reference": reference(cell.row)}
        values |= {name: cells.checked_parse(row, name, row.cells[c]) for name, c in parses.items() if c in row.cells}
        values |= {"exemplar": row.cells[exemplar]} if exemplar in row.cells else {}
        pairs.append(_Pair(cell, values, values.get("exemplar") or row.cells.get(standin or "")))
    return pairs


STUDY = WritingStudy(
    name="paraphrase",
    summary="Paraphrases with a given syntax: BLEU, METEOR, ROUGE, tree distances and copying",
    settings=ParaphraseSettings,
    sources=sources,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=_COLUMNS,
)
