"""Each method as a way from questions to rationales and scores. It is built from training questions alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitbook.extract.engine.encoding import Encoder
from logitbook.extract.models.kinds import Style
from logitbook.extract.models.snapshot import AnyModel, Snapshot
from logitbook.extract.rationales import wording
from logitbook.extract.rationales.cases import Case, Variation
from logitbook.extract.rationales.methods import Method
from logitbook.extract.rationales.questions import Question
from logitbook.extract.rationales.settings import PintoSettings
from logitbook.extract.rationales.wording import Shown
from logitbook.extract.settings import Rules
from logitbook.extract.training.lessons import imitation
from logitbook.extract.training.trainer import Training
from logitbook.extract.trials import Request
from logitbook.extract.writing.chain import Chain
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Lesson
from logitbook.store.errors import InputError
from logitbook.store.keys import digest

if TYPE_CHECKING:
    from logitbook.extract.rationales.objective import Choosing

RATIONALE_TOKENS = 128


@dataclass(frozen=True)
class Rationalizer:
    """It is given a question's text and options, and never its answer."""

    chain: Chain
    model: AnyModel
    settings: WritingSettings
    concludes: bool = False

    def cases(self, purpose: str, questions: Sequence[Question], shown: Sequence[Shown]) -> list[Case]:
        if self.concludes:
            asks = [wording.reasoning(question, shown) for question in questions]
        else:
            asks = [wording.explaining(one, option, shown) for one in questions for option in one.options]
        replies, cases = iter(self.chain.generate(purpose, self.model, asks, self.settings, RATIONALE_TOKENS)), []
        for question in questions:
            texts, cut = zip(*islice(replies, 1 if self.concludes else len(question.options)), strict=True)
            cases.append(Case(question, texts * (len(question.options) // len(texts)), sum(cut), texts.count("")))
        return cases

    def conclusions(self, case: Case, shown: Sequence[Shown], **factors: str) -> list[Request]:
        """Each option as the end of the model's own reasoning. They differ only there, so their sums are compared."""
        prompt, requests = wording.reasoning(case.question, shown).instruction, []
        for option, rationale in zip(case.question.options, case.rationales, strict=True):
            whole = wording.concluded(rationale or "", option)
            start = 0 if self.model.style() is Style.SEQ2SEQ else len(whole) - len(option) - 1
            context = f"{prompt} {whole[:start]}".rstrip()
            own = {"option": option, "scoring": "sum", **factors}
            requests.append(Request(context, " " * bool(start) + whole[start:], factors=own))
        return requests


class Teacher:
    """Fine-tunes copies of one base model."""

    def __init__(
        self, chain: Chain, base: Snapshot, settings: PintoSettings, data: list[dict[str, str | None]]
    ) -> None:
        if base.style() is not Style.SEQ2SEQ:
            raise InputError(f"The reasoner should be an encoder-decoder model such as T5, and {base.name} is not.")
        self._chain = chain
        self._base = base
        self._settings = settings
        self._data = data

    def variation(self, method: Method) -> Variation:
        """Only what a method uses, so that the other settings do not make it train again."""
        settings, perturbations = self._settings, method.perturbations
        return Variation(
            perturbations,
            settings.smoothing * bool(perturbations),
            settings.replacement_rate * ("replacement" in perturbations),
            settings.question_dropout * method.drops_question,
        )

    def to_choose(
        self, label: str, cases: tuple[Sequence[Case], Sequence[Case]], variation: Variation, seed: int, **notes: Any
    ) -> Training:
        """From training and validation cases."""

        content = [[(case.reading(None), case.rationales, case.gold) for case in own] for own in cases]

        def objective() -> Choosing:
            from logitbook.extract.rationales.objective import Choosing

            return Choosing(Encoder(self._base.vocabulary, Rules()), *cases, variation)

        key = digest(content, vars(variation))
        return Training(f"pinto: {label}", self._base, self._settings.recipe(seed), key, objective, self._data, notes)

    def to_write(self, label: str, lessons: Sequence[Lesson], seed: int) -> Training:
        recipe = self._settings.recipe(seed)
        return imitation(f"pinto: {label}", lessons, self._base, WritingSettings(), recipe, self._data)

    def trained(self, training: Training) -> AnyModel:
        store = self._chain.store.path
        folder = Path(self._settings.models or store.with_name(f"{store.name}.models")).expanduser()
        return self._chain.train(training, folder / training.key[:16])


def rationale_lessons(questions: Sequence[Question]) -> list[Lesson]:
    """For NILE: the best human rationale of the right option."""
    return [
        Lesson(one.item, wording.explaining(one, one.answer or "", []), next(iter(one.human.values())))
        for one in questions
        if one.human
    ]


def distilling_lessons(cases: Sequence[Case]) -> list[Lesson]:
    """The frozen model's rationale of the right option, and then that option."""
    return [
        Lesson(
            one.item, wording.reasoning(one, []), wording.concluded(case.rationales[case.gold] or "", one.answer or "")
        )
        for case in cases
        for one in [case.question]
    ]


def without_rationales(questions: Sequence[Question]) -> list[Case]:
    return [Case(question, [None] * len(question.options)) for question in questions]
