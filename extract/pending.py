"""The requests that still have to be computed, in an order that keeps shared prefixes together."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.compressed import CompressedTable
from logitbook.extract.engine.encoding import TEXTS_A_CALL, Encoder, Text
from logitbook.extract.generation.decoding import Decoding

# A block's memory, roughly: ids for a character of context, and readings for a character that is scored.
_BLOCK_BYTES = 16 << 20
_BYTES_A_REQUEST = 2048
_BYTES_A_CONTEXT_CHARACTER = 2
# The order is unpacked a stretch at a time, and each may have to go through all the requests.
_BYTES_A_STRETCH = 16 << 20
_MOST_STRETCHES = 32
_TEMPLATE_ALLOWANCE = 1024  # tokens that a chat template may add


class Pending:
    def __init__(self, requests: CompressedTable, served: pa.Array, shard: tuple[int, int]) -> None:
        """A shard is a stretch of that order, whatever is stored already."""
        keys = ["messages", "context", "continuation"]
        order = pc.sort_indices(requests.select(keys), [(name, "ascending") for name in keys]).to_numpy()
        inputs = requests.column("input")
        own = np.array_split(order[_is_first(inputs)[order]], shard[1])[shard[0] - 1]
        self.n_distinct = len(own)
        self._requests = requests
        self._order = own[~pc.is_in(inputs, served).to_numpy()[own]].astype(np.int32)

    def __len__(self) -> int:
        return len(self._order)

    def blocks(self, reading_width: int = 25) -> Iterator[list[Text]]:
        """The first block is small, so that the model starts while the next is being tokenised."""
        size = _BLOCK_BYTES // 4
        for texts in self._stretches():
            scored, context = _bytes(texts["continuation"]), _bytes(texts["context"])
            context = np.maximum(context, _bytes(texts["messages"]))
            costs = np.cumsum(_BYTES_A_REQUEST + _BYTES_A_CONTEXT_CHARACTER * context + reading_width * scored)
            start = 0
            while start < len(texts):
                stop = max(start + 1, int(np.searchsorted(costs, (costs[start - 1] if start else 0) + size)))
                yield _as_texts(texts[start:stop])
                start, size = stop, _BLOCK_BYTES

    def doubtful(self, encoder: Encoder, skip: int) -> Iterator[list[Text]]:
        """The requests after the first `skip` that might be refused. A template may refuse a certain order of roles."""
        tried = {""}
        for texts in self._requests.filtered(Text._fields, self._order[skip:]):
            risky = _is_risky(texts, encoder)
            roles = pc.replace_substring_regex(texts["messages"], r'"content": "(?:[^"\\]|\\.)*"', "").fill_null("")
            for untried in set(roles.unique().to_pylist()) - tried:
                risky[roles.index(untried).as_py()] = True
                tried.add(untried)
            doubtful = texts.filter(risky)
            for start in range(0, len(doubtful), TEXTS_A_CALL):
                yield _as_texts(doubtful[start : start + TEXTS_A_CALL])

    def _stretches(self) -> Iterator[pa.Table]:
        pending_bytes = self._requests.nbytes * len(self) // max(len(self._requests), 1)
        for rows in np.array_split(self._order, min(pending_bytes // _BYTES_A_STRETCH + 1, _MOST_STRETCHES)):
            if len(rows):
                yield self._requests.take(Text._fields, rows)


def _is_risky(texts: pa.RecordBatch, encoder: Encoder) -> np.ndarray:
    """A token takes at least one byte."""
    context, messages = _bytes(texts["context"]), _bytes(texts["messages"])
    most_tokens = context + messages + _bytes(texts["continuation"]) + _TEMPLATE_ALLOWANCE * (messages > 0) + 8
    if texts["decoding"].null_count == 0:
        decodings = texts["decoding"].dictionary_encode()
        limits = np.array([Decoding.parse(decoding).max_new_tokens for decoding in decodings.dictionary.to_pylist()])
        risky = most_tokens + limits[decodings.indices] > encoder.window
    else:
        too_long = (most_tokens > encoder.window) & (context + messages > 0) & (not encoder.rules.truncate)
        risky = too_long | ~np.array(pc.match_substring_regex(texts["continuation"], r"[\pL\pN\pP]"))
    if encoder.rules.infill != "off":  # Texts may be too long without a context, or in an unknown script.
        is_ascii = pc.and_(pc.string_is_ascii(texts["context"]), pc.string_is_ascii(texts["continuation"]))
        risky |= (most_tokens > encoder.window) | ~np.array(is_ascii)
    return risky


def _bytes(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.array(pc.binary_length(texts).fill_null(0))


def _as_texts(rows: pa.Table | pa.RecordBatch) -> list[Text]:
    return list(map(Text, *(column.to_pylist() for column in rows.columns)))


def _is_first(values: pa.ChunkedArray) -> np.ndarray:
    """The sort is stable, so the first of equal values leads them."""
    order = pc.sort_indices(values).to_numpy()
    ranked, is_first = values.take(order), np.ones(len(values), bool)
    is_first[order[1:]] = pc.not_equal(ranked[1:], ranked[:-1]).to_numpy()
    return is_first
