"""Replicas of a model on Ray's workers. Each runs the local back end, and Ray hands out the work and retries it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.backends.local import Local
from logitbook.extract.backends.replica import Copy, Replica
from logitbook.extract.engine.encoding import Text
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.cluster import Cluster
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
