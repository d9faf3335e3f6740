"""PINTO's chain of steps for one rationalizer: write rationales, train, answer, and simulate the answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.rationales import pipelines
from logitbook.extract.rationales.cases import SIMULATION, Case, shuffled_among_options, shuffled_among_questions
from logitbook.extract.rationales.methods import METHODS, Method
from logitbook.extract.rationales.pipelines import Rationalizer, Teacher
from logitbook.extract.rationales.questions import YES_OR_NO, Question
from logitbook.extract.rationales.settings import PintoSettings
from logitbook.extract.rationales.splits import Splits
from logitbook.extract.rationales.wording import Shown
from logitbook.extract.sampling import lowest_hashes
from logitbook.extract.trials import Request, Trial
from logitbook.extract.writing.chain import Chain


@dataclass(frozen=True)
class Dataset(Splits):
    shown: Sequence[Shown]
    trials: Mapping[str, int]  # the run's trial for each test item


@dataclass(frozen=True)
class _Pipeline:
    """A method that is ready to answer."""

    cases: Callable[[Dataset, str, Sequence[Question]], list[Case]]  # of a data set's split
    requests: Callable[..., list[Request]]  # for a data set's case, with factors
    answerer: AnyModel

    def of_versions(self, dataset: Dataset, versions: Mapping[str, Sequence[Case]]) -> list[list[Request]]:
        """For each question, the requests under every version of its rationales."""
        return [
            [
                one
                for name, case in zip(versions, own, strict=True)
                for one in self.requests(dataset, case, rationales=name)
            ]
            for own in zip(*versions.values(), strict=True)
        ]


class Experiment:
    def __init__(self, chain: Chain, rationalizer: AnyModel, teacher: Teacher, settings: PintoSettings) -> None:
        self._chain = chain
        self._teacher = teacher
        self._settings = settings
        self._frozen = Rationalizer(chain, rationalizer, settings)
        self._written: dict[tuple[str, str], Case] = {}

    def run(self, datasets: Sequence[Dataset]) -> None:
        """The rationalizer does all its work first, so that its memory is free for the training."""
        settings, trained_on = self._settings, [dataset for dataset in datasets if dataset.train]
        methods = {name: METHODS[name] for name in settings.method_list}
        if any(
            method.is_trained and (method.concludes or method.rationalizer == "frozen") for method in methods.values()
        ):
            for dataset, part in product(datasets, ("train", "validation", "test")):
                cases = self._frozen.cases(f"rationales/{dataset.name}/{part}", getattr(dataset, part), dataset.shown)
                self._written |= {(f"{dataset.name}/{part}", case.question.item): case for case in cases}
        simulations = [
            self._evaluate(self._prompted(), dataset, [dataset], {"method": name})
            for name, method in methods.items()
            for dataset in datasets
            if not method.is_trained
        ]
        self._frozen.model.unload()
        for simulate in simulations:
            simulate(settings.seed_list[0])

        for dataset, seed, share, name in product(trained_on, settings.seed_list, settings.share_list, methods):
            place = {"method": name, "trained_on": dataset.name, "seed": str(seed), "share": f"{share:g}"}
            kept = lowest_hashes([one.item for one in dataset.train], max(round(share * len(dataset.train)), 1), seed)
            reduced = replace(dataset, train=[one for one in dataset.train if one.item in kept])
            if methods[name].is_trained and (pipeline := self._trained(methods[name], reduced, seed, _label(place))):
                self._evaluate(pipeline, reduced, datasets, place)(seed)

    def _prompted(self) -> _Pipeline:
        frozen = replace(self._frozen, concludes=True)
        return _Pipeline(
            lambda dataset, part, questions: frozen.cases(f"thoughts/{dataset.name}/{part}", questions, dataset.shown),
            lambda dataset, case, **factors: frozen.conclusions(case, dataset.shown, **factors),
            frozen.model,
        )

    def _trained(self, method: Method, dataset: Dataset, seed: int, label: str) -> _Pipeline | None:
        teacher = self._teacher
        cases: Callable[[Dataset, str, Sequence[Question]], list[Case]] = self._frozen_cases
        if method.rationalizer is None:
            cases = _no_rationales
        elif method.rationalizer == "tuned":
            lessons = (
                pipelines.distilling_lessons(cases(dataset, "train", dataset.train))
                if method.concludes
                else pipelines.rationale_lessons(dataset.train)
            )
            if not lessons:
                return None
            model = teacher.trained(teacher.to_write(f"{label}/rationalizer", lessons, seed))
            tuned = Rationalizer(self._chain, model, self._settings, method.concludes)
            cases = partial(_tuned_cases, tuned, label)
            if method.concludes:
                return _Pipeline(cases, lambda _, case, **factors: tuned.conclusions(case, [], **factors), model)
        examples = cases(dataset, "train", dataset.train), cases(dataset, "validation", dataset.validation)
        notes = pipeline_notes(method, self._frozen.model, dataset, self._settings)
        reasoner = teacher.trained(teacher.to_choose(label, examples, teacher.variation(method), seed, **notes))
        return _Pipeline(cases, lambda _, case, **factors: case.requests(**factors), reasoner)

    def _frozen_cases(self, dataset: Dataset, part: str, questions: Sequence[Question]) -> list[Case]:
        return [self._written[f"{dataset.name}/{part}", question.item] for question in questions]

    def _evaluate(
        self, pipeline: _Pipeline, home: Dataset, datasets: Sequence[Dataset], place: dict[str, str]
    ) -> Callable[[int], None]:
        """Answer every test question. What is returned trains a simulator of those at home, and tests it."""
        is_full, method = place.get("share", "1") == "1", METHODS[place["method"]]
        seen = {one.identity for one in (*home.train, *home.validation)}  # Data sets share a few questions.
        decided: dict[str, list[Case]] = {}
        for dataset in (dataset for dataset in datasets if dataset.test and (is_full or dataset.name == home.name)):
            cases = pipeline.cases(dataset, "test", [one for one in dataset.test if one.identity not in seen])
            is_probed = is_full and method.rationalizer is not None and dataset.name == home.name
            altered = _altered(cases, method, self._settings.seed) if is_probed else {}
            requests = pipeline.of_versions(dataset, {"own": cases, **altered})
            scores = self._test("answers", pipeline.answerer, dataset, cases, requests, place)
            if is_probed and self._settings.las and home.train:
                decided["test"] = _decided(cases, scores)
        for part in ("train", "validation") if decided else ():
            decided[part] = self._choices(pipeline, home, part, place)
        return partial(self._simulate, home, decided, place)

    def _choices(self, pipeline: _Pipeline, home: Dataset, part: str, place: dict[str, str]) -> list[Case]:
        """What the pipeline answers to questions that a simulator learns from."""
        cases = pipeline.cases(home, part, getattr(home, part))
        trials = [_trial(home, case, pipeline.requests(home, case), number) for number, case in enumerate(cases)]
        purpose = f"choices/{_label(place)}/{home.name}/{part}"
        return _decided(cases, self._chain.scores(purpose, pipeline.answerer, trials))

    def _simulate(self, home: Dataset, decided: dict[str, list[Case]], place: dict[str, str], seed: int) -> None:
        if not decided:
            return
        examples = decided["train"], decided["validation"]
        simulator = self._teacher.trained(
            self._teacher.to_choose(f"{_label(place)}/simulator", examples, SIMULATION, seed)
        )
        requests = [
            [
                *case.requests(view="both"),
                *case.with_one(None).requests(view="question"),
                *case.requests(with_question=False, view="rationale"),
            ]
            for case in decided["test"]
        ]
        self._test("simulation", simulator, home, decided["test"], requests, place)

    def _test(
        self,
        kind: str,
        model: AnyModel,
        dataset: Dataset,
        cases: Sequence[Case],
        requests: Sequence[Sequence[Request]],
        place: dict[str, str],
    ) -> list[list[float]]:
        """A test question's answer goes only into the factors, for the analysis."""
        trials = []
        for case, own in zip(cases, requests, strict=True):
            known = place | {"truncated": str(case.n_truncated), "empty": str(case.n_empty)}
            right = [str(one.factors["option"] == case.question.answer).lower() for one in own]
            marked = [
                replace(one, factors=one.factors | known | {"correct": r}) for one, r in zip(own, right, strict=True)
            ]
            trials.append(_trial(dataset, case, marked, dataset.trials[case.question.item]))
        return self._chain.scores(f"{kind}/{_label(place)}/{dataset.name}", model, trials)


