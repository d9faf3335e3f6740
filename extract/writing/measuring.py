"""One design on one instrument: what the store lacks is measured, with the keys and the spool of any job."""

import logging
import time
from collections.abc import Iterator
from itertools import batched

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.background import saving
from logitbook.extract.design import Design
from logitbook.extract.engine.encoding import Text
from logitbook.extract.job import Outcome
from logitbook.extract.pending import Pending
from logitbook.extract.progress import progress_bar, start
from logitbook.extract.recorder import Place, Recorder
from logitbook.extract.writing.instruments import Instrument
from logitbook.store.records import GIVEN, Detail, ScorerRecord, results_table
from logitbook.store.writer import Writer

log = logging.getLogger(__name__)

_TEXTS_A_BATCH = 40
_GIVEN_A_BATCH = 8192


def measure(design: Design, instrument: Instrument, place: Place, show_progress: bool) -> Outcome:
    started, recorder = time.perf_counter(), Recorder(design, instrument.label, instrument.key, place)
    n_computed = 0
    if not recorder.held.is_complete:
        [requests] = design.parts(None, 1)  # type: ignore[arg-type]
        pending, detail = recorder.pending(requests)
        place.store.create()
        is_shown = show_progress and instrument.kind != GIVEN
        with Writer(place.store) as writer, progress_bar(recorder.run, is_shown) as progress:
            writer.add(ScorerRecord(instrument.key, instrument.key, instrument.kind))
            recorder.add_part(0, requests, 0, writer)
            progress.total = n_computed = len(pending)
            _compute(pending, instrument, detail, writer, progress)
    seconds = round(time.perf_counter() - started, 2)
    return Outcome(place.name, instrument.label.name, design.n_requests, n_computed, 0, seconds)


def _compute(pending: Pending, instrument: Instrument, detail: Detail, writer: Writer, progress: tqdm) -> None:
    n_cut = 0
    with saving(lambda results: writer.add_results(pa.concat_tables(results))) as keep:
        for texts in _batches(pending, _GIVEN_A_BATCH if instrument.kind == GIVEN else _TEXTS_A_BATCH):
            columns = instrument.measure(texts)
            keep([results_table(instrument.key, [text.input for text in texts], detail, **columns)])
            n_cut += sum(map(bool, columns.get("n_cut", ())))
            if not progress.n:
                start(progress)
            progress.update(len(texts))
    if n_cut:
        log.warning("In %s requests, %s read only the start of the text.", f"{n_cut:,}", instrument.label.name)


def _batches(pending: Pending, size: int) -> Iterator[tuple[Text, ...]]:
    """Of similar lengths, so that they need little padding."""
    for block in pending.blocks():
        yield from batched(
            sorted(block, key=lambda text: (len(text.context), text.context, len(text.continuation))), size
        )
