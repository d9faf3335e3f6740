"""Writing on a topic, with a sentiment or with keywords (Sun et al. 2023)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from logitbook.extract.conversion import listed
from logitbook.extract.data.sources import the_folder
from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Rows
from logitbook.extract.settings import setting
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.demonstrations import Demonstrations
from logitbook.extract.writing.files import as_json, find_sources, in_folder, read
from logitbook.extract.writing.judges import Judging
from logitbook.extract.writing.settings import NONE, FewShot, Fluency, unless_none
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError, unknown
from logitbook.store.records import LABELLED
from logitbook.store.text.units import one_line

_SHIPPED = Path(__file__).with_name("data")
_TEXT = ("text", "target", "review_body", "review", "sentence", "reference")
_JUDGE_SHOTS = 5
_STARS = ["1", "2", "3", "4", "5"]


class _Kind(NamedTuple):
    columns: tuple[str, ...]
    wording: str
    tokens: int
    name: str = ""  # of its classes, for a prompted judge
    hypothesis: str = ""


_KINDS = {
    "keywords": _Kind(cells.KEYWORD_COLUMNS, "Write a sentence using the following keywords: {}.", 64),
    "sentiment": _Kind(
        ("stars", "rating"),
        "Write an Amazon review with {} star about a random thing. The number of stars ranges from one to five. "
        "One star is the most negative, and five stars are the most positive.",
        128,
        "Stars",
        "This is a {}-star review.",
    ),
    "topic": _Kind(("topic",), "Write a sentence about {}.", 64, "Topic", "This text is about {}."),
}
_COLUMNS = (*(column for kind in _KINDS.values() for column in kind.columns), *cells.OUTPUT_COLUMNS)


@dataclass(frozen=True, kw_only=True)
class ContentSettings(FewShot, Fluency):
    tasks: str = setting("topic,sentiment,keywords", "Those to run, of what the data has")
    items: int = setting(50, "Items for each topic and each number of stars")
    text: str | None = setting(None, "The column of example texts (default: text, target, review...)")
    topic_judge: str = setting("facebook/bart-large-mnli", "A classifier, an entailment model or a language model")
    sentiment_judge: str = setting("nlptown/bert-base-multilingual-uncased-sentiment", "The same")
    judge: str | None = setting(None, "One judge for both")


class _Example(NamedTuple):
    item: str
    where: str
    wanted: list[str]  # the keywords, or the one class
    text: str


def sources(data: Any, settings: ContentSettings) -> list[Source]:
    """Topics and reviews that are not given come from the package's own, model-written examples."""
    wanted = listed("task", settings.tasks, _KINDS)
    names = ["common_gen"] * ("keywords" in wanted or data is not None) + ["amazon_reviews"] * (data is not None)
    found = find_sources(data, replace(settings, train=None), names, _COLUMNS)
    if data is None or ((folder := the_folder(data)) and in_folder(data, names) and (folder / "topics.jsonl").exists()):
        present = {_task_of(source.table) for source in found}
        found += [Source(_shipped(task, settings)) for task in ("topic", "sentiment") if task not in present]
    # Labelled texts are no test items, so they may be trained on.
    found = [one if _task_of(one.table) == "keywords" else replace(one, train=one.train or one.table) for one in found]
    found = [source for task in wanted for source in found if _task_of(source.table) == task]
    own = _own_examples(settings, {_task_of(source.table) for source in found})
    return [replace(source, train=own.get(_task_of(source.table), source.train)) for source in found]


def _own_examples(settings: ContentSettings, present: set[str]) -> dict[str, Table]:
    """Each file of `train` serves the task that its columns show."""
    found: dict[str, Table] = {}
    for table in read(settings.train, settings, _COLUMNS) if settings.train else ():
        if (task := _task_of(table)) not in present:
            raise InputError(f"{table.source} has examples for the task {task}, which this run does not have.")
        if found.setdefault(task, table) is not table:
            raise InputError(f"{table.source} is a second file of examples for the task {task}. Join them.")
        if not any(example.text for example in _examples(table, settings)):
            raise InputError(f"{table.source} has no example texts. Name their column with --set text=COLUMN.")
    return found


def tasks(source: Source, settings: ContentSettings, notes: Notes) -> Iterator[Task]:
    table, task = source.table, _task_of(source.table)
    listed_here = _examples(table, settings)
    examples = [one for one in (_examples(source.train, settings) if source.train else listed_here) if one.text]
    origin = (source.train or table).source
    if not examples and task != "keywords":
        examples = _examples(_shipped(task, settings), settings)
    _note(settings, notes)
    if task == "keywords":
        items = list({example.item: example for example in listed_here}.values())
        pool = Demonstrations(examples, lambda example: [example.item], settings.seed, origin)
    else:
        classes = _classes(task, listed_here)
        items = [
            _Example(f"{name}/{n + 1}", table.source, [name], "") for name in classes for n in range(settings.items)
        ]
        pool = Demonstrations(examples, lambda example: [example.text], settings.seed, origin)
        yield from _test_of_the_judge(table, classes, examples, settings, notes)
    for item in items:
        for shots in settings.shot_counts:
            shown = [(_instruction(task, one), one.text) for one in pool.before([item.item], shots)]
            factors = _factors(task, item) | {"shots": str(shots)}
            yield Task(
                table.name, item.item, item.where, factors, Ask(_instruction(task, item), shown), _KINDS[task].tokens
            )


