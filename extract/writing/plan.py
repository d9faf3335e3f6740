"""A study's tasks, crossed with its decoders and samples into a design for each model."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from logitbook.extract.data.table import Table
from logitbook.extract.design import Design, design_of, provenance
from logitbook.extract.generation.decoding import NAMED_DECODERS, Decoding, split_thinking
from logitbook.extract.messages import require_fixed_system, stored_messages
from logitbook.extract.models.kinds import Style
from logitbook.extract.rows import beside
from logitbook.extract.sampling import sampled
from logitbook.extract.trials import Given, Notes, Request, Trial
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import GAP, Ask, Task, WritingStudy
from logitbook.extract.writing.wording import word
from logitbook.store.errors import InputError
from logitbook.store.keys import digest

VERSION = 1  # Raise it when the same tasks are worded or decoded otherwise.
MOST_GENERATIONS = 5_000_000

Prompts = Mapping[int, tuple[str, str | None]]  # each trial's context and messages


class Plan:
    def __init__(
        self,
        study: WritingStudy,
        settings: WritingSettings,
        tables: Sequence[Table],
        tasks: Iterable[Task],
        notes: Notes,
        limit: int | None,
    ) -> None:
        self.study, self.settings, self.notes, self.data = study.name, settings, notes, provenance(tables)
        self._all = list(tasks)
        if not self._all:
            raise InputError(f"With these settings, {study.name} has nothing to run on this data.")
        asks = (task.ask for task in self._all if task.ask and task.ask.instruction)
        if settings.system and not all(ask.fills_system for ask in asks):
            for table in tables:
                require_fixed_system(settings.system, table)
        decoders = dict(sorted(settings.chosen_decoders(study.decoders).items(), key=lambda pair: _rank(pair[0])))
        self.decoders = list(decoders.values())
        if settings.samples > 1 and not any(decoder.is_random for decoder in decoders.values()):
            raise InputError("Without random draws, all samples would be the same. Give a --temperature above 0.")
        self._draws = [
            (name, decoder, sample)
            for name, decoder in decoders.items()
            for sample in range(settings.samples if decoder.is_random else 1)
        ]
        self._kept = _sample(self._all, limit, settings.seed)
        if (size := len(self._kept) * len(self._draws)) > MOST_GENERATIONS:
            raise InputError(f"This makes {size:,} generations, and a run may have {MOST_GENERATIONS:,}.")
        self.limit = None if len(self._kept) == len(self._all) else limit
        content = hashlib.sha256()
        for task in self._all:
            content.update(repr(task).encode())
        wording = settings.chat, settings.system, settings.max_new_tokens, settings.stop, settings.marks
        chosen = {name: decoder.changes for name, decoder in decoders.items()}, settings.samples, settings.seed
        asked = content.hexdigest(), settings.changed_rules(), wording, chosen, notes
        self.family = digest(VERSION, study.name, *asked, *self._rules_in_play())

    def _rules_in_play(self) -> list[str]:
        """A rule enters the key only of the plans that it acts on, which leaves the others' stored runs current."""
        marks, given = self.settings.marks, (text for task in self._all for text in task.given.values())
        asks = (task.ask for task in self._all if task.ask and self.settings.system)
        rules = {
            "decoders in order": len(self.decoders) > 1,
            "draws by row": any(decoder.is_random for decoder in self.decoders) and _has_twin_rows(self._all),
            "unopened thinking": any(split_thinking(t, marks, is_open=None) != split_thinking(t, marks) for t in given),
            "empty system": any(ask.fills_system and not ask.opening for ask in asks),
        }
        return [name for name, acts in rules.items() if acts]

    @property
    def writers(self) -> list[str]:
        """Those whose texts come with the data."""
        return list(dict.fromkeys(name for number in self._kept for name in self._all[number].given))

    @cached_property
    def questions(self) -> list[str]:
        """What a model has to answer before its prompts are whole."""
        texts = (text for number in self._kept if (ask := self._all[number].ask) for text in _texts(ask))
        return list(dict.fromkeys(question for text in texts for question in text.split(GAP)[1::2]))

    def key(self, *parts: object) -> str:
        return digest(self.family, self.limit, parts)

    def design(self, style: Style, key: str, answer: Callable[[str], str], recorded: Prompts) -> Design:
        return self._design(self._trials(style, answer, recorded), key)

    def given_design(self, writer: str) -> Design:
        trials = (
            Trial(task.dataset, task.item, [_given(task, writer)], task.where, number)
            for number in self._kept
            if writer in (task := self._all[number]).given
        )
        return self._design(trials, self.key(writer))

    def _design(self, trials: Iterable[Trial], key: str) -> Design:
        facts = {"family": self.family, "limit": self.limit, "data": self.data, "notes": self.notes}
        return design_of(trials, self.study, self.settings, key=key, **facts)  # type: ignore[arg-type]

    def _trials(self, style: Style, answer: Callable[[str], str], recorded: Prompts) -> Iterator[Trial]:
        settings, repeats, decoding = self.settings, _repeats(self._all, self._kept), lru_cache(4096)(Decoding)
        for number in self._kept:
            if (task := self._all[number]).ask is None:
                continue
            context, messages, stop, skips_blanks = word(_filled(task.ask, answer), style, settings)
            limits = settings.max_new_tokens or task.max_new_tokens, stop + (settings.stop or ()), settings.marks
            for offset, (name, decoder, sample) in enumerate(self._draws):
                own = decoding(decoder, *limits, settings.seed, sample, repeats[number], skips_blanks)
                trial = number * len(self._draws) + offset
                context, messages = recorded.get(trial, (context, messages))
                request = Request(context, "", messages, beside(task.factors, {"decoder": name}), decoding=own)
                yield Trial(task.dataset, task.item, [request], task.where, trial)


