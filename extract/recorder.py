"""The store's account of a run: its settings, its model and its requests, each written once."""

import json
import logging
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

import pyarrow as pa

from logitbook.extract.backends.backend import Backend
from logitbook.extract.compressed import CompressedTable
from logitbook.extract.design import Design
from logitbook.extract.models.label import Label
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.pending import Pending
from logitbook.extract.served.budget import Budget
from logitbook.extract.settings import RULES_VERSION, Rules
from logitbook.store import Store
from logitbook.store.factors import type_of
from logitbook.store.holdings import Holdings, holdings, served
from logitbook.store.keys import digest
from logitbook.store.records import REQUESTS, Detail, RunRecord
from logitbook.store.writer import Writer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """Where work is filed: in a store, as a run or as one of a run's steps."""

    store: Store
    name: str
    parent: str = ""
    purpose: str = ""
    shard: tuple[int, int] = (1, 1)  # which of how many parts is computed here
    budget: Budget = field(default_factory=Budget)

    def step(self, design: str, scorer: str, purpose: str) -> Self:
        return replace(self, parent=f"{design}/{scorer}", purpose=purpose, shard=(1, 1))


def scorer_key(snapshot: AnyModel, rules: Rules) -> str:
    return digest(snapshot.fingerprint, snapshot.dtype, rules.changed_rules(), RULES_VERSION)


class Recorder:
    def __init__(self, design: Design, label: Label, scorer: str, place: Place) -> None:
        self.run = _run_record(design, label, scorer, place)
        self._store = place.store
        self._shard = place.shard
        self._detail = design.settings.detail
        self.held = Holdings()
        if self._store.path.exists():
            with self._store.read(copy_if_busy=True, views=()) as connection:
                self.held = holdings(connection, self.run, self._detail)

    def pending(self, requests: CompressedTable) -> tuple[Pending, Detail]:
        """What the store lacks, and the detail to compute it at."""
        keys, detail = pa.array([], pa.binary()), self._detail
        if self._store.path.exists():
            with self._store.read(copy_if_busy=True, views=()) as connection:
                keys, detail = served(connection, self.run.scorer, requests.select(["input"]), detail)
        return Pending(requests, keys, self._shard), detail

    def add_model(self, backend: Backend, writer: Writer) -> None:
        if (vocabulary := backend.vocabulary()) and vocabulary[0] not in self.held.vocabularies:
            writer.add_vocabulary(*vocabulary)
            self.held = replace(self.held, vocabularies=self.held.vocabularies | {vocabulary[0]})
        if not self.held.has_scorer:
            writer.add(backend.record())
            self.held = replace(self.held, has_scorer=True)

    def add_part(self, number: int, requests: CompressedTable, n_unplanned: int, writer: Writer) -> None:
        """The run's size grows by the requests that its design could not foresee."""
        if number not in self.held.parts:
            writer.add_requests(self.run.design, number, requests.batches(REQUESTS.names))
        self.run = replace(self.run, n_requests=self.run.n_requests + n_unplanned, started_at=_now())
        if self.run.n_requests > self.held.n_requests:
            writer.add(self.run)
        if self.held.displaced:
            log.warning(
                "The run %r had other data, settings or weights. Those results of %s stay, under a name that "
                "starts with %s~ (see `logitbook status`).",
                *(self.run.name, ", ".join(self.held.displaced), self.run.name),
            )
        self.held = replace(self.held, n_requests=max(self.run.n_requests, self.held.n_requests), displaced=())


def _run_record(design: Design, model: Label, scorer: str, place: Place) -> RunRecord:
    return RunRecord(
        name=place.name,
        parent=place.parent,
        purpose=place.purpose,
        model=model.name,
        scorer=scorer,
        design=digest(design.key, scorer) if design.is_sweep else design.key,
        family=design.family,
        study=design.study,
        n_requests=design.n_requests,
        item_limit=design.limit,
        settings=json.dumps(asdict(design.settings), default=str),
        data=json.dumps(design.data),
        notes=json.dumps(design.notes),
        factor_types=design.factor_types,
        word_factor_types=design.word_factor_types,
        revision=model.revision,
        step=model.training_step,
        model_info=model.info,
        model_info_types={column: type_of([value]) for column, value in model.info.items()},
        started_at=_now(),
    )


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
