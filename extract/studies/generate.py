"""Generate from each row's prompt, and measure the outputs by the metrics that the user picks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Rows
from logitbook.extract.settings import setting
from logitbook.extract.studies.generate_metrics import REFERENCE, MetricSettings, describing
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import find_sources
from logitbook.extract.writing.settings import OwnWording
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError

_COLUMNS = ("prompt", "text", "messages", *REFERENCE, *cells.OUTPUT_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(MetricSettings, OwnWording):
    prompt: str | None = setting(None, "Column or template for the prompt (default: prompt or text)")


def sources(data: Any, settings: GenerateSettings) -> list[Source]:
    if data is None:
        raise InputError("generate needs data. Give a file or folder with --data.")
    return find_sources(data, settings, [], _COLUMNS)


def tasks(source: Source, settings: GenerateSettings, notes: Notes) -> Iterator[Task]:
    rows = Rows(source.table, settings, notes, chat=settings.chat is None)
    ask, describe = _asking(rows, settings), describing(rows, settings, notes)
    for cell in rows:
        yield Task(*rows.place(cell), describe(cell), ask(cell.row))


def imported(table: Table, settings: GenerateSettings, notes: Notes, writer: str) -> Iterator[Task]:
    """Nothing is crossed: an output has the levels that its row names."""
    rows = Rows(table, replace(settings, templates={}, factors={}, system=None), notes)
    notes["crossed"] = [
        name for name in [*settings.factors, *["template"] * bool(settings.templates)] if table.find(name)
    ]
    output, prompt = cells.outputs(rows), table.find("prompt")
    describe = describing(rows, settings, notes, output_parse=rows.claim(table.find("output_parse")))
    rows.claim(prompt)
    for cell in rows:
        ask = Ask("", bare=cell.row.cells.get(prompt or "", ""))
        yield Task(*rows.place(cell), describe(cell), ask, given={writer: output(cell.row)})


def lessons(table: Table, settings: GenerateSettings) -> Iterator[Lesson]:
    rows = Rows(table, settings, {}, chat=settings.chat is None)
    ask, answer = _asking(rows, settings), cells.filled(rows, "reference", *REFERENCE)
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