def _rank(decoder: str) -> tuple[int, str]:
    """Trials pair by their numbers, so those cannot depend on the order in which decoders are named."""
    return [*NAMED_DECODERS, decoder].index(decoder), decoder


def _sample(tasks: list[Task], limit: int | None, seed: int) -> list[int]:
    """Texts that nobody is asked for, such as a judge's labelled examples, are sampled like the rest."""
    kept = sampled(((task.dataset, task.item) for task in tasks), limit, seed)
    return [number for number, task in enumerate(tasks) if (task.dataset, task.item) in kept]


def _repeats(tasks: list[Task], kept: list[int]) -> dict[int, int]:
    """Rows with the same prompt would get the same draws. So the second of them counts as a repeat, and so on."""
    asked = {ask.instruction for number in kept if (ask := tasks[number].ask)}
    seen: dict[str, dict[tuple[str, str, str], int]] = defaultdict(dict)
    return {
        number: (own := seen[repr(task.ask)]).setdefault((task.dataset, task.item, task.where), len(own))
        for number, task in enumerate(tasks)
        if task.ask and task.ask.instruction in asked
    }


def _has_twin_rows(tasks: list[Task]) -> bool:
    """Whether two rows of one item have the same prompt."""
    places: dict[tuple[str, str, int], str] = {}
    asking = (task for task in tasks if task.ask)
    return any(places.setdefault((t.dataset, t.item, hash(repr(t.ask))), t.where) != t.where for t in asking)


def _given(task: Task, writer: str) -> Request:
    ask = task.ask or Ask("")
    messages = stored_messages(ask.opening) if ask.opening else None
    return Request(ask.bare or "", task.given[writer], messages, task.factors, decoding=Given())


def _texts(ask: Ask) -> list[str]:
    return [ask.instruction, *(question for question, _ in ask.demonstrations)]


def _filled(ask: Ask, answer: Callable[[str], str]) -> Ask:
    def fill(text: str) -> str:
        return "".join(answer(part) if index % 2 else part for index, part in enumerate(text.split(GAP)))

    if not any(GAP in text for text in _texts(ask)):
        return ask
    return replace(ask, instruction=fill(ask.instruction), demonstrations=[(fill(q), a) for q, a in ask.demonstrations])
