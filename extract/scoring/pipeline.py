"""Tokenising, computing and writing, each on its own thread."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.background import ahead
from logitbook.extract.engine.encoding import Encoded, Encoder
from logitbook.extract.engine.engine import Batch, Engine, Walk
from logitbook.extract.scoring.block import Block
from logitbook.extract.scoring.drafts import Drafts
from logitbook.store.records import Detail
from logitbook.store.writer import SECONDS_A_SAVE

_BATCHES_IN_FLIGHT = 16  # The model goes on while the writer folds.


class Collector:
    """Fills blocks with batches, and hands what is finished to the writer every second or two."""

    def __init__(self, deliver: Deliver, drafts: Drafts, scorer: str, detail: Detail, progress: tqdm) -> None:
        self._deliver = deliver
        self.drafts = drafts
        self.scorer = scorer
        self.detail = detail
        self._progress = progress
        self._unsaved: dict[Block, list[np.ndarray]] = {}
        self._saved_at = time.monotonic()
        self._done = float(progress.n)

    def begin(self, block: Block) -> None:
        self._unsaved.setdefault(block, [])  # Its drafts may have finished a request already.

    def receive(self, block: Block, batch: Batch) -> None:
        self.begin(block)
        block.fill(batch.slots, batch.readings())
        self._unsaved[block].append(batch.slots)
        owners = block.owners[batch.slots]
        self._done += float((1 / (block.offsets[owners + 1] - block.offsets[owners])).sum())
        self._progress.update(int(self._done) - self._progress.n)
        if time.monotonic() - self._saved_at >= SECONDS_A_SAVE:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        finished = [(block, chosen) for block in unsaved if len(chosen := block.take_finished())]
        if finished:
            results = pa.concat_tables(block.results(chosen, self.scorer, self.detail) for block, chosen in finished)
            self._deliver(results)
            self.drafts.discard(results["input"].to_pylist())
        for block, slots in unsaved.items():
            if slots:
                self.drafts.save(block, np.concatenate(slots))
        self._saved_at = time.monotonic()


def compute(blocks: Iterable[list[Encoded]], encoder: Encoder, engine: Engine, collector: Collector) -> None:
    layout = engine.layout(collector.detail)

    def planned() -> Iterator[tuple[Block, list[Walk]]]:
        for requests in blocks:
            block = Block(requests, encoder, layout)
            collector.drafts.restore(block)
            yield block, engine.plan(block.open_passes())

    in_flight: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1, "plan") as planning, ThreadPoolExecutor(1, "write") as writing:
        try:
            for block, walks in ahead(planned(), planning):
                in_flight.append(writing.submit(collector.begin, block))
                for batch in engine.run(walks, block.targets, layout):
                    in_flight.append(writing.submit(collector.receive, block, batch))
                    while in_flight and (in_flight[0].done() or len(in_flight) > _BATCHES_IN_FLIGHT):
                        in_flight.popleft().result()
            for future in in_flight:
                future.result()
        finally:  # Also after an error or Ctrl-C.
            writing.submit(collector.save).result()