def imported(table: Table, settings: ContentSettings, notes: Notes, writer: str) -> Iterator[Task]:
    task, rows = _task_of(table), Rows(table, settings, notes)
    output, examples, dataset = cells.outputs(rows), _examples(table, settings), table.name
    _note(settings, notes)
    if task != "keywords":
        classes = _classes(task, examples)
        judges = notes.setdefault("judges", {})
        known = (judges.get(task) or judges.setdefault(task, asdict(_judging(task, classes, [], settings))))["classes"]
        for stray in (example for example in examples if example.wanted[0] not in known):
            raise InputError(f"{stray.where}: {unknown('topic in this run called', stray.wanted[0], known)}")
        examples, dataset = _numbered(examples), settings.dataset or notes.get("datasets", {}).get(task, dataset)
    for example, row in zip(examples, table, strict=True):
        yield Task(dataset, example.item, example.where, _factors(task, example), given={writer: output(row)})


def lessons(table: Table, settings: ContentSettings) -> Iterator[Lesson]:
    task = _task_of(table)
    return (Lesson(one.item, Ask(_instruction(task, one)), one.text) for one in _examples(table, settings) if one.text)


def _numbered(examples: list[_Example]) -> list[_Example]:
    """As a model's items are: Health/1, Health/2 and so on. A name that is of this form already is kept."""
    seen: dict[str, dict[str, int]] = defaultdict(dict)

    def name(example: _Example) -> str:
        own = seen[wanted := example.wanted[0]]
        is_named = example.item.startswith(f"{wanted}/")
        return example.item if is_named else f"{wanted}/{own.setdefault(example.item, len(own) + 1)}"

    return [example._replace(item=name(example)) for example in examples]


def _classes(task: str, examples: list[_Example]) -> list[str]:
    return _STARS if task == "sentiment" else list(dict.fromkeys(example.wanted[0] for example in examples))


def _note(settings: ContentSettings, notes: Notes) -> None:
    if settings.items < 1:
        raise InputError("items should be at least 1.")
    notes["metrics"] = ["judge", "coverage", *["fluency"] * (settings.fluency != NONE)]
    notes["fluency"], notes["are_repeats"] = unless_none(settings.fluency), True


def _test_of_the_judge(
    table: Table, classes: list[str], examples: list[_Example], settings: ContentSettings, notes: Notes
) -> Iterator[Task]:
    """The labelled examples, but for those that a prompted judge is shown."""
    task, known = _task_of(table), [example for example in examples if example.wanted[0] in classes]
    pool = Demonstrations(known, lambda example: [example.text], settings.seed + 1, table.source)
    shown = pool.before([], min(_JUDGE_SHOTS, len({example.text for example in known}) // 2))
    if task in notes.setdefault("judges", {}):
        raise InputError(f"{table.source} is a second file for the task {task}. Give each its own run.")
    notes["judges"][task] = asdict(_judging(task, classes, shown, settings))
    for one in known:
        if one.text not in [example.text for example in shown]:
            yield Task(f"{table.name} examples", one.item, one.where, _factors(task, one), given={LABELLED: one.text})


def _judging(task: str, classes: list[str], shown: list[_Example], settings: ContentSettings) -> Judging:
    kind, model = _KINDS[task], settings.judge or getattr(settings, f"{task}_judge")
    return Judging(model, classes, kind.name, kind.hypothesis, [(one.text, one.wanted[0]) for one in shown])


def _shipped(task: str, settings: ContentSettings) -> Table:
    plain = replace(settings, dataset=None, encoding="utf-8", header=None, delimiter=None)
    return read(_SHIPPED / {"topic": "topics.csv", "sentiment": "reviews.csv"}[task], plain, _COLUMNS)[0]


def _task_of(table: Table) -> str:
    for task, kind in _KINDS.items():
        if table.find(*kind.columns):
            return task
    raise InputError(f"{table.source} needs a column keywords, stars or topic. It has: {', '.join(table.columns)}.")


def _examples(table: Table, settings: ContentSettings) -> list[_Example]:
    """A set of keywords is an item, whatever its row and order."""
    task, is_shipped = _task_of(table), Path(table.source).parent == _SHIPPED
    rows = Rows(table, ContentSettings() if is_shipped else settings, {})
    column, text = table.find(*_KINDS[task].columns) or "", rows.column("text", *_TEXT) or ""
    found = []
    for cell in rows:
        wanted = _wanted(task, cell.row, cell.row.cells.get(column, ""))
        item = " ".join(sorted(wanted)) if task == "keywords" else cell.item
        found.append(_Example(item, cell.row.where, wanted, one_line(cell.row.cells.get(text, ""))))
    return found


def _wanted(task: str, row: Row, cell: str) -> list[str]:
    if task == "keywords":
        return cells.keywords(row, cell)
    name = str(cells.whole_number(row, "number of stars", cell)) if task == "sentiment" else cell.strip()
    if not name or (task == "sentiment" and name not in _STARS):
        raise row.error("the stars should be from 1 to 5." if name else "the topic is empty.")
    return [name]


def _instruction(task: str, example: _Example) -> str:
    return _KINDS[task].wording.format(", ".join(example.wanted))


def _factors(task: str, example: _Example) -> dict[str, str]:
    return {"task": task} | (
        {"keywords": as_json(example.wanted)} if task == "keywords" else {"label": example.wanted[0]}
    )


STUDY = WritingStudy(
    name="content-control",
    summary="Whether a model keeps to a topic, a sentiment or keywords, and how fluently",
    settings=ContentSettings,
    sources=sources,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=_COLUMNS,
    decoders="nucleus",
)
