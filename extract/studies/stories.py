"""Going on with a story, under several decoders and beside the human text (Sun et al. 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitbook.extract.conversion import listed
from logitbook.extract.data.table import Table
from logitbook.extract.rows import Cell, Rows
from logitbook.extract.settings import setting
from logitbook.extract.templates import Template
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import find_sources
from logitbook.extract.writing.settings import NONE, Coherence, unless_none
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError

_DATASETS = ("roc_stories", "writing_prompts")
_PREFIX, _WHOLE = ("prefix", "prompt"), ("story", "text")
_COLUMNS = (*_PREFIX, *_WHOLE, "continuation", *cells.OUTPUT_COLUMNS)
_SHORT = "Please continue writing this story within 4 very short sentences: {prefix}"
_LONG = "Please continue writing this story within 256 words: {prefix}"
_TOKENS_WHEN_SHORT, _LENGTH_WHEN_LONG = 64, 256


@dataclass(frozen=True, kw_only=True)
class StorySettings(Coherence):
    datasets: str = setting(",".join(_DATASETS), "Of the paper's, with no --data or with its folder")
    prefix: str | None = setting(None, "The column of beginnings (default: prefix or prompt)")
    continuation: str | None = setting(None, "The column of human continuations, if any (default: continuation)")
    story: str | None = setting(None, "Or a column of whole stories, to cut (default: story or text)")
    prefix_words: int = setting(32, "Words that are given of a whole story")
    instruction: str | None = setting(None, "For chat and encoder-decoder models, with {prefix} (default: the paper's)")


@dataclass(frozen=True)
class _Story:
    cell: Cell
    ask: Ask
    human: str
    length: int


def sources(data: Any, settings: StorySettings) -> list[Source]:
    return find_sources(data, settings, listed("data set", settings.datasets, _DATASETS), _COLUMNS)


def tasks(source: Source, settings: StorySettings, notes: Notes) -> Iterator[Task]:
    rows = Rows(source.table, settings, notes)
    for story in _stories(rows, settings, notes):
        yield _task(rows, story, {"human": story.human} if story.human else {})


def imported(table: Table, settings: StorySettings, notes: Notes, writer: str) -> Iterator[Task]:
    rows = Rows(table, settings, notes)
    output = cells.outputs(rows)
    return (_task(rows, story, {writer: output(story.cell.row)}) for story in _stories(rows, settings, notes))


def lessons(table: Table, settings: StorySettings) -> Iterator[Lesson]:
    stories = _stories(Rows(table, settings, {}), settings, {})
    return (Lesson(story.cell.item, story.ask, story.human) for story in stories if story.human)


def _task(rows: Rows, story: _Story, given: dict[str, str]) -> Task:
    cell, factors = story.cell, cells.factors(rows, story.cell, {"prefix": story.ask.bare or ""})
    return Task(*rows.place(cell), factors, story.ask, story.length, given)


def _stories(rows: Rows, settings: StorySettings, notes: Notes) -> Iterator[_Story]:
    notes["metrics"] = ["repetition", *["coherence"] * (settings.encoder != NONE)]
    notes["drops_echo"] = True  # A chat model tends to tell the story from its start.
    notes["encoder"] = unless_none(settings.encoder)
    if settings.prefix_words < 1:
        raise InputError("prefix_words should be at least 1.")
    human = rows.column("continuation", "continuation")
    whole = rows.table.find(*_WHOLE)
    is_output = whole and settings.output and whole == rows.table.find(settings.output)
    is_whole = settings.story or (whole and not (is_output or human or settings.prefix or rows.table.find("prefix")))
    text = cells.filled(rows, "story", *_WHOLE) if is_whole else cells.filled(rows, "prefix", *_PREFIX)
    wording = Template.parse(settings.instruction or (_LONG if is_whole else _SHORT), ["prefix"], "instruction")
    for cell in rows:
        prefix, rest = text(cell.row).strip(), cell.row.cells.get(human or "", "")
        if is_whole:
            words, cut = prefix.split(), settings.prefix_words
            if len(words) <= cut:
                raise cell.row.error(f"the story has only {len(words)} words. Give fewer with --set prefix_words=N.")
            prefix, rest = " ".join(words[:cut]), " ".join(words[cut : cut + _LENGTH_WHEN_LONG])
        ask = Ask(wording.of({"prefix": prefix}), bare=prefix, base_stop=())
        yield _Story(cell, ask, rest.strip(), _LENGTH_WHEN_LONG if is_whole else _TOKENS_WHEN_SHORT)


STUDY = WritingStudy(
    name="stories",
    summary="Repetition, diversity and coherence of story continuations, across decoders",
    settings=StorySettings,
    sources=sources,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=_COLUMNS,
    decoders="nucleus,typical,eta,contrastive,look-back",
)
