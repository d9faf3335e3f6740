"""One design on one model: find what the store lacks, compute it and record the run."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

from logitbook.extract.backends.choice import backend_for
from logitbook.extract.compressed import CompressedTable
from logitbook.extract.design import Design
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.pending import Pending
from logitbook.extract.progress import progress_bar
from logitbook.extract.recorder import Place, Recorder, scorer_key
from logitbook.extract.served.choices import in_text
from logitbook.extract.served.model import ServedModel
from logitbook.store.errors import StoreBusyError
from logitbook.store.records import Detail
from logitbook.store.writer import Writer

log = logging.getLogger(__name__)

_DELIVERIES_A_FOLD = 1000  # A server's replies are spooled one by one, and each file slows the readers.
_RESULT_FLAGS = ("merged_join", "has_unknown", "has_special", "n_cut")
_FLAG_MEANINGS = {
    "merged_join": "a token spans the join of context and continuation, and is scored whole. Is a space missing?",
    "has_unknown": "some text became the unknown token, so different texts may tie.",
    "has_special": "some text was read as one of the model's special tokens.",
    "n_cut": "the context was cut from the left to fit the window.",
    "real_k": "the last demonstrations were left out to fit the window, so there are fewer than k.",
}


@dataclass(frozen=True)
class Outcome:
    run: str
    model: str
    requests: int
    computed: int  # distinct texts that were not stored yet
    tokens: int
    seconds: float


@dataclass(frozen=True)
class Part:
    number: int
    requests: CompressedTable
    pending: Pending
    detail: Detail

    def count(self, flag: str) -> int:
        return _sum(self.requests.column(flag))


class Job:
    def __init__(self, design: Design, snapshot: AnyModel, place: Place) -> None:
        if isinstance(snapshot, ServedModel) and snapshot.answers_in_text(design):
            design = in_text(design)
        self.design = design
        self.store = place.store
        self._recorder = Recorder(design, snapshot.label, scorer_key(snapshot, design.settings), place)
        self.run = self._recorder.run
        self.backend = backend_for(snapshot, design, self.run.scorer, place.store, place.budget)
        self._tally: Counter[str] = Counter()

    def parts(self, share: float = 1) -> Iterator[Part]:
        for number, requests in enumerate(self.design.parts(self.backend.room, share)):
            yield Part(number, requests, *self._recorder.pending(requests))

    def execute(self, show_progress: bool) -> Outcome:
        started, tally = time.perf_counter(), self._tally
        with Writer(self.store) as writer, progress_bar(self.run, show_progress) as progress:
            parts = () if self._recorder.held.is_complete else self._unfinished_parts(writer, progress)
            for detail, alike in groupby(parts, lambda part: part.detail):
                self._compute(alike, detail, writer, progress)
        for flag, meaning in _FLAG_MEANINGS.items():
            if tally[flag]:
                log.warning("In %s requests (%s), %s", f"{tally[flag]:,}", flag, meaning)
        seconds, n_requests = round(time.perf_counter() - started, 2), self._recorder.held.n_requests
        return Outcome(self.run.name, self.run.model, n_requests, tally["computed"], tally["tokens"], seconds)

    def _unfinished_parts(self, writer: Writer, progress: tqdm) -> Iterator[Part]:
        for part in self.parts():
            self._tally.update(computed=len(part.pending), real_k=part.count("is_cut"))
            progress.total += part.count("is_unplanned") + len(part.pending) - len(part.requests)
            if part.pending:
                yield part
            else:
                self.store.create()
                self._recorder.add_part(part.number, part.requests, part.count("is_unplanned"), writer)

    def _compute(self, parts: Iterator[Part], detail: Detail, writer: Writer, progress: tqdm) -> None:
        def blocks() -> Iterator[Any]:
            """All that can be refused is refused before the weights load and before the run is recorded."""
            for part in parts:
                own = self.backend.blocks(part.pending, detail)
                first = next(own)
                self.store.create()
                self._recorder.add_model(self.backend, writer)
                self._recorder.add_part(part.number, part.requests, part.count("is_unplanned"), writer)
                yield first
                yield from own

        def deliver(results: pa.Table) -> None:
            writer.add_results(results)
            self._tally.update({flag: _sum(results[flag].cast(pa.bool_())) for flag in _RESULT_FLAGS})
            self._tally.update(tokens=_sum(results["n_tokens"]), deliveries=1)
            if self._tally["deliveries"] % _DELIVERIES_A_FOLD == 0:
                with suppress(StoreBusyError):
                    self.store.fold()

        later = blocks()
        self.backend.compute(chain([next(later)], later), detail, deliver, progress)
        progress.update(self._tally["computed"] - progress.n)


def _sum(values: pa.ChunkedArray) -> int:
    return pc.sum(values, min_count=0).as_py()
