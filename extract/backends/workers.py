"""Replicas of a model on Ray's workers. Each runs the local back end, and Ray hands out the work and retries it."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.backends.local import Local
from logitbook.extract.engine.encoding import Text
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.cluster import Cluster
from logitbook.extract.models.model import Label, Snapshot
from logitbook.extract.models.placement import Placement
from logitbook.extract.pending import Pending
from logitbook.extract.progress import start
from logitbook.store.errors import LogitbookError, first_line
from logitbook.store.records import Detail, ScorerRecord

_RETRIES = 3
_SECONDS_A_SHARE = 4  # Long enough to keep a GPU busy, and short enough that a kill loses little.
_FIRST_SHARE = 16  # texts


@contextmanager
def _explained() -> Iterator[None]:
    from ray.exceptions import RayError, RayTaskError

    try:
        with redirect_stdout(sys.stderr):  # Ray prints its news among the results.
            yield
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        cause = first_line(error)
        raise LogitbookError(f"Ray gave up on a worker. {cause} Finished work is stored.") from error


@dataclass
class Workers(Local):
    cluster: Cluster

    def blocks(self, pending: Pending, detail: Detail) -> Iterator[list[Text]]:
        """The workers tokenise."""
        self.check(pending, skip=0)
        yield from pending.blocks(self.reading_width(detail))

    @_explained()
    def record(self) -> ScorerRecord:
        ray = self.cluster.connect()
        return ray.get(ray.wait(list(self._loading))[0][0])

    @_explained()
    def compute(self, blocks: Iterator[list[Text]], detail: Detail, deliver: Deliver, progress: tqdm) -> None:
        ray = self.cluster.connect()
        pool, shares = ray.util.ActorPool([]), Shares(blocks)
        replicas = list((loading := self._loading).values())
        try:
            ray.wait(list(loading))
            while True:
                if loading:  # On a busy cluster, some replicas may never get a GPU. They get no work.
                    for loaded in ray.wait(list(loading), num_returns=len(loading), timeout=0)[0]:
                        pool.push(loading.pop(loaded))
                while pool.has_free() and (share := shares.take()):
                    pool.submit(lambda replica, texts: replica.compute.remote(texts, detail), share)
                if not pool.has_next():
                    return
                results, seconds = pool.get_next_unordered()
                deliver(results)
                shares.adjust(len(results), seconds)
                if not progress.n:
                    start(progress)
                progress.update(len(results))
        finally:  # The next model needs their GPUs.
            del self._loading
            for replica in replicas:
                ray.kill(replica)

    @cached_property
    def _loading(self) -> dict[Any, Any]:
        """Each replica, by the reference that is ready once it has loaded."""
        ray, source, label = self.cluster.connect(), self.snapshot.source, self.snapshot.label
        assert isinstance(source, Checkpoint)
        device = source.placement.chosen_device()
        n_replicas, resources = self.cluster.replicas(device)
        theirs = replace(source, name=label.address, placement=Placement(device, self.snapshot.dtype))
        model = Copy(label, theirs, self.snapshot.stock_layers, self.snapshot.fingerprint)
        work = self.rules, self.scorer, self.generates, self.is_fitted
        actor: Any = ray.remote(max_restarts=_RETRIES, max_task_retries=_RETRIES, **resources)(Replica)
        replicas = (actor.remote(model, work, max(int(resources["num_cpus"]), 1)) for _ in range(n_replicas))
        return {replica.record.remote(): replica for replica in replicas}


class Shares:
    """Stretches of the sorted texts, so that those with one prefix meet on one worker."""

    def __init__(self, blocks: Iterator[list[Text]]) -> None:
        self._blocks = blocks
        self._left: list[Text] = []
        self._size = _FIRST_SHARE

    def take(self) -> list[Text]:
        left = self._left or next(self._blocks, [])
        stop = min(self._size, len(left))
        while stop < min(2 * self._size, len(left)) and _has_same_prompt(left[stop - 1], left[stop]):
            stop += 1
        self._left = left[stop:]
        return left[:stop]

    def adjust(self, n_texts: int, seconds: float) -> None:
        self._size = max(1, min(int(n_texts * _SECONDS_A_SHARE / seconds), 8 * self._size, 1 << 20))


def _has_same_prompt(first: Text, second: Text) -> bool:
    return bool(first.context or first.messages) and (first.context, first.messages) == (
        second.context,
        second.messages,
    )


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
        self._drafts = TemporaryDirectory(prefix="logitbook-")
        logging.getLogger("logitbook").addHandler(logging.StreamHandler())

    @cached_property
    def _local(self) -> Local:
        import torch

        torch.set_num_threads(self._n_threads)
        local = Local(self._model.open(), *self._work, drafts=Path(self._drafts.name))  # type: ignore[misc]
        _ = local.snapshot.generator if local.generates else local.snapshot.engine
        return local

    def record(self) -> ScorerRecord:
        return self._local.record()

    def compute(self, texts: list[Text], detail: Detail) -> tuple[pa.Table, float]:
        """The results, and the seconds that they took."""
        local, started = self._local, time.perf_counter()
        results: list[pa.Table] = []
        local.compute(iter([local.encode(texts)]), detail, results.append, tqdm(disable=True))
        return pa.concat_tables(results), time.perf_counter() - started
