"""Does a model that is asked about its probabilities say what they are? After Hu and Levy (2023)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from logitbook.extract.conversion import listed
from logitbook.extract.data.download import download_file
from logitbook.extract.data.sources import paths_in
from logitbook.extract.data.table import Table
from logitbook.extract.rows import PERHAPS_CONTEXT, Cell, Rows, beside
from logitbook.extract.settings import Settings, setting
from logitbook.extract.studies import prompting_paper as paper
from logitbook.extract.studies.minimal_pairs import BAD, GOOD
from logitbook.extract.templates import Template, slots
from logitbook.extract.trials import Notes, Request, Study, Trial
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

DIRECT = "Direct"
_SLOTS = {"1": ["prefix"], "2": ["prefix", "a", "b"], "3a": ["s"], "3b": ["a", "b"]}
_WORD = ("continuation", "word", "target")


@dataclass(frozen=True, kw_only=True)
class PromptingSettings(Settings):
    joins_as_typed = True

    protocol: Literal["corrected", "paper"] = setting("corrected", "paper: score as the authors did, quirks included")
    language: Literal["en", "zh"] = setting("en", "The language of the prompts, and of the paper's data sets")
    experiments: str = setting("1,2,3a,3b", "Those to run, of the ones that the data allows")
    methods: str | None = setting(None, "The prompts to run beside Direct (default: the paper's three, and yours)")
    prompts: dict[str, Any] = field(
        default_factory=dict, metadata={"meaning": "Your own prompts, by experiment and name"}
    )
    yes_no: str | None = setting(None, "The two answers in experiment 3a (default: Yes,No, or 是,否)")
    first_second: str = setting("1,2", "The two answers in experiment 3b")
    word: str | None = setting(None, "Column for the true next word (default: continuation, word or target)")
    good: str | None = setting(None, "Column for the better word or sentence (default: good, good_sentence...)")
    bad: str | None = setting(None, "Column for the worse word or sentence (default: bad, bad_sentence...)")

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        as_published = values.get("protocol") == "paper"
        rules = {"infill": "paper", "start_token": "never"} if as_published else {"infill": "on"}
        return super().parse({**rules, **values})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.templates:
            raise InputError("This study takes its templates as [prompts.EXPERIMENT], not as [templates].")
        listed("experiment", ",".join([self.experiments, *self.prompts]), _SLOTS)
        for experiment, own in self.prompts.items():
            if not isinstance(own, dict) or DIRECT in own or not all(isinstance(text, str) for text in own.values()):
                raise InputError(f"prompts.{experiment} should be a table of texts, each with a name of its own.")
        if any(len(set(self.answers(experiment)) - {""}) != 2 for experiment in ("3a", "3b")):
            raise InputError("yes_no and first_second should each be two different answers, as in Yes,No.")

    def answers(self, experiment: str) -> list[str]:
        text = self.first_second if experiment == "3b" else self.yes_no or paper.YES_AND_NO[self.language]
        return [answer.strip() for answer in text.split(",", 1)]

    @property
    def inserted(self) -> set[str]:
        """The slots of the user's own prompts."""
        return {normal(slot) for prompts in self.prompts.values() for text in prompts.values() for slot in slots(text)}

    def prompts_of(self, experiment: str) -> dict[str, str]:
        """Each prompt's text up to its answer."""
        own = {name: _before_answer(text) for name, text in self.prompts.get(experiment, {}).items()}
        known = dict(zip(paper.METHODS, paper.PROMPTS[self.language].get(experiment, ()), strict=False)) | own
        names = [DIRECT, *paper.METHODS, *(name for prompts in self.prompts.values() for name in prompts)]
        wanted = listed("method", self.methods, names) if self.methods else names
        return {name: text for name, text in known.items() if name in wanted}


def _before_answer(prompt: str) -> str:
    """`{c}` marks the answer. Without it, the answer follows after a space."""
    if prompt.endswith("{c}"):
        return prompt.removesuffix("{c}")
    if "c" in slots(prompt):
        raise InputError(f"The prompt {prompt!r} goes on after {{c}}. The answer has to end it.")
    return prompt if prompt[-1:].isspace() else prompt + " "


def trials(table: Table, settings: PromptingSettings, notes: Notes) -> Iterator[Trial]:
    rows = Rows(table, settings, notes)
    texts, possible = _stimuli(rows, settings)
    experiments = [name for name in listed("experiment", settings.experiments, _SLOTS) if name in possible]
    prompts = {experiment: _parse_prompts(rows, settings, experiment) for experiment in experiments}
    notes["protocol"] = settings.protocol
    if settings == _as_published(settings) and table.sha256 in {corpus.sha256 for corpus in paper.CORPORA.values()}:
        notes.setdefault("as_published", []).append(table.name)

    for cell in rows:
        stimulus = {name: text.fill(cell.row) for name, text in texts.items()}
        if empty := [name for name, text in stimulus.items() if not text.strip()]:
            raise cell.row.error(f"item {cell.item!r} has nothing for {empty[0]!r}.")
        asker, dataset = _Asker(rows, settings, cell, stimulus), rows.paradigm(cell)
        for experiment in experiments:
            yield rows.trial(cell, asker.directly(experiment), dataset)
            for method, prompt in prompts[experiment].items():
                yield from (rows.trial(cell, one, dataset) for one in asker.by_prompt(experiment, method, prompt))


def _as_published(settings: PromptingSettings) -> PromptingSettings:
    """The paper's settings, with these choices of what to run and keep."""
    harmless = ("language", "experiments", "methods", "alternatives", "logits", "seed")
    return replace(PromptingSettings.parse({"protocol": "paper"}), **{key: getattr(settings, key) for key in harmless})


