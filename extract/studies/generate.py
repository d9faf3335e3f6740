"""Generate from each row's prompt, and measure the outputs by the metrics that the user picks."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Cell, Rows
from logitbook.extract.settings import listed, setting
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import as_json, find_sources
from logitbook.extract.writing.judges import Judging
from logitbook.extract.writing.settings import NONE, Coherence, Fluency, OwnWording, Parsing
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError, unknown
from logitbook.store.text.units import COUNTERS

_REFERENCE = ("reference", "references", "target", "answer")
_COLUMNS = ("prompt", "text", "messages", *_REFERENCE, *cells.OUTPUT_COLUMNS)
# The column that each metric needs, if any
_METRICS = {
    **dict.fromkeys(["exact_match", "bleu", "meteor", "rouge"], "reference"),
    **dict.fromkeys(["repetition", "fluency", "coherence", "ted"]),
    **{"copy": "source", "coverage": "keywords", "count": "count", "judge": "label"},
}
_OPTIONAL = {
    "count": ("prefix", "last_word", "units"),
    "coherence": ("prefix",),
    "ted": ("reference", "exemplar", "reference_parse", "exemplar_parse"),
}


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(OwnWording, Fluency, Coherence, Parsing):
    prompt: str | None = setting(None, "Column or template for the prompt (default: prompt or text)")
    metrics: str | None = setting(None, f"Among {', '.join(_METRICS)} (default with a reference: exact_match)")
    reference: str | None = setting(None, "The right answer's column (default: reference, target or answer)")
    pattern: str | None = setting(None, "A regular expression. Its first group, or its match, is the answer")
    judge: str | None = setting(None, "For the metric judge: a classifier, an entailment model or a language model")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            pc.match_substring_regex(pa.array([""]), self.pattern or "")
        except pa.ArrowInvalid as error:
            raise InputError(f"The pattern {self.pattern!r} cannot be used. {error}") from None


def sources(data: Any, settings: GenerateSettings) -> list[Source]:
    if data is None:
        raise InputError("generate needs data. Give a file or folder with --data.")
    return find_sources(data, settings, [], _COLUMNS)


def tasks(source: Source, settings: GenerateSettings, notes: Notes) -> Iterator[Task]:
    rows = Rows(source.table, settings, notes, chat=settings.chat is None)
    ask, describe = _asking(rows, settings), _describing(rows, settings, notes)
    for cell in rows:
        yield Task(rows.dataset(cell), cell.item, cell.row.where, describe(cell), ask(cell.row))


def imported(table: Table, settings: GenerateSettings, notes: Notes, writer: str) -> Iterator[Task]:
    """Nothing is crossed: an output has the levels that its row names."""
    rows = Rows(table, replace(settings, templates={}, factors={}, system=None), notes)
    notes["crossed"] = [
        name for name in [*settings.factors, *["template"] * bool(settings.templates)] if table.find(name)
    ]
    output, prompt = cells.outputs(rows), table.find("prompt")
    describe = _describing(rows, settings, notes, output_parse=rows.claim(table.find("output_parse")))
    rows.claim(prompt)
    for cell in rows:
        ask = Ask("", bare=cell.row.cells.get(prompt or "", ""))
        yield Task(rows.dataset(cell), cell.item, cell.row.where, describe(cell), ask, given={writer: output(cell.row)})


def lessons(table: Table, settings: GenerateSettings) -> Iterator[Lesson]:
    rows = Rows(table, settings, {}, chat=settings.chat is None)
    ask, answer = _asking(rows, settings), cells.filled(rows, "reference", *_REFERENCE)
    for cell in rows:
        for text in cells.references(answer(cell.row)) or [answer(cell.row)]:
            yield Lesson(cell.item, ask(cell.row), text)


def _asking(rows: Rows, settings: GenerateSettings) -> Callable[[Row], Ask]:
    if settings.templates and settings.prompt is None:
        template = rows.template("{template}")
    elif rows.table.find("messages") and not (settings.prompt or rows.table.find("prompt")):
        template = rows.template("")
    else:
        template = rows.text("prompt", "prompt", "text")

    def ask(row: Row) -> Ask:
        prompt, opening = template.fill(row), rows.opening(row)
        if not prompt.strip() and all(message["role"] == "system" for message in opening):
            raise row.error("the prompt is empty.")
        return Ask(prompt, bare=prompt, opening=opening, base_stop=())

    return ask


def _describing(
    rows: Rows, settings: GenerateSettings, notes: Notes, output_parse: str | None = None
) -> Callable[[Cell], dict[str, str]]:
    """Notes the metrics, and gives each cell's factors with the columns that they need under their usual names."""
    table, reference = rows.table, rows.column("reference", *_REFERENCE)
    usual = ["exact_match"] * bool(reference)
    metrics = usual if settings.metrics is None else listed("metric", settings.metrics, _METRICS)
    spellings = {"keywords": cells.KEYWORD_COLUMNS, "count": ("count", "n")}
    columns = {
        name: column for name, column in {"reference": reference, "output_parse": output_parse}.items() if column
    }
    for metric in metrics:
        for name in filter(None, [_METRICS[metric], *_OPTIONAL.get(metric, ())]):
            if column := columns.get(name) or rows.claim(table.find(*spellings.get(name, [name]))):
                columns[name] = column
            elif name == _METRICS[metric]:
                raise InputError(f"{table.source} needs a column {name!r} for the metric {metric}.")
    _note(metrics, columns, table, settings, notes)

    def describe(cell: Cell) -> dict[str, str]:
        values = {name: text for name, column in columns.items() if (text := cell.row.cells.get(column, "")).strip()}
        for name in {_METRICS[metric] for metric in metrics} - {None, *values}:
            raise cell.row.error(f"the {name} is empty.")
        return rows.factors(cell, _checked(cell.row, values), cells.RESERVED)

    return describe


