"""Classification tasks: labelled examples, split into demonstrations and test items."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from logitbook.extract.data.sources import read_tables
from logitbook.extract.data.table import Table
from logitbook.extract.icl.datasets import datasets, split_column
from logitbook.extract.icl.files import Source, chosen, find_sources
from logitbook.extract.icl.formats import GENERAL, MINIMAL, Ending, Format, own_format
from logitbook.extract.icl.labels import class_words, plain_label
from logitbook.extract.icl.paper_tasks import PAPER_TASKS, PaperTask
from logitbook.extract.icl.settings import InContextSettings
from logitbook.extract.icl.splits import TRAIN, split_named, splits_to_test
from logitbook.extract.messages import require_fixed_system
from logitbook.extract.rows import ID_COLUMNS, item_name
from logitbook.extract.settings import read_options
from logitbook.store.errors import InputError
from logitbook.store.keys import digest
from logitbook.store.text.units import one_line

log = logging.getLogger(__name__)

_LABELS = ("label", "class", "category", "sentiment", "target")
_TEXTS = [
    *(("text1", "text2"), ("text_1", "text_2"), ("text_a", "text_b"), ("premise", "hypothesis")),
    *(("sentence1", "sentence2"), ("sentence_1", "sentence_2"), ("sentence_a", "sentence_b")),
    *(("text",), ("sentence",), ("review",), ("input",)),
]


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    item: str
    texts: tuple[str, ...]
    gist: str  # the same for duplicates, whatever their case and spacing
    label: int
    factors: dict[str, str]
    where: str


@dataclass(frozen=True)
class Task:
    name: str
    classes: tuple[str, ...]
    train: list[Example]
    test: list[Example]
    natural: dict[str, Format]  # by name
    paper: PaperTask | None
    tables: list[Table]

    @property
    def n_texts(self) -> int:
        return len(self.test[0].texts)

    def minimal(self, number: int) -> Format:
        """Pan et al.'s, with no label words."""
        ending: Ending = "as is" if not self.paper else "spaced period" if self.n_texts == 1 else self.paper.pair_ending
        return Format(MINIMAL[self.n_texts][number % 3], ending=ending)


def read_tasks(data: Any, settings: InContextSettings) -> list[Task]:
    sources = find_sources(data, settings)
    found = [one for source in sources for one in datasets(source.name, *_tables(source, settings), settings)]
    tables = dict(found)
    return [_read_task(name, tables[name], settings) for name in chosen([name for name, _ in found], settings)]


def _tables(source: Source, settings: InContextSettings) -> tuple[Table, Table | None]:
    """(Test, train)"""
    named = [*(settings.text or "").split(","), *_LABELS, *(name for names in _TEXTS for name in names)]
    options = read_options(settings, filter(None, named))
    [test, *_] = read_tables(source.test, options)
    train = None if source.train is None else read_tables(source.train, options)[0]
    for file in source.stand_ins:
        if train and _has_labels(train, settings) and not _has_labels(test, settings):
            [test] = read_tables(file, options)
    return test, train


def _has_labels(table: Table, settings: InContextSettings) -> bool:
    """The hub writes -1 for a label that is withheld."""
    column = table.find(*([settings.label] if settings.label else _LABELS))
    return column is not None and not set(table.cells[column].unique().to_pylist()) <= {None, "-1"}


def _read_task(name: str, tables: list[Table], settings: InContextSettings) -> Task:
    paper = PAPER_TASKS.get(name)
    if paper and not all(_is_the_papers(table, paper, settings) for table in tables):
        paper = None

    label_columns = [_label_column(table, paper, settings) for table in tables]
    if paper and settings.label_words is None:
        words = {str(number): name for number, name in enumerate(paper.classes)}
    else:
        labels = (
            table.cells[column].drop_null().unique().to_pylist()
            for table, column in zip(tables, label_columns, strict=True)
        )
        present = {label for own in labels for label in own if label.strip() and not (paper and label == "-1")}
        words = class_words(present, settings.label_words, " with ".join(table.source for table in tables))
    numbers = {label: number for number, label in enumerate(words)}
    test, *others = (_examples(*pair, numbers, paper, settings) for pair in zip(tables, label_columns, strict=True))
    train, test = (others[0], test) if others else _as_marked(test, tables[0]) or _halved(test, settings)
    if not (train and test) or len(train[0].texts) != len(test[0].texts):
        raise InputError(f"{tables[0].source} needs both demonstrations and test items, with the same number of texts.")

    classes, n_texts = tuple(words.values()), len(test[0].texts)
    formats = paper.natural if paper else [Format(template, classes) for template in GENERAL[n_texts]]
    natural = {str(n): replace(one, words=classes) if settings.label_words else one for n, one in enumerate(formats, 1)}
    own = {name: own_format(name, template, classes, n_texts) for name, template in settings.templates.items()}
    return Task(name, classes, train, test, own or natural, paper, tables)


