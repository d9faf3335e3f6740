"""Questions with their rationales, as a reasoner or a simulator gets them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitbook.extract.rationales.questions import Question
from logitbook.extract.rationales.wording import reading
from logitbook.extract.trials import Request


@dataclass(frozen=True)
class Case:
    question: Question
    rationales: Sequence[str | None]  # one for each option
    n_truncated: int = 0  # of the rationales that were written for it
    n_empty: int = 0

    @property
    def gold(self) -> int:
        return self.question.options.index(self.question.answer or "")

    def reading(self, rationale: str | None, *, with_question: bool = True) -> str:
        return reading(self.question, rationale, with_question=with_question)

    def requests(self, *, with_question: bool = True, **factors: str) -> list[Request]:
        return [
            Request(self.reading(rationale, with_question=with_question), option, factors={"option": option, **factors})
            for option, rationale in zip(self.question.options, self.rationales, strict=True)
        ]

    def with_one(self, rationale: str | None) -> Case:
        return replace(self, rationales=[rationale] * len(self.rationales))

    def as_decided(self, choice: int) -> Case:
        """What a simulator has to predict: the model's choice, from that choice's rationale."""
        decided = replace(self, question=replace(self.question, answer=self.question.options[choice]))
        return decided.with_one(self.rationales[choice])


@dataclass(frozen=True)
class Variation:
    """How the cases are changed in training, anew for each batch."""

    perturbations: tuple[str, ...] = ()
    smoothing: float = 0
    replacement_rate: float = 0
    question_dropout: float = 0
    rationale_dropout: float = 0
    drops_alike: bool = False  # for all of a question's options


# Hase et al.'s (2020) rates for a simulator that has to answer from either part alone
SIMULATION = Variation(question_dropout=0.2, rationale_dropout=0.4, drops_alike=True)


def shuffled_among_options(cases: Sequence[Case], rng: np.random.Generator) -> list[Case]:
    return [replace(case, rationales=_deranged(case.rationales, rng)) for case in cases]


def shuffled_among_questions(cases: Sequence[Case], rng: np.random.Generator) -> list[Case]:
    return [
        replace(case, rationales=[other.rationales[n % len(other.rationales)] for n in range(len(case.rationales))])
        for case, other in zip(cases, _deranged(cases, rng), strict=True)
    ]


def _deranged[T](values: Sequence[T], rng: np.random.Generator) -> list[T]:
    """Along one random cycle, so that none stays in its place."""
    cycle = rng.permutation(len(values))
    return [values[index] for index in np.roll(cycle, 1)[np.argsort(cycle)]]