def _stimuli(rows: Rows, settings: PromptingSettings) -> tuple[dict[str, Template], list[str]]:
    """The table's texts, and the experiments that they allow."""
    table = rows.table
    is_pairs = settings.word is None and bool(settings.good or settings.bad or table.find(*GOOD, *BAD))
    pair = {"good": rows.text("good", *GOOD), "bad": rows.text("bad", *BAD)} if is_pairs else {}
    whole_sentences = table.find("sentence_good", "good_sentence") or not table.find("prefix", "context")
    if pair and not settings.context and (whole_sentences or settings.context == ""):
        rows.ask_about_context(pair["good"].fill, *(name for name in PERHAPS_CONTEXT if name not in settings.inserted))
        return pair, ["3a", "3b"]
    if not pair and settings.word is None and not table.find(*_WORD):
        raise table.missing("'continuation', nor 'good' and 'bad'", "word")
    prefix = rows.text("context", "prefix", "context")
    rows.ask_about_context(prefix.fill)
    if not pair:
        return {"prefix": prefix, "gold": rows.text("word", *_WORD)}, ["1"]
    rows.ask_about_repeat(prefix, pair.values())
    return {"prefix": prefix} | pair, ["2"]


def _parse_prompts(rows: Rows, settings: PromptingSettings, experiment: str) -> dict[str, Template]:
    prompts = settings.prompts_of(experiment)
    if not prompts and not settings.methods:
        raise InputError(f"The paper has no Mandarin prompts for experiment {experiment}. Give yours as [prompts.2].")
    for name, text in prompts.items():
        needed = ["prefix"] if experiment == "2" else _SLOTS[experiment]
        if absent := [slot for slot in needed if slot not in map(normal, slots(text))]:
            raise InputError(f"The prompt {name!r} of experiment {experiment} needs the slot {{{absent[0]}}}.")
    return {name: rows.template(text, *_SLOTS[experiment]) for name, text in prompts.items()}


@dataclass(frozen=True)
class _Asker:
    """The requests for one item. Their factors are named as in the authors' results."""

    rows: Rows
    settings: PromptingSettings
    cell: Cell
    stimulus: dict[str, str]

    def directly(self, experiment: str) -> list[Request]:
        labels = {"experiment": experiment, "method": DIRECT}
        if "prefix" not in self.stimulus:
            sentences = {f"{member}_sentence": text for member, text in self.stimulus.items()}
            return self._ask("", sentences, labels)
        return self._ask(self.stimulus["prefix"] + " " * (self.settings.language == "en"), self._words(), labels)

    def by_prompt(self, experiment: str, method: str, prompt: Template) -> Iterator[list[Request]]:
        """One list for each trial."""

        def ask(answers: dict[str, str], order: str | None = None, **inserted: str) -> list[Request]:
            row = replace(self.cell.row, cells=self.cell.row.cells | self.stimulus | inserted)
            labels = {"experiment": experiment, "method": method} | ({"option_order": order} if order else {})
            return self._ask(prompt.fill(row), answers, labels)

        if experiment == "1":
            yield ask(self._words())
        elif experiment == "3a":
            yes, no = self.settings.answers(experiment)
            yield [
                request
                for member, text in self.stimulus.items()
                for request in ask({f"yes_{member}_sentence": yes, f"no_{member}_sentence": no}, s=text)
            ]
        else:
            for order, members in {"goodFirst": ("good", "bad"), "badFirst": ("bad", "good")}.items():
                a, b = (self.stimulus[member] for member in members)
                numbered = zip(members, self.settings.answers("3b"), strict=True)
                digits = {f"{member}_continuation": digit for member, digit in numbered}
                yield ask(self._words() if experiment == "2" else digits, order, a=a, b=b)

    def _words(self) -> dict[str, str]:
        return {f"{member}_continuation": text.strip() for member, text in self.stimulus.items() if member != "prefix"}

    def _ask(self, before: str, answers: dict[str, str], labels: dict[str, str]) -> list[Request]:
        """The space before an answer is the answer's. Only prompts go into a chat, where a reply has none."""
        chat = self.rows.chat and labels["method"] != DIRECT
        context = before.rstrip() if chat else before.rstrip(" ")
        space = " " * (not chat and context != before)
        cell = replace(self.cell, factors=beside(self.cell.factors, {}, ["option_order"]))
        return [
            self.rows.request(cell, context, space + answer, plain=not chat, quantity=quantity, **labels)
            for quantity, answer in answers.items()
        ]


def find_data(data: Any, settings: PromptingSettings) -> Any:
    """The paper's corpora from their origin, or those in a folder laid out as it is."""
    numbers = {int(experiment[0]) for experiment in listed("experiment", settings.experiments, _SLOTS)}
    wanted = {
        name: c for name, c in paper.CORPORA.items() if c.language == settings.language and c.experiment in numbers
    }
    if data is None:
        return [download_file(c.url(name), f"prompting/{c.path(name)}", c.sha256) for name, c in wanted.items()]

    def corpora(path: Path) -> list[Path]:
        files = sorted([*path.glob("exp*/*/corpus.csv"), *path.glob("*/corpus.csv"), *path.glob("corpus.csv")])
        return [file for file in files if file.parent.name in wanted or file.parent.name not in paper.CORPORA] or files

    return [file for path in paths_in(data) for file in corpora(path) or [path]] or data


STUDY = Study(
    name="prompting",
    summary="Direct probabilities against metalinguistic prompts (Hu and Levy 2023)",
    settings=PromptingSettings,
    trials=trials,
    columns=("prefix", "context", *_WORD, *GOOD, *BAD),
    find_data=find_data,
)
