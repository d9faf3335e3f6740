"""Which back end runs a model."""

from logitbook.extract.backends.backend import Backend
from logitbook.extract.backends.local import Local
from logitbook.extract.backends.workers import Workers
from logitbook.extract.design import Design
from logitbook.extract.models.model import Snapshot
from logitbook.store import Store


def backend_for(snapshot: Snapshot, design: Design, scorer: str, store: Store) -> Backend:
    work = snapshot, design.settings, scorer, design.generates, design.is_sweep, store.spool.folder / "drafts"
    cluster = snapshot.source.placement.cluster
    return Workers(*work, cluster) if cluster else Local(*work)
