"""What runs on each of Ray's workers: the local back end, on the worker's own copy of the model."""

import logging
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.local import Local
from logitbook.extract.engine.encoding import Text
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.label import Label
from logitbook.extract.models.snapshot import Snapshot
from logitbook.store.errors import LogitbookError
from logitbook.store.records import Detail, ScorerRecord


@dataclass(frozen=True)
class Copy:
    """What a worker needs to open the coordinator's model from its own files."""

    label: Label
    source: Checkpoint
    stock_layers: bool
    fingerprint: str

    def open(self) -> Snapshot:
        snapshot = Snapshot(self.label, self.source, self.stock_layers)
        if snapshot.fingerprint != self.fingerprint:
            raise LogitbookError(f"A worker's files of {self.label.name} differ from those on this machine.")
        return snapshot


class Replica:
    """It loads at its first call, since an error in an actor's constructor would come back as its death."""

    def __init__(self, model: Copy, work: tuple[Any, ...], n_threads: int) -> None:
        self._model = model
        self._work = work
        self._n_threads = n_threads
        logging.getLogger("logitbook").addHandler(logging.StreamHandler())

    @cached_property
    def _local(self) -> Local:
        import torch

        torch.set_num_threads(self._n_threads)
        # `compute` gives it a folder for its drafts.
        local = Local(self._model.open(), *self._work, drafts=Path())  # type: ignore[misc]
        _ = local.snapshot.generator if local.generates else local.snapshot.engine
        return local

    def record(self) -> ScorerRecord:
        return self._local.record()

    def compute(self, texts: list[Text], detail: Detail) -> tuple[pa.Table, float]:
        """The results, and the seconds that they took."""
        local, started = self._local, time.perf_counter()
        results: list[pa.Table] = []
        with TemporaryDirectory(prefix="logitbook-") as drafts:  # Ray kills its workers, which would leave it behind.
            local.drafts = Path(drafts)
            local.compute(iter([local.encode(texts)]), detail, results.append, tqdm(disable=True))
        return pa.concat_tables(results), time.perf_counter() - started