def pipeline_notes(
    method: Method, rationalizer: AnyModel | None, dataset: Dataset, settings: PintoSettings
) -> dict[str, object]:
    """What a reasoner's folder has to know to answer new questions."""
    notes: dict[str, object] = {"is_yes_or_no": all(one.listed == YES_OR_NO for one in dataset.train)}
    if method.rationalizer and rationalizer:
        notes |= {"rationalizer": rationalizer.label.address, "fingerprint": rationalizer.fingerprint}
        notes |= {"shown": dataset.shown, "max_new_tokens": settings.max_new_tokens}
    return {} if method.rationalizer == "tuned" else {"pipeline": notes}


def _no_rationales(dataset: Dataset, part: str, questions: Sequence[Question]) -> list[Case]:
    return pipelines.without_rationales(questions)


def _tuned_cases(
    tuned: Rationalizer, label: str, dataset: Dataset, part: str, questions: Sequence[Question]
) -> list[Case]:
    return tuned.cases(f"rationales/{label}/{dataset.name}/{part}", questions, [])


def _altered(cases: list[Case], method: Method, seed: int) -> dict[str, list[Case]]:
    """The same shuffles for every method and training seed."""
    shuffles = {"of other questions": shuffled_among_questions} if len(cases) > 1 else {}
    shuffles |= {} if method.concludes else {"of other options": shuffled_among_options}
    return {name: shuffle(cases, np.random.default_rng(seed % 2**32)) for name, shuffle in shuffles.items()}


def _decided(cases: Sequence[Case], scores: Sequence[Sequence[float]]) -> list[Case]:
    """A trial's first requests are those with its own rationales. A server may have refused to score some."""
    return [
        case.as_decided(int(np.argmax(own)))
        for case, of_trial in zip(cases, scores, strict=True)
        if None not in (own := of_trial[: len(case.rationales)])
    ]


def _trial(dataset: Dataset, case: Case, requests: list[Request], number: int) -> Trial:
    return Trial(dataset.name, case.question.item, requests, case.question.where, number)


def _label(place: dict[str, str]) -> str:
    return "/".join(place.values())