def _checked(row: Row, values: dict[str, str]) -> dict[str, str]:
    if "keywords" in values:
        values["keywords"] = cells.stored_keywords(row, values["keywords"])
    if "count" in values:
        values |= {"count": str(cells.whole_number(row, "count", values["count"]))}
        if values.setdefault("units", "words") not in COUNTERS:
            raise row.error(unknown("unit", values["units"], COUNTERS))
        COUNTERS[values["units"]]("word")  # Is what it needs installed?
    if several := cells.references(values.get("reference", "")):
        values["references"] = as_json(several)
        del values["reference"]
    if "label" in values:
        values["label"] = values["label"].strip()
    return {name: cells.checked_parse(row, name, v) if name.endswith("_parse") else v for name, v in values.items()}


def _note(metrics: list[str], columns: dict[str, str], table: Table, settings: GenerateSettings, notes: Notes) -> None:
    notes["metrics"] = list(dict.fromkeys([*notes.get("metrics", []), *metrics]))
    notes["pattern"] = settings.pattern
    for metric, name in {"fluency": "fluency", "coherence": "encoder", "ted": "parser"}.items():
        if metric in metrics and getattr(settings, name) != NONE:
            notes[name] = getattr(settings, name)
        elif metric in metrics and metric != "ted":
            raise InputError(f"The metric {metric} needs a model, as in --set {name}=MODEL.")
    if "ted" in metrics and settings.parser == NONE and "output_parse" not in columns:
        raise InputError("The metric ted needs --set parser=bllip, or imported outputs with a column output_parse.")
    if "judge" in metrics:
        if settings.judge is None:
            raise InputError("The metric judge needs a model, as in --set judge=facebook/bart-large-mnli.")
        known = notes.get("judges", {}).get("", {}).get("classes", [])
        classes = {*known, *(label.strip() for label in table.cells[columns["label"]].drop_null().to_pylist())}
        notes["judges"] = {"": asdict(Judging(settings.judge, sorted(classes)))}


STUDY = WritingStudy(
    name="generate",
    summary="Texts from your own prompts, across templates and decoders, with the metrics that you pick",
    settings=GenerateSettings,
    sources=sources,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=_COLUMNS,
)
