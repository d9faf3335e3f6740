"""How much does a model depend on its demonstrations' labels being right? After Yoo, Kim et al. (2022)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from itertools import product
from typing import Any

from logitbook.extract.conversion import MOST_LEVELS, listed, whole_numbers
from logitbook.extract.icl.draws import Pool, below, generator
from logitbook.extract.icl.formats import MINIMAL, Format
from logitbook.extract.icl.prompts import Prompter
from logitbook.extract.icl.settings import FIVE_SEEDS, InContextSettings
from logitbook.extract.icl.sweep import Cell, Lesson, make_sweep
from logitbook.extract.icl.tasks import Example, Task, read_tasks
from logitbook.extract.settings import setting
from logitbook.extract.trials import Sweep, SweepStudy
from logitbook.store.errors import InputError

_METHODS = ("direct", "channel", "calibrated", "direct++")
_VERBOSITIES = ("minimal", "manual", "verbose")


@dataclass(frozen=True, kw_only=True)
class LabelSensitivitySettings(InContextSettings):
    shares: str = setting("0,0.25,0.5,0.75,1", "The shares of demonstrations whose label is right")
    methods: str = setting("direct,channel", "direct also gives calibrated and direct++")
    verbosity: str = setting("manual", "The templates to run, of minimal, manual and verbose")
    balanced: bool = setting(False, "Draw equally many demonstrations from each class")
    seeds: str | None = setting(FIVE_SEEDS, "A set of demonstrations is drawn for each")

    def __post_init__(self) -> None:
        super().__post_init__()
        listed("method", self.methods, _METHODS)
        listed("verbosity", self.verbosity, _VERBOSITIES)
        _shares(self.shares)


def _shares(text: str) -> list[Fraction]:
    """From 0 to 1, or all in percent."""
    try:
        shares = sorted({Fraction(str(float(part.strip(" %[]")))) for part in text.split(",")})
    except ValueError:
        shares = []
    if shares and (shares[-1] > 1 or "%" in text):
        shares = [share / 100 for share in shares]
    if not (0 < len(shares) <= MOST_LEVELS and shares[0] >= 0 and shares[-1] <= 1):
        raise InputError(f"The setting shares should be numbers from 0 to 1 with commas between, not {text!r}.")
    return shares


def plan(data: Any, settings: LabelSensitivitySettings, limit: int | None) -> Sweep:
    return make_sweep(
        read_tasks(data, settings), partial(_cells, settings=settings), settings, limit, {}, by_item=False
    )


def _cells(task: Task, settings: LabelSensitivitySettings) -> Iterator[Cell]:
    pool = Pool(task, max(settings.ks), is_shared=True)
    draw = pool.balanced if settings.balanced else pool.uniform
    seeds = whole_numbers("seeds", settings.seeds or FIVE_SEEDS)
    methods = {"channel" if name == "channel" else "direct" for name in listed("method", settings.methods, _METHODS)}
    for (template, form), method in product(_formats(task, settings).items(), sorted(methods, reverse=True)):
        prompter = Prompter(form, task.n_texts, settings, channel=method == "channel")
        lessons = [({"condition": "zero-shot", "k": "0"}, Lesson((), form.words))]
        for k, seed in product(settings.ks, seeds):
            demonstrations, drawn = draw(k, seed, pool.test_gists), {"k": str(k), "seed": str(seed)}
            for share in [*_shares(settings.shares), None]:
                level = (
                    {"condition": "uniform"} if share is None else {"condition": "share", "share": f"{float(share):g}"}
                )
                labels = cache(partial(_labels, demonstrations, len(task.classes), seed, share))
                lessons.append((level | drawn, Lesson(demonstrations, form.words, labels)))
        for factors, lesson in lessons:
            factors = {"template": template, "method": method, **factors}
            yield Cell(factors, prompter, partial(_always, lesson), calibrates=method == "direct")


def _always(lesson: Lesson, _query: Example) -> Lesson:
    return lesson


def _labels(examples: tuple[Example, ...], n_classes: int, seed: int, share: Fraction | None, count: int) -> list[int]:
    """Exactly floor(count x share) are right, and a higher share keeps those. With no share, all are uniform."""
    rng = generator(seed, "labels")
    draws = [(rng.random(), below(rng, n_classes - 1), below(rng, n_classes)) for _ in range(count)]
    if share is None:
        return [uniform for _, _, uniform in draws]
    right = set(sorted(range(count), key=draws.__getitem__)[: int(count * share)])
    return [
        example.label if index in right else (example.label + 1 + shift) % n_classes
        for index, (example, (_, shift, _)) in enumerate(zip(examples, draws, strict=False))
    ]


def _formats(task: Task, settings: LabelSensitivitySettings) -> dict[str, Format]:
    if settings.templates:
        return {name: replace(form, instruction=settings.instruction or "") for name, form in task.natural.items()}
    manual = task.paper.manual if task.paper and task.paper.manual and not settings.label_words else task.natural["1"]
    description = task.paper.description if task.paper else "Read each example, and decide which label fits it best."
    choices = f"{', '.join(manual.words[:-1])} or {manual.words[-1]}"
    verbosities = listed("verbosity", settings.verbosity, _VERBOSITIES)
    formats = {
        "minimal": Format(MINIMAL[task.n_texts][0], manual.words),
        "manual": replace(manual, instruction="" if "verbose" in verbosities else settings.instruction or ""),
        "verbose": replace(manual, instruction=settings.instruction or f"{description} The answer is {choices}."),
    }
    return {name: formats[name] for name in verbosities}


STUDY = SweepStudy(
    name="label-sensitivity",
    summary="How much right labels in demonstrations matter: sensitivity and GLER (Yoo et al. 2022)",
    settings=LabelSensitivitySettings,
    plan=plan,
)
