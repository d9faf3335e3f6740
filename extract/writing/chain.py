"""Steps that build on each other. Each is stored by its content, so it resumes and outlives changes to later ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from logitbook.extract.design import design_of
from logitbook.extract.generation.decoding import Decoder, Decoding
from logitbook.extract.job import Job
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.recorder import Place, scorer_key
from logitbook.extract.served.model import ServedModel
from logitbook.extract.settings import Settings
from logitbook.extract.training.trainer import Training
from logitbook.extract.trials import Request, Trial
from logitbook.extract.writing.instruments import Instrument
from logitbook.extract.writing.measuring import measure
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Ask
from logitbook.extract.writing.wording import word
from logitbook.store import Store
from logitbook.store.records import PROMPT
from logitbook.store.text.units import one_line

_SCORING = Settings(alternatives=0)


class Output(NamedTuple):
    trial_id: int
    item: str
    prompt: str
    text: str  # without white space at its ends
    factors: dict[str, str]


@dataclass(frozen=True)
class Chain:
    """The steps of the run with this design and scorer. Steps of no run are stored and reused, but not shown."""

    place: Place
    study: str
    open_model: Callable[[str], AnyModel]
    show_progress: bool
    design: str = ""
    scorer: str = ""

    @property
    def store(self) -> Store:
        return self.place.store

    def of_run(self, design: str, scorer: str) -> Chain:
        return replace(self, design=design, scorer=scorer)

    def outputs(self) -> list[Output]:
        """The run's own."""
        rows = self._stored(f"trial_id, item, {PROMPT}, text, factors", self.design, self.scorer)
        return [Output(trial, item, prompt, text.strip(), factors) for trial, item, prompt, text, factors in rows]

    def prompts(self) -> dict[int, tuple[str, str | None]]:
        """The context and messages of each of the run's trials, if it has been recorded."""
        if not self.store.path.exists():
            return {}
        with self.store.read(copy_if_busy=True, views=()) as connection:
            rows = connection.execute(
                "SELECT trial_id, context, messages FROM raw_requests WHERE design = ?", [self.design]
            )
            return {trial: (context, messages) for trial, context, messages in rows.fetchall()}

    def generate(
        self, purpose: str, model: AnyModel, asks: Sequence[Ask], settings: WritingSettings, usual_length: int
    ) -> list[tuple[str, bool]]:
        """By greedy decoding: each answer on one line, and whether it is truncated."""
        style, trials = model.style(), []
        for number, ask in enumerate(asks):
            context, messages, stop, skips_blanks = word(ask, style, settings)
            length = settings.max_new_tokens or usual_length
            decoding = Decoding(Decoder(), length, stop, settings.marks, skips_blanks=skips_blanks)
            request = Request(context, "", messages, decoding=decoding)
            trials.append(Trial("", str(number), [request], f"The step {purpose}", number))
        design = self.take(purpose, model, trials, settings)
        rows = self._stored("text, finish_reason = 'length'", design, scorer_key(model, settings))
        return [(one_line(text), is_cut) for text, is_cut in rows]

    def scores(self, purpose: str, model: AnyModel, trials: Sequence[Trial]) -> list[list[float]]:
        """For each trial, its requests' mean log-probabilities, or their sums where the factor `scoring` says so."""
        design, found = self.take(purpose, model, trials), defaultdict(list)
        columns = "trial_id, logprob / if(factors['scoring'] = 'sum', 1, n_tokens)"
        for trial, score in self._stored(columns, design, scorer_key(model, _SCORING)):
            found[trial].append(score)
        return [found[trial.number] for trial in trials]

    def take(
        self, purpose: str, worker: AnyModel | Instrument, trials: Sequence[Trial], settings: Settings = _SCORING
    ) -> str:
        """Returns the step's design."""
        if not trials:
            return ""
        design = design_of(trials, self.study, settings, most_requests_a_trial=max(len(one.requests) for one in trials))
        place = self.place.step(self.design, self.scorer, purpose)
        if isinstance(worker, Instrument):
            measure(design, worker, place, self.show_progress)
            return design.key
        job = Job(design, worker, place)
        job.execute(self.show_progress)
        return job.run.design

    def try_out(self, model: ServedModel) -> None:
        """Only a call shows a wrong key or name, or a missing echo. It is stored, and so paid for once."""
        if model.endpoint.api == "chat":
            plain = WritingSettings(alternatives=0)
            self.generate("check", model, [Ask("Say yes.")], plain, model.endpoint.reply_tokens)
        else:
            self.take("check", model, [Trial("", "0", [Request("Say", " yes")], "The step check", 0)])

    def train(self, training: Training, folder: Path) -> AnyModel:
        training.into(folder, self.store, self.show_progress)
        return self.open_model(str(folder))

    def _stored(self, columns: str, design: str, scorer: str) -> list[Any]:
        if not design:
            return []
        with self.store.read(copy_if_busy=True, views=()) as connection:
            rows = "raw_requests JOIN raw_results USING (input) WHERE design = ? AND scorer = ? ORDER BY request_id"
            return connection.execute(f"SELECT {columns} FROM {rows}", [design, scorer]).fetchall()
