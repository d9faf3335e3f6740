"""A plan carried out: each model writes, the given texts are stored, and then the steps measure all the outputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

from logitbook.extract.job import Job, Outcome
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.preview import Preview, preview
from logitbook.extract.recorder import scorer_key
from logitbook.extract.served.model import ServedModel
from logitbook.extract.trials import Trial
from logitbook.extract.writing.chain import Chain
from logitbook.extract.writing.instruments import given_texts
from logitbook.extract.writing.measuring import measure
from logitbook.extract.writing.plan import Plan
from logitbook.extract.writing.steps import planned_steps
from logitbook.extract.writing.tasks import Ask
from logitbook.store.errors import InputError
from logitbook.store.records import IMPORTED

_TOKENS_AN_ANSWER = 64


class Procedure:
    def __init__(self, plan: Plan, chain: Chain, sequel: Callable[[Chain, AnyModel], None] | None = None) -> None:
        """A `sequel` goes on from each model's outputs."""
        self._plan = plan
        self._chain = chain
        self._sequel = sequel
        self._steps = list(planned_steps(plan.notes, cache(chain.open_model)))
        self._written: list[Chain] = []

    def preview(self, snapshot: AnyModel) -> Preview:
        key = self._chain_of(snapshot).design
        design = self._plan.design(snapshot.style(), key, lambda question: f"[its answer to: {question}]", {})
        return preview(Job(design, snapshot, self._chain.place))

    def try_out(self, scorers: Iterable[object]) -> None:
        """The served models that will score or judge, of the steps' and these, before any text is paid for."""
        for model in [*scorers, *(step.worker for step in self._steps)]:
            if isinstance(model, ServedModel):
                self._chain.try_out(model)

    def write(self, snapshot: AnyModel) -> Outcome:
        chain, questions = self._chain_of(snapshot), self._plan.questions
        if questions and chain.place.shard[1] > 1 and isinstance(snapshot, ServedModel):
            raise InputError(
                f"These prompts hold explanations by {snapshot.name}, which each shard would get in other words. "
                "Leave out --shard, and raise --concurrency instead."
            )
        replies = chain.generate(
            "explanation", snapshot, list(map(Ask, questions)), self._plan.settings, _TOKENS_AN_ANSWER
        )
        answers = {question: text for question, (text, _) in zip(questions, replies, strict=True)}
        # A shard on other hardware may explain in other words. A run keeps the prompts that it was recorded with.
        recorded = chain.prompts() if questions else {}
        design = self._plan.design(snapshot.style(), chain.design, answers.__getitem__, recorded)
        outcome = Job(design, snapshot, chain.place).execute(chain.show_progress)
        self._written.append(chain)
        if self._sequel:
            self._sequel(chain, snapshot)
        return outcome

    def store_given(self, *, is_import: bool = False) -> Iterator[Outcome]:
        for writer in self._plan.writers:
            design, texts = (
                self._plan.given_design(writer),
                given_texts(writer, self._plan.family, self._plan.settings.marks),
            )
            yield measure(replace(design, family=IMPORTED) if is_import else design, texts, self._chain.place, False)
            self._written.append(self._chain.of_run(design.key, texts.key))

    def take_steps(self) -> None:
        while self._steps:  # Each step's model is let go before the next one loads.
            step = self._steps.pop(0)
            for chain in self._written:
                trials = [
                    Trial(one.factors["dataset"], one.item, requests, f"The output of item {one.item}", one.trial_id)
                    for one in chain.outputs()
                    if (one.text or step.takes_empty) and (requests := step.requests(one))
                ]
                chain.take(step.purpose, step.worker, trials)

    def _chain_of(self, snapshot: AnyModel) -> Chain:
        scorer = scorer_key(snapshot, self._plan.settings)
        return self._chain.of_run(self._plan.key(snapshot.style(), scorer if self._plan.questions else None), scorer)
