"""PINTO (Wang et al. 2023): a frozen model's rationales, and a reasoner that is trained to rely on them.

The run's own generations are the rationales of the test questions. All the rest are its steps.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from logitbook.extract.conversion import listed
from logitbook.extract.data.sources import the_folder
from logitbook.extract.models.snapshot import AnyModel, Snapshot, with_weights
from logitbook.extract.rationales import wording
from logitbook.extract.rationales.experiment import Dataset, Experiment, pipeline_notes
from logitbook.extract.rationales.methods import METHODS
from logitbook.extract.rationales.pipelines import RATIONALE_TOKENS, Rationalizer, Teacher, without_rationales
from logitbook.extract.rationales.questions import COLUMNS, YES_OR_NO, Question, identity
from logitbook.extract.rationales.settings import PintoSettings
from logitbook.extract.rationales.splits import QuestionSource, Splits, find_questions, split
from logitbook.extract.rows import beside
from logitbook.extract.sampling import lowest_hashes
from logitbook.extract.served.needs import Need
from logitbook.extract.training.recipe import trained_on
from logitbook.extract.training.trainer import Training
from logitbook.extract.trials import Notes
from logitbook.extract.writing.chain import Chain
from logitbook.extract.writing.tasks import Task, WritingStudy
from logitbook.store.errors import InputError
from logitbook.store.keys import digest

log = logging.getLogger(__name__)

_OF_THE_STEPS = (
    *("method", "trained_on", "seed", "share", "rationales", "view"),
    *("scoring", "correct", "truncated", "empty"),
)
_NOT_FOR_ONE = ("seeds", "shares", "las", "models")
_NOTED = ("reasoner", "las", "smoothing", "replacement_rate", "question_dropout")


@dataclass(frozen=True, kw_only=True)
class _Source(QuestionSource):
    splits: Splits
    shown: Sequence[wording.Shown]
    is_trained_on: bool


def sources(data: Any, settings: PintoSettings) -> list[_Source]:
    found = find_questions(data, settings)
    names = [source.table.name for source in found]
    chosen = names if settings.train_on is None else listed("data set", settings.train_on, names)

    def with_demonstrations(source: QuestionSource) -> _Source:
        splits = split(source, settings)
        is_yes_or_no = all(one.listed == YES_OR_NO for one in splits.test)
        shown = wording.demonstrations(source.table.name, is_yes_or_no, settings.demonstrations, the_folder(data))
        return _Source(**vars(source), splits=splits, shown=shown, is_trained_on=source.table.name in chosen)

    return list(map(with_demonstrations, found))


def tasks(source: _Source, settings: PintoSettings, notes: Notes) -> Iterator[Task]:
    dataset = _dataset(source, settings)
    notes |= {name: getattr(settings, name) for name in _NOTED}
    notes |= {"methods": settings.method_list, "seeds": settings.seed_list, "shares": settings.share_list}
    notes |= {"recipe": asdict(settings.recipe(0)), "step_factor_types": {"seed": "BIGINT"}}
    notes.setdefault("splits", {})[dataset.name] = {
        "train": len(dataset.train),
        "validation": len(dataset.validation),
        "has_human": any(one.human for one in dataset.train),
        "content": _content([dataset.train, dataset.validation, dataset.test]),
    }
    if "nile" in settings.method_list and dataset.train and not notes["splits"][dataset.name]["has_human"]:
        log.warning("%s has no human rationales to train on, so it skips the method nile.", dataset.name)
    for question in dataset.test:
        for option in question.options:
            factors = beside(question.factors, question.asked | {"option": option}, reserved=_OF_THE_STEPS)
            ask = wording.explaining(question, option, dataset.shown)
            yield Task(dataset.name, question.item, question.where, factors, ask, RATIONALE_TOKENS)


def _content(parts: list[list[Question]]) -> str:
    """Contexts count only where there are any, so that the other runs keep their keys."""
    contexts = [one.context for part in parts for one in part]
    return digest(repr(parts), *(contexts if any(contexts) else ()))


def sequel(found: list[_Source], settings: PintoSettings, chain: Chain) -> Callable[[Chain, AnyModel], None]:
    base = with_weights(chain.open_model(settings.reasoner), "a reasoner")
    datasets = [_dataset(source, settings) for source in found]
    Teacher(chain, base, settings, [])  # It refuses a wrong reasoner before anything is generated.
    if any(METHODS[name].is_trained for name in settings.method_list) and not any(one.train for one in datasets):
        raise InputError("There are no questions left to train on. Give more, or a file with --set train=FILE.")

    def go_on(own: Chain, rationalizer: AnyModel) -> None:
        trials = {(one.factors["dataset"], one.item): one.trial_id for one in reversed(own.outputs())}
        tested = []
        for dataset in datasets:
            numbers = {one.item: trials[key] for one in dataset.test if (key := (dataset.name, one.item)) in trials}
            tested.append(replace(dataset, test=[one for one in dataset.test if one.item in numbers], trials=numbers))
        Experiment(own, rationalizer, Teacher(own, base, settings, _provenance(found)), settings).run(tested)

    return go_on


def needs(settings: PintoSettings) -> Iterator[Need]:
    if "prompted" in settings.method_list:
        yield Need("The method prompted", advice=" Or leave it out of --set methods.")


def training(
    found: list[_Source], settings: PintoSettings, chain: Chain, base: Snapshot, limit: int | None
) -> Training:
    """One reasoner, on all the data that is not a published test set."""
    for idle in (name for name in _NOT_FOR_ONE if getattr(settings, name) != getattr(PintoSettings, name)):
        raise InputError(
            f"train makes one reasoner, so {idle} does not apply. It takes --model, --limit and --set seed=N."
        )
    name = "pinto" if settings.methods == PintoSettings.methods else settings.methods
    possible = [name for name, method in METHODS.items() if method.rationalizer != "tuned" and not method.concludes]
    method = METHODS[listed("reasoner's method", name, possible)[0]]
    [source, *others] = [source for source in found if source.is_trained_on]
    if others or "," in name:
        raise InputError("A reasoner is trained by one method on one data set. Choose with --set train_on=NAME.")
    if method.rationalizer and not settings.rationalizer:
        raise InputError("Name the model that writes the rationales, with --set rationalizer=MODEL.")
    dataset = _dataset(source, replace(settings, train_items=limit or settings.train_items), tested=False)
    if not dataset.train:
        raise InputError(f"{source.table.source} has too few questions to train on.")
    teacher, parts = Teacher(chain, base, settings, _provenance([source])), (dataset.train, dataset.validation)
    train, validation = map(without_rationales, parts)
    model = chain.open_model(settings.rationalizer) if method.rationalizer and settings.rationalizer else None
    if model:
        frozen = Rationalizer(chain, model, settings)
        train, validation = (frozen.cases("rationales", part, dataset.shown) for part in parts)
    notes = pipeline_notes(method, model, dataset, settings)
    return teacher.to_choose(name, (train, validation), teacher.variation(method), settings.seed, **notes)


def _dataset(source: _Source, settings: PintoSettings, *, tested: bool = True) -> Dataset:
    """A question that is a demonstration would show its own answer."""
    splits, demonstrated = (
        source.splits if tested else split(source, settings, tested=False),
        {identity(one.text, one.context) for one in source.shown},
    )

    def some(pool: list[Question], limit: int | None) -> list[Question]:
        kept = lowest_hashes([one.item for one in pool if one.identity not in demonstrated], limit, settings.seed)
        return [one for one in pool if one.item in kept]

    size = settings.train_items if source.is_trained_on else 0
    train, validation = some(splits.train, size), some(splits.validation, size and max(size // 4, 1))
    return Dataset(splits.name, train, validation, some(splits.test, None), source.shown, {})


def _provenance(found: Sequence[_Source]) -> list[dict[str, str | None]]:
    return trained_on(source.train or source.table for source in found if source.is_trained_on)


STUDY = WritingStudy(
    name="pinto",
    summary="A reasoner trained to rely on a frozen model's rationales, with its baselines, accuracy and faithfulness",
    settings=PintoSettings,
    sources=sources,
    tasks=tasks,
    columns=COLUMNS,
    sequel=sequel,
    needs=needs,
    training=training,
)
