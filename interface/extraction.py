"""The arguments of the verbs that run a model, shared with the command line, and what is done with them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from logitbook.extract.data.sources import dataset_name
from logitbook.extract.design import make_design
from logitbook.extract.imports.measures import MEASURES, read_measures, store_measures
from logitbook.extract.job import Job
from logitbook.extract.models.model import Model
from logitbook.extract.models.snapshot import with_weights
from logitbook.extract.preview import preview
from logitbook.extract.rationales.answering import answers
from logitbook.extract.recorder import Place
from logitbook.extract.served.budget import Budget
from logitbook.extract.served.needs import Need, require
from logitbook.extract.study_file import StudyFile, find_study
from logitbook.extract.training.lessons import baseline
from logitbook.extract.training.recipe import require_unseen
from logitbook.extract.training.trainer import require_apart
from logitbook.extract.trials import Notes
from logitbook.extract.writing.chain import Chain
from logitbook.extract.writing.importing import inheritance, read_outputs
from logitbook.extract.writing.plan import Plan
from logitbook.extract.writing.procedure import Procedure
from logitbook.extract.writing.tasks import Source, WritingStudy
from logitbook.garbage import collecting_seldom
from logitbook.models import MODEL_OPTIONS, ModelOptions
from logitbook.store import DEFAULT_STORE, InputError, Store

MOST_SHARDS = 100_000

Summary = list[dict[str, Any]]  # one row for each model: what was done, or what would be


@dataclass(frozen=True)
class Extraction:
    study: str | PathLike[str]
    data: Any
    model: Any
    store: str | PathLike[str] = DEFAULT_STORE
    name: str | None = None
    limit: int | None = None
    dry_run: bool = False
    progress: bool = True
    model_info: Any = None
    shard: tuple[int, int] | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise InputError("The limit should be at least 1.")
        if self.shard and not 1 <= self.shard[0] <= self.shard[1] <= MOST_SHARDS:
            raise InputError(f"A shard is I/N, with I from 1 to N, and N up to {MOST_SHARDS:,}.")

    def given(self, keywords: Mapping[str, Any]) -> Self:
        """With a verb's further keywords, of which each is a model's option or else a setting."""
        options = {name: value for name, value in keywords.items() if name in MODEL_OPTIONS}
        settings = {name: value for name, value in keywords.items() if name not in MODEL_OPTIONS}
        return replace(self, model_options=options, settings=settings)

    @collecting_seldom()
    def perform(self) -> Summary:
        file = find_study(self.study)
        study, data = file.study, file.data if self.data is None else self.data
        settings = study.settings.parse({**file.settings, **self.settings})
        if isinstance(study, WritingStudy):
            return self._write(file, study, study.sources(data, settings), settings)
        design = make_design(study, data, settings, self.limit)
        place, models, rows = self._place(file, design.family, design.data), self._models(), []
        self._check(models, settings, [Need.of_scoring(design)])
        while models:  # Each model is let go before the next one loads.
            job = Job(design, models.pop(0).snapshot(), place)
            rows.append(asdict(preview(job) if self.dry_run else job.execute(self.progress)))
            del job
        return rows

    def bring_in(self) -> Summary:
        """`model` names the writer. Outputs that join a run are measured as that run's are."""
        if self.study == "generate" and (found := read_measures(self.data, self.model, self.settings)) is not None:
            place = self._named(self.name or found.name)
            inheritance(place.store, MEASURES, place.name)  # It refuses a run of another study.
            return list(map(asdict, store_measures(found, place, self.limit)))
        if not self.model:
            raise InputError("Say who or what wrote the outputs, with --model NAME.")
        file = find_study(self.study)
        if not (isinstance(study := file.study, WritingStudy) and (imported := study.imported)):
            raise InputError(f"Outputs cannot be imported into {study.name}.")
        inherited = inheritance(Store(self.store), study.name, self.name)
        settings = study.settings.parse({**inherited.settings, **file.settings, **self.settings})
        inherited.require_same_pattern(settings)
        tables, notes = read_outputs(self.data, settings, study.columns), inherited.notes(self.settings)
        tasks = (task for table in tables for task in imported(table, settings, notes, str(self.model)))
        plan = Plan(study, settings, tables, tasks, notes, self.limit)
        procedure = Procedure(plan, self._chain(self._place(file, plan.family, plan.data), study.name))
        rows = list(map(asdict, procedure.store_given(is_import=True)))
        procedure.take_steps()
        return rows

    def train(self, out: str | PathLike[str]) -> Summary:
        file = find_study(self.study)
        if not isinstance(study := file.study, WritingStudy):
            raise InputError(f"{study.name} has nothing to train.")
        require_apart(folder := Path(out).expanduser(), store := Store(self.store))
        asked, data = {**file.settings, **self.settings}, file.data if self.data is None else self.data
        base = with_weights(self._models()[0].snapshot(), "training")
        if study.training:
            settings, chain = study.settings.parse(asked), self._chain(self._named("train"), study.name)
            training = study.training(study.sources(data, settings), settings, chain, base, self.limit)
        else:
            training = baseline(study, data, asked, base, self.limit)
        account = training.into(folder, store, self.progress)
        best = {name: value for epoch, _, name, value in account["curve"] if epoch == account["best_epoch"]}
        facts = {"examples": account["examples"], "steps": account["step"], "best_epoch": account["best_epoch"]}
        return [{"folder": str(out), "base_model": base.name, **facts, **best}]

    def answer(self) -> Summary:
        """`model` is a reasoner's folder."""
        chain = self._chain(self._named("answer"), "pinto")
        return answers(self.data, fspath(self.model), chain, dict(self.settings))

    def _write(self, file: StudyFile, study: WritingStudy, sources: Sequence[Source], settings: Any) -> Summary:
        if study.sequel and self.shard:
            raise InputError(f"{study.name} cannot be sharded. Its trainings need all the rationales.")
        notes: Notes = {}
        tasks = (task for source in sources for task in study.tasks(source, settings, notes))
        plan = Plan(study, settings, [source.table for source in sources], tasks, notes, self.limit)
        models, further_needs, rows = self._models(write=True), list(study.needs(settings)), []
        self._check(models, settings, [Need(study.name, settings, plan.decoders), *further_needs])
        for name in {model.name for model in models} & set(plan.writers):
            raise InputError(f"{name!r} names the study's own row. Give the model by another path, such as ./{name}.")
        for address in [*(model.address for model in models), *filter(None, map(notes.get, ["reader", "reasoner"]))]:
            require_unseen(address, [source.table for source in sources if source.train is not source.table])
        chain = self._chain(self._place(file, plan.family, plan.data), study.name)
        procedure = Procedure(plan, chain, study.sequel(sources, settings, chain) if study.sequel else None)
        if not self.dry_run:
            procedure.try_out([model.served for model in models if further_needs])
        while models:
            rows.append(asdict((procedure.preview if self.dry_run else procedure.write)(models.pop(0).snapshot())))
        if not self.dry_run:
            rows += map(asdict, procedure.store_given())
            procedure.take_steps()
        return rows

    def _check(self, models: list[Model], settings: Any, needs: list[Need]) -> None:
        """All the models, before the first is paid for."""
        ModelOptions(self.model_options).refuse_idle(models, vars(settings))
        for model, need in product(models, needs):
            require(model.served, need)

    def _chain(self, place: Place, study: str) -> Chain:
        return Chain(place, study, ModelOptions(self.model_options).for_step, self.progress)

    def _place(self, file: StudyFile, family: str, data: list[dict[str, str | None]]) -> Place:
        return self._named(self.name or _default_name(file, family, data, self.data))

    def _named(self, name: str) -> Place:
        if "~" in name:
            raise InputError(f"The run's name {name!r} contains ~, which marks superseded runs. Give another --name.")
        return Place(
            Store(self.store), name, shard=self.shard or (1, 1), budget=Budget(self.model_options.get("budget"))
        )

    def _models(self, *, write: bool = False) -> list[Model]:
        options = ModelOptions(self.model_options)
        return (options.of_writers() if write else options).subjects(self.model, self.model_info)


def _default_name(file: StudyFile, family: str, read: list[dict[str, str | None]], data: Any) -> str:
    """Named after the data, so that scoring another file starts another run."""
    sources = data if isinstance(data, list | tuple) else [data]
    if data is None:
        return file.name or file.study.name
    label = family[:8]
    if all(entry["sha256"] for entry in read) and not isinstance(data, dict):
        first = Path(sources[0]).resolve()
        stem = first.name if first.is_dir() else dataset_name(first)
        label = stem.replace("~", "-") + (f"+{len(sources) - 1}" if len(sources) > 1 else "")
    return (
        label
        if file.study.name in ("score", "generate") and not file.name
        else f"{file.name or file.study.name}-{label}"
    )
