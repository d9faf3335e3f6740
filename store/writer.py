"""Keeps finished work safe as it comes: spooled within seconds, and folded when there is enough."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from types import TracebackType
from typing import Self

import pyarrow as pa

from logitbook.store.errors import LogitbookError, StoreBusyError
from logitbook.store.records import Record
from logitbook.store.store import Store

log = logging.getLogger(__name__)

SECONDS_A_SAVE = 1.5  # how long finished work may wait for the spool

_TOKENS_A_FOLD = 200_000
# Each fold searches the stored results, so where tokens come fast it takes more of them.
_SECONDS_BETWEEN_FOLDS = 2.0
_MOST_TOKENS_A_FOLD = 1_000_000
_BYTES_A_TOKEN = 512  # of requests, that count as much towards a fold
_EXIT_PATIENCE_SECONDS = 2.0


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unfolded_tokens = 0
        self._folded_at = time.monotonic()

    def add_requests(self, design: str, part: int, batches: Iterable[pa.RecordBatch]) -> None:
        rows = (_keyed(batch, part=pa.scalar(part, pa.int32()), design=design) for batch in batches)
        n_bytes = self._store.spool.write("requests", rows, name=f"{design}-{part}")
        self._fold_if_due(n_bytes // _BYTES_A_TOKEN if part else 0)

    def add_vocabulary(self, vocabulary: str, tokens: pa.Table) -> None:
        self._store.spool.write("vocabularies", [_keyed(tokens, vocabulary=vocabulary)], name=vocabulary)

    def add(self, *records: Record) -> None:
        """Runs, scorers or the points of a curve."""
        for kind, alike in groupby(records, lambda record: type(record)):
            self._store.spool.write(kind.table, [pa.Table.from_pylist(list(map(vars, alike)), kind.schema())])

    def add_results(self, results: pa.Table) -> None:
        self._store.spool.write("results", [results])
        self._fold_if_due(int(results["n_tokens"].fill_null(0).to_numpy().sum()))

    def _fold_if_due(self, tokens: int) -> None:
        self._unfolded_tokens += tokens
        is_soon = time.monotonic() - self._folded_at < _SECONDS_BETWEEN_FOLDS
        if self._unfolded_tokens >= (_MOST_TOKENS_A_FOLD if is_soon else _TOKENS_A_FOLD):
            with suppress(StoreBusyError):
                self._store.fold()
            self._unfolded_tokens, self._folded_at = 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not (self._store.path.exists() and self._store.spool.files()):
            return
        try:
            self._store.fold(_EXIT_PATIENCE_SECONDS)
        except StoreBusyError as busy:
            log.warning(
                "%s Finished work is safe in %s, where logitbook sees it and plain DuckDB does not. "
                "Close that connection and run `logitbook status` to fold it in.",
                busy,
                self._store.spool.folder,
            )
        except LogitbookError:
            if error is None:  # Or the first fault, which is likely the cause, would be hidden.
                raise


def _keyed(rows: pa.Table | pa.RecordBatch, **keys: object) -> pa.Table | pa.RecordBatch:
    for column, key in keys.items():
        rows = rows.append_column(column, pa.repeat(key, len(rows)))
    return rows
