"""Generate from each row's prompt, and measure the outputs by the metrics that the user picks."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from logitbook.extract.data.literals import parse_literal
from logitbook.extract.data.table import Row, Table
from logitbook.extract.data.values import is_chat
from logitbook.extract.rows import Rows
from logitbook.extract.settings import require_inserted, setting
from logitbook.extract.studies.generate_metrics import OF_REFERENCES, REFERENCE, MetricSettings, describing
from logitbook.extract.templates import Template, slots
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import find_sources
from logitbook.extract.writing.settings import OwnWording
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

_COLUMNS = ("prompt", "text", "messages", *REFERENCE, *cells.OUTPUT_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(MetricSettings, OwnWording):
    prompt: str | None = setting(None, "Column or template for the prompt (default: prompt or text)")


def sources(data: Any, settings: GenerateSettings) -> list[Source]:
    if data is None:
        raise InputError("generate needs data. Give a file or folder with --data.")
    return find_sources(data, settings, [], _COLUMNS)


def tasks(source: Source, settings: GenerateSettings, notes: Notes) -> Iterator[Task]:
    require_inserted(settings)
    table, settings = _with_chats_as_messages(source.table, settings)
    rows = Rows(_with_references(table, settings), settings, notes, chat=settings.chat is None)
    ask, describe = _asking(rows, settings), describing(rows, settings, notes)
    for cell in rows:
        yield Task(*rows.place(cell), describe(cell), ask(cell.row))


def imported(table: Table, settings: GenerateSettings, notes: Notes, writer: str) -> Iterator[Task]:
    """Nothing is crossed: an output has the levels that its row names."""
    table, settings = _with_chats_as_messages(table, settings)
    rows = Rows(_with_references(table, settings), replace(settings, templates={}, factors={}, system=None), notes)
    notes["crossed"] = [
        name for name in [*settings.factors, *["template"] * bool(settings.templates)] if table.find(name)
    ]
    output, prompt = cells.outputs(rows), _imported_prompt(rows, settings)
    describe = describing(rows, settings, notes, output_parse=rows.claim(table.find("output_parse")))
    for cell in rows:
        ask, factors = Ask("", bare=prompt.fill(cell.row), opening=rows.opening(cell.row)), describe(cell)
        if "coherence" in notes["metrics"] and "prefix" not in factors and _is_empty(ask):
            raise cell.row.error("coherence needs a prefix or a prompt. Name its column with --set prompt=COLUMN.")
        yield Task(*rows.place(cell), factors, ask, given={writer: output(cell.row)})


def lessons(table: Table, settings: GenerateSettings) -> Iterator[Lesson]:
    table, settings = _with_chats_as_messages(table, settings)
    rows = Rows(_with_references(table, replace(settings, metrics=None)), settings, {}, chat=settings.chat is None)
    ask, answer = _asking(rows, settings), cells.filled(rows, "reference", *REFERENCE)
    for cell in rows:
        for text in cells.references(answer(cell.row)) or [answer(cell.row)]:
            yield Lesson(cell.item, ask(cell.row), text)


def _with_references(table: Table, settings: GenerateSettings) -> Table:
    """Where no metric reads them, they are kept as they are."""
    column = table.find(settings.reference) if settings.reference is not None else table.find(*REFERENCE)
    is_read = settings.metrics is None or any(metric in settings.metrics for metric in OF_REFERENCES)
    return cells.with_listed_references(table, column) if column and is_read else table


def _with_chats_as_messages(table: Table, settings: GenerateSettings) -> tuple[Table, GenerateSettings]:
    """A prompt may be a list of turns, as TRL writes it."""
    column = table.find(settings.prompt or "prompt") or ""
    holds_chats = column in table.odd and is_chat(parse_literal(table.odd[column].spelling))
    if not holds_chats or settings.templates or table.find("messages") not in (None, column):
        return table, settings
    return replace(table, cells=table.cells.rename_columns({column: "messages"})), replace(settings, prompt=None)


def _imported_prompt(rows: Rows, settings: GenerateSettings) -> Template:
    """The setting may come from a run or a study file, whose columns a file of outputs need not have."""
    table = rows.table
    if settings.prompt and all(cells.named_columns(table, settings.prompt)):
        return rows.text("prompt")
    if column := table.find("prompt") or (not table.find("messages") and table.find("text")):
        if column not in cells.output_columns(table, settings):
            table.require_text(column)
            rows.claim(column)
            return Template.of_column(column)
    elif settings.prompt:
        log.warning(
            "%s cannot fill the prompt %r, so its items go by their names alone.", table.source, settings.prompt
        )
    return rows.template("")


def _is_empty(ask: Ask) -> bool:
    return not (ask.bare or "").strip() and all(message["role"] == "system" for message in ask.opening)


def _asking(rows: Rows, settings: GenerateSettings) -> Callable[[Row], Ask]:
    used = {normal(name) for text in (settings.prompt, settings.system) for name in slots(text or "")}
    if settings.templates and settings.prompt and "template" not in used:
        raise InputError("The templates would have no effect. Leave out the setting prompt, or put {template} in it.")
    if settings.templates and settings.prompt is None:
        template = rows.template("{template}")
        has_other_turns = settings.system or rows.table.find("messages", "system")
        unused = not has_other_turns and rows.columns_in(template).isdisjoint(rows.table.columns)
        if unused and (column := rows.table.find("prompt", "text")):
            raise InputError(f"{rows.table.source}: no template shows the model a row. Put {{{column}}} into them.")
    elif rows.table.find("messages") and not (settings.prompt or rows.table.find("prompt")):
        template = rows.template("")
    else:
        template = rows.text("prompt", "prompt", "text")

    has_prefills = False

    def ask(row: Row) -> Ask:
        nonlocal has_prefills
        prompt = template.fill(row)
        if _is_empty(
            asked := Ask(prompt, bare=prompt, opening=rows.opening(row, prompt), base_stop=(), fills_system=True)
        ):
            raise row.error("the prompt is empty.")
        if not (prompt or has_prefills) and asked.opening[-1]["role"] == "assistant":
            has_prefills = True
            log.warning(
                "%s: the chat ends with the assistant's turn, and the model goes on from it. "
                "For a new answer, take that turn out.",
                row.where,
            )
        return asked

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
