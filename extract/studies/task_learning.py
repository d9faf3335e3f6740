"""Does a model recognise a task, or learn it from the demonstrations? After Pan, Gao, Chen and Chen (2023)."""

import logging
import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice, product
from typing import Any, Literal

from logitbook.extract.conversion import listed, whole_numbers
from logitbook.extract.icl.draws import Pool, below, generator, shuffled
from logitbook.extract.icl.prompts import Prompter
from logitbook.extract.icl.settings import FIVE_SEEDS, InContextSettings
from logitbook.extract.icl.sweep import Cell, Lesson, make_sweep
from logitbook.extract.icl.tasks import Example, Task, read_tasks
from logitbook.extract.settings import setting
from logitbook.extract.trials import Sweep, SweepStudy
from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

_CONDITIONS = ("gold", "random", "abstract")
_ALPHABETS = {"numbers": string.digits, "letters": string.ascii_uppercase, "symbols": "@#$%*^"}


@dataclass(frozen=True, kw_only=True)
class TaskLearningSettings(InContextSettings):
    k: str = setting("8,16,32", "The numbers of demonstrations")
    conditions: str = setting(",".join(_CONDITIONS), "The labels that demonstrations get")
    alphabets: str = setting(",".join(_ALPHABETS), "For the abstract labels")
    template: str | None = setting(None, "Those to run, of 1,2,3 or of your [templates] (default: all)")
    demonstrations: Literal["fresh", "shared"] = setting("fresh", "fresh: for each item. shared: one set for each seed")
    seeds: str | None = setting(None, f"Demonstrations are drawn for each (default: 0, or {FIVE_SEEDS} if shared)")

    def __post_init__(self) -> None:
        super().__post_init__()
        listed("condition", self.conditions.lower(), _CONDITIONS)
        listed("alphabet", self.alphabets, _ALPHABETS)

    @property
    def is_shared(self) -> bool:
        return self.demonstrations == "shared"


def plan(data: Any, settings: TaskLearningSettings, limit: int | None) -> Sweep:
    notes = {"demonstrations": settings.demonstrations}
    cells = partial(_cells, settings=settings)
    return make_sweep(read_tasks(data, settings), cells, settings, limit, notes, by_item=not settings.is_shared)


def _cells(task: Task, settings: TaskLearningSettings) -> Iterator[Cell]:
    pool = Pool(task, max(settings.ks), is_shared=settings.is_shared)
    seeds = whole_numbers("seeds", settings.seeds or (FIVE_SEEDS if settings.is_shared else "0"))
    n_classes = len(task.classes)

    @lru_cache(maxsize=1024)
    def drawn(seed: int, gist: str | None, k: int) -> tuple[Example, ...]:
        return pool.balanced(k, (seed, gist), pool.test_gists if gist is None else {gist})

    def lesson(seed: int, k: int, labels: dict[str, str], words: tuple[str, ...], query: Example) -> Lesson:
        """All conditions and templates show a query the same demonstrations, so that their differences are paired."""
        gist = None if settings.is_shared else query.gist
        if alphabet := labels.get("alphabet"):
            choices = _ALPHABETS[alphabet] if alphabet == "letters" else _ALPHABETS[alphabet][:n_classes]
            words = tuple(islice(shuffled(generator(seed, gist, alphabet), choices), n_classes))
        if labels["condition"] != "random":
            return Lesson(drawn(seed, gist, k), words)
        rng = generator(seed, gist, "random")
        given = [below(rng, n_classes) for _ in range(k)]
        return Lesson(drawn(seed, gist, k), words, lambda count: given[:count])

    conditions = list(_conditions(task, settings))
    for name in listed("template", settings.template, task.natural) if settings.template else task.natural:
        natural, minimal = task.natural[name], task.minimal(list(task.natural).index(name))
        instructed = replace(natural, instruction=settings.instruction or "")
        prompters = [Prompter(form, task.n_texts, settings) for form in (instructed, minimal)]
        for seed, labels, k in product(seeds, conditions, settings.ks):
            factors = {"template": name, "seed": str(seed), "k": str(k), **labels}
            yield Cell(factors, prompters["alphabet" in labels], partial(lesson, seed, k, labels, natural.words))


def _conditions(task: Task, settings: TaskLearningSettings) -> Iterator[dict[str, str]]:
    conditions = listed("condition", settings.conditions.lower(), _CONDITIONS)
    yield from ({"condition": name} for name in conditions if name != "abstract")
    wanted = listed("alphabet", settings.alphabets, _ALPHABETS) if "abstract" in conditions else []
    short = [name for name in wanted if len(_ALPHABETS[name]) < len(task.classes)]
    complaint = (
        f"{task.name} has {len(task.classes)} classes, and there are too few {' and '.join(short)} to name them."
    )
    if short and short == wanted:
        raise InputError(f"{complaint} Choose other alphabets, or use --set conditions=gold,random.")
    if short:
        log.warning("%s Those are left out.", complaint)
    yield from ({"condition": "abstract", "alphabet": name} for name in wanted if name not in short)


STUDY = SweepStudy(
    name="task-learning",
    summary="Task recognition against task learning from demonstrations (Pan et al. 2023)",
    settings=TaskLearningSettings,
    plan=plan,
)