def _is_the_papers(table: Table, paper: PaperTask, settings: InContextSettings) -> bool:
    """A file may have the name of one of the paper's data sets and other columns or labels."""
    if settings.text or settings.label or not all(map(table.find, [*paper.text_columns, paper.label_column])):
        return False
    labels = table.cells[table.find(paper.label_column)].drop_null().unique().to_pylist()
    return set(map(plain_label, labels)) <= set(map(str, range(-1, len(paper.classes))))


def _label_column(table: Table, paper: PaperTask | None, settings: InContextSettings) -> str:
    if paper:
        return table.require("label", paper.label_column)
    return table.require("label", *([settings.label] if settings.label else _LABELS))


def _text_columns(table: Table, paper: PaperTask | None, settings: InContextSettings) -> list[str]:
    choices = [paper.text_columns] if paper else [settings.text.split(",", 1)] if settings.text else _TEXTS
    for names in choices:
        if len(found := list(filter(None, map(table.find, names)))) == len(names):
            return found
    raise table.missing(repr(settings.text or "text"), "text")


def _examples(
    table: Table, label_column: str, numbers: dict[str, int], paper: PaperTask | None, settings: InContextSettings
) -> list[Example]:
    text_columns = _text_columns(table, paper, settings)
    for column in text_columns:
        table.require_text(column)
    table.require_no_error(label_column)
    if settings.system:
        require_fixed_system(settings.system, table)
    id_column = table.require("id", settings.id) if settings.id else table.find(*ID_COLUMNS)
    kept = [name for name in table.columns if name not in (*text_columns, label_column, id_column)]
    kept = [name for name in kept if not paper or name == split_column(table)]
    examples, unusable = [], []
    for row in table:
        texts = tuple(row.cells.get(column, "").strip() for column in text_columns)
        label = numbers.get(plain_label(row.cells.get(label_column, "")))
        if label is None or not all(texts):
            unusable.append(row.where)
            continue
        item = item_name(row, id_column)
        gist = "\n".join(one_line(text.casefold()) for text in texts)
        examples.append(Example(item, texts, gist, label, {n: row.cells[n] for n in kept if n in row.cells}, row.where))
    if unusable:
        log.warning("Rows with no text or no label are left out: %s, the first at %s.", len(unusable), unusable[0])
    return examples


def _as_marked(examples: list[Example], table: Table) -> tuple[list[Example], list[Example]] | None:
    """(Train, test) by the table's own column. One value throughout divides nothing."""
    column = split_column(table) or ""
    values = [example.factors.get(column, "").strip() for example in examples]
    names = {value: split_named(value) for value in dict.fromkeys(values)}
    splits = defaultdict(list)
    for example, value in zip(examples, values, strict=True):
        splits[names[value]].append(example)
    if tests := splits_to_test(splits):
        if others := splits[None]:
            log.warning("Rows of no known split are left out: %s, the first at %s.", len(others), others[0].where)
        return splits[TRAIN], splits[tests[0]]
    if len({name or value for value, name in names.items()}) > 1:
        raise InputError(
            f"{table.source}: the column {column!r} has {', '.join(map(repr, list(names)[:10]))}, which does not say "
            "which rows are demonstrations and which are test items. Write train and test, or rename the column."
        )
    return None


def _halved(examples: list[Example], settings: InContextSettings) -> tuple[list[Example], list[Example]]:
    """(Train, test) in each class by a hash. Duplicate texts stay together."""
    by_class = defaultdict(list)
    for gist, label in dict(sorted((example.gist, example.label) for example in examples)).items():
        by_class[label].append(gist)
    tested = set()
    for gists in by_class.values():
        count = min(max(round(len(gists) * settings.test_percent / 100), 1), len(gists) - 1)
        tested.update(sorted(gists, key=lambda gist: digest(settings.seed, gist))[:count])
    return [e for e in examples if e.gist not in tested], [e for e in examples if e.gist in tested]
