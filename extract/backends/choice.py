"""Which back end runs a model."""

from logitbook.extract.backends.backend import Backend
from logitbook.extract.backends.local import Local
from logitbook.extract.backends.served import Served
from logitbook.extract.backends.workers import Workers
from logitbook.extract.design import Design
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.served.budget import Budget
from logitbook.extract.served.model import ServedModel
from logitbook.store import Store


def backend_for(snapshot: AnyModel, design: Design, scorer: str, store: Store, budget: Budget) -> Backend:
    if isinstance(snapshot, ServedModel):
        return Served(snapshot, design, scorer, store, budget)
    work = snapshot, design.settings, scorer, design.generates, design.is_sweep, store.spool.folder / "drafts"
    cluster = snapshot.source.placement.cluster
    return Workers(*work, cluster) if cluster else Local(*work)
