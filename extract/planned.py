"""Trials as the rows of a table, one for each request."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import pyarrow as pa

from logitbook.extract.compressed import CompressedTable
from logitbook.extract.data.limits import MOST_TEXT_CHARACTERS
from logitbook.extract.trials import Trial
from logitbook.store.errors import InputError
from logitbook.store.keys import input_key
from logitbook.store.records import REQUESTS

_SCHEMA = pa.schema(
    [
        *REQUESTS,
        ("dataset", pa.string()),
        ("where", pa.string()),
        ("is_cut", pa.bool_()),
        ("is_unplanned", pa.bool_()),
        ("version_of", pa.string()),
    ]
)
_REQUESTS_A_BATCH = 2048  # A design's key depends on it.


class Planned(NamedTuple):
    request_id: int
    trial_id: int
    item: str
    input: bytes
    context: str
    continuation: str
    messages: str | None
    decoding: str | None
    factors: dict[str, str]
    words: list[str] | None
    word_factors: list[dict[str, str]] | None
    dataset: str
    where: str
    is_cut: bool
    is_unplanned: bool
    version_of: str | None


def planned(trials: Iterable[Trial], ids_a_trial: int = 0) -> Iterator[Planned]:
    request_id = 0
    for trial_id, trial in enumerate(trials):
        if trial.number is not None:
            trial_id, request_id = trial.number, trial.number * ids_a_trial
        for request in trial.requests:
            if len(request.messages or request.context) + len(request.continuation) > MOST_TEXT_CHARACTERS:
                raise InputError(f"{trial.where}: a text may have at most {MOST_TEXT_CHARACTERS:,} characters.")
            factors = {name: value for name, value in request.factors.items() if name.lower() != "dataset"}
            key, decoding = (request.decoding.key, request.decoding.stored) if request.decoding else (None, None)
            words = request.words
            yield Planned(
                request_id,
                trial_id,
                trial.item,
                input_key(request.context, request.continuation, request.messages, key),
                request.context,
                request.continuation,
                request.messages,
                decoding,
                {"dataset": trial.dataset, **factors},
                None if words is None else [word.text for word in words],
                None if words is None else [word.factors for word in words],
                trial.dataset,
                trial.where,
                trial.is_cut,
                trial.is_unplanned,
                trial.version_of,
            )
            request_id += 1


def tabulated(requests: Iterable[Planned], note: Callable[[Sequence[Planned]], None] | None = None) -> CompressedTable:
    """`note` sees each batch as it passes."""

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in batched(requests, _REQUESTS_A_BATCH):
            if note:
                note(batch)
            yield pa.record_batch(dict(zip(Planned._fields, zip(*batch, strict=True), strict=True)), _SCHEMA)

    return CompressedTable(batches(), _SCHEMA)
