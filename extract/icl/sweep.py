"""Tasks crossed with a study's cells. There may be millions of trials, so each is built only when it is reached."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from inspect import get_annotations
from itertools import product
from random import Random

from logitbook.extract.design import provenance
from logitbook.extract.icl.labels import MOST_CLASSES
from logitbook.extract.icl.paper_tasks import PAPER_TASKS
from logitbook.extract.icl.prompts import CONTENT_FREE, Prompter
from logitbook.extract.icl.settings import InContextSettings
from logitbook.extract.icl.tasks import Example, Task
from logitbook.extract.rows import beside
from logitbook.extract.sampling import lowest_hashes
from logitbook.extract.settings import Rules
from logitbook.extract.trials import Notes, Request, Room, Sweep, Trial
from logitbook.store.errors import InputError
from logitbook.store.factors import type_of
from logitbook.store.keys import digest

# Raise it with any change to the requests that the same data and settings give.
VERSION = 1
MOST_REQUESTS = 500_000_000
CALIBRATION_ITEM = "(content-free)"

_TYPES = {
    **dict.fromkeys(["dataset", "label", "candidate", "given", "filler"], "VARCHAR"),
    **{"correct": "BOOLEAN", "real_k": "BIGINT", "real_share": "DOUBLE"},
}
_RESERVED = {
    *_TYPES,
    *("task_type", "template", "seed", "k", "condition", "alphabet", "share", "method", "scoring"),
    *("chance", "n_datasets"),
}
_OF_READING = ("encoding", "sheet", "header", "delimiter")
_NOT_PART_OF_THE_TRIALS = {"alternatives", "logits", "train", "datasets", *_OF_READING, *get_annotations(Rules)}


@dataclass(frozen=True)
class Lesson:
    """What a query is shown."""

    demonstrations: tuple[Example, ...]
    words: tuple[str, ...]  # for each class
    labels: Callable[[int], Sequence[int]] | None = None  # the classes given to so many of them, if not the true ones


@dataclass(frozen=True)
class Cell:
    factors: dict[str, str]
    prompter: Prompter
    lesson: Callable[[Example], Lesson]
    calibrates: bool = False


@dataclass(frozen=True)
class _Grid:
    """One task's cells by its items. A trial's number is the same under every limit."""

    task: Task
    cells: Sequence[Cell]
    items: list[tuple[int, Example]]
    first_number: int
    width: int

    @property
    def n_requests(self) -> int:
        queries = sum(len(self.items) + len(CONTENT_FREE) * cell.calibrates for cell in self.cells)
        return queries * len(self.task.classes)

    def trials(self, room: Room, by_item: bool, is_wanted: Callable[[], bool] | None) -> Iterator[Trial]:
        cells = list(enumerate(self.cells))
        pairs = ((cell, item) for item, cell in product(self.items, cells)) if by_item else product(cells, self.items)
        calibrated: dict[int, set[int]] = defaultdict(set)
        for (index, cell), (position, query) in pairs:
            if is_wanted and not is_wanted():
                continue
            lesson, number = cell.lesson(query), self.first_number + index * self.width
            real_k = cell.prompter.fitting(lesson.demonstrations, query, lesson.words, room)
            if cell.calibrates and not is_wanted and real_k not in calibrated[index]:
                trial = self._calibration(cell, lesson, real_k, number + len(self.task.test) + real_k)
                yield replace(trial, is_unplanned=bool(calibrated[index]))
                calibrated[index].add(real_k)
            own = {"given": "query", "label": self.task.classes[query.label], **query.factors}
            requests = self._ask(cell, lesson, real_k, cell.prompter.body(query), own)
            is_cut = real_k < len(lesson.demonstrations)
            yield Trial(self.task.name, query.item, requests, query.where, number + position, is_cut)

    def check(self, room: Room) -> None:
        """Before any work is done, refuse labels that run on, and a query that is too long even alone."""
        cells = {cell.prompter: cell for cell in self.cells}.values()
        for cell, (_, query) in product(cells, self.items[:1]):
            cell.prompter.require_ends(cell.lesson(query).words, room)
        long = [query for _, query in self.items if 2 * len("".join(query.texts).encode()) > room.window]
        for query, cell in product(long, cells):
            for request in cell.prompter.requests([], cell.prompter.body(query), cell.lesson(query).words):
                room.check(request, query.item, query.where)

    def _calibration(self, cell: Cell, lesson: Lesson, real_k: int, number: int) -> Trial:
        asked = (
            (cell.prompter.content_free(filler), {"given": "nothing", "filler": filler}) for filler in CONTENT_FREE
        )
        requests = [request for body, own in asked for request in self._ask(cell, lesson, real_k, body, own)]
        return Trial(self.task.name, CALIBRATION_ITEM, requests, self.task.tables[0].source, number)

    def _ask(self, cell: Cell, lesson: Lesson, real_k: int, body: str, own: dict[str, str]) -> list[Request]:
        kept = lesson.demonstrations[:real_k]
        truth = [example.label for example in kept]
        labels = lesson.labels(real_k) if lesson.labels else truth
        shown = [(example, lesson.words[label]) for example, label in zip(kept, labels, strict=True)]
        factors = {**cell.factors, "real_k": str(real_k), **own}
        if kept:
            factors["real_share"] = str(round(sum(map(int.__eq__, labels, truth)) / real_k, 6))
        return [
            Request(asked.context, asked.continuation, asked.messages, factors | _candidate(name, own))
            for asked, name in zip(cell.prompter.requests(shown, body, lesson.words), self.task.classes, strict=True)
        ]


def _candidate(name: str, own: dict[str, str]) -> dict[str, str]:
    return {"candidate": name} | ({"correct": str(name == own["label"]).lower()} if "label" in own else {})


def make_sweep(
    tasks: list[Task],
    cells_of: Callable[[Task], Iterator[Cell]],
    settings: InContextSettings,
    limit: int | None,
    notes: Notes,
    *,
    by_item: bool,
) -> Sweep:
    """Trials that begin alike should be neighbours: `by_item` if each item has its own demonstrations."""
    grids, number = [], 0
    for task in tasks:
        kind = {"task_type": task.paper.task_type} if task.paper else {}
        cells = [replace(cell, factors=cell.factors | kind) for cell in cells_of(task)]
        chosen = lowest_hashes([example.item for example in task.test], limit, settings.seed)
        items = [(position, _renamed(e)) for position, e in enumerate(task.test) if e.item in chosen]
        grids.append(_Grid(task, cells, items, number, len(task.test) + max(settings.ks) + 1))
        number += len(cells) * grids[-1].width
    if (n_requests := sum(grid.n_requests for grid in grids)) > MOST_REQUESTS:
        raise InputError(f"This sweep has {n_requests:,} requests, and the limit is {MOST_REQUESTS:,}.")

    def trials(room: Room, share: float) -> Iterator[Trial]:
        rng = Random(0)
        for grid in grids if share == 1 else ():
            grid.check(room)
        for grid in grids:
            yield from grid.trials(room, by_item, None if share == 1 else lambda: rng.random() < share)

    chosen_settings = {name: value for name, value in asdict(settings).items() if name not in _NOT_PART_OF_THE_TRIALS}
    return Sweep(
        identity=digest(VERSION, chosen_settings, [_content(task) for task in tasks]),
        is_whole=all(len(grid.items) == len(grid.task.test) for grid in grids),
        n_requests=n_requests,
        most_requests_a_trial=len(CONTENT_FREE) * MOST_CLASSES,
        factor_types=_factor_types(grids),
        data=provenance(replace(table, name=task.name) for task in tasks for table in task.tables),
        notes=notes | {"classes": {task.name: task.classes for task in tasks}},
        trials=trials,
    )


def _renamed(example: Example) -> Example:
    return replace(example, factors=beside(example.factors, {}, _RESERVED))


def _content(task: Task) -> str:
    rows = [[(e.item, e.texts, e.label, e.factors) for e in examples] for examples in (task.train, task.test)]
    # The name and the settings imply the prompts, but for these. They count only where they are unusual, so that the
    # other runs keep their keys. A template's place decides its minimal one, and a hash ignores a table's order.
    general = ["general prompts"] if task.name in PAPER_TASKS and not task.paper else []
    order = [] if list(task.natural) == sorted(task.natural) else list(task.natural)
    return digest(task.name, task.classes, rows, *general, *order)


def _factor_types(grids: list[_Grid]) -> dict[str, str]:
    values = defaultdict(set)
    for grid in grids:
        for factors in [*(cell.factors for cell in grid.cells), *(example.factors for _, example in grid.items)]:
            for name, value in factors.items():
                values[name].add(value)
    return {name: type_of(levels) for name, levels in values.items()} | _TYPES
