"""One design on one instrument: what the store lacks is measured, with the keys and the spool of any job."""

import logging
import time
from itertools import batched

import pyarrow as pa

from logitbook.extract.design import Design
from logitbook.extract.job import Outcome
from logitbook.extract.progress import progress_bar, start
from logitbook.extract.recorder import Place, Recorder
from logitbook.extract.writing.instruments import Instrument
from logitbook.store.records import GIVEN, ScorerRecord, results_table
from logitbook.store.writer import SECONDS_A_SAVE, Writer

log = logging.getLogger(__name__)

_TEXTS_A_BATCH = 40
_GIVEN_A_BATCH = 8192


def measure(design: Design, instrument: Instrument, place: Place, show_progress: bool) -> Outcome:
    started, recorder = time.perf_counter(), Recorder(design, instrument.label, instrument.key, place)
    n_computed = n_cut = 0
    if not recorder.held.is_complete:
        [requests] = design.parts(None, 1)  # type: ignore[arg-type]
        pending, detail = recorder.pending(requests)
        place.store.create()
        is_given = instrument.kind == GIVEN
        with Writer(place.store) as writer, progress_bar(recorder.run, show_progress and not is_given) as progress:
            writer.add(ScorerRecord(instrument.key, instrument.key, instrument.kind))
            recorder.add_part(0, requests, 0, writer)
            progress.total = n_computed = len(pending)
            unsaved, saved_at = [], time.monotonic()
            try:
                for block in pending.blocks():
                    block.sort(key=lambda text: (len(text.context), text.context, len(text.continuation)))
                    for texts in batched(block, _GIVEN_A_BATCH if is_given else _TEXTS_A_BATCH):
                        columns = instrument.measure(texts)
                        unsaved.append(results_table(instrument.key, [t.input for t in texts], detail, **columns))
                        n_cut += sum(map(bool, columns.get("n_cut", ())))
                        if not progress.n:
                            start(progress)
                        progress.update(len(texts))
                        if time.monotonic() - saved_at >= SECONDS_A_SAVE:
                            writer.add_results(pa.concat_tables(unsaved))
                            unsaved, saved_at = [], time.monotonic()
            finally:
                if unsaved:
                    writer.add_results(pa.concat_tables(unsaved))
    if n_cut:
        log.warning("In %s requests, %s read only the start of the text.", f"{n_cut:,}", instrument.label.name)
    seconds = round(time.perf_counter() - started, 2)
    return Outcome(place.name, instrument.label.name, design.n_requests, n_computed, 0, seconds)
