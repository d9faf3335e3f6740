"""The requests that still have to be computed, in an order that keeps shared prefixes together."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.engine.encoding import Encoder, Text
from logitbook.extract.generation.decoding import Decoding

# A block's memory, roughly: ids for a character of context, and readings for a character that is scored.
_BLOCK_BYTES = 16 << 20
_BYTES_A_REQUEST = 2048
_BYTES_A_CONTEXT_CHARACTER = 2
_TEMPLATE_ALLOWANCE = 1024  # tokens that a chat template may add


class Pending:
    def __init__(self, requests: pa.Table, served: pa.Array, shard: tuple[int, int]) -> None:
        """A shard is a stretch of that order, whatever is stored already."""
        texts = requests.select(Text._fields)
        keys = [(name, "ascending") for name in ("messages", "context", "continuation")]
        order = pc.sort_indices(texts, keys).to_numpy().astype(np.int64)
        own = np.array_split(order[np.isin(order, _first_occurrences(texts["input"]))], shard[1])[shard[0] - 1]
        self.n_distinct = len(own)
        self._texts = texts  # Never copied whole: `_order` picks the rows.
        self._order = own[~pc.is_in(texts["input"], served).to_numpy()[own]]

    def __len__(self) -> int:
        return len(self._order)

    def blocks(self, reading_width: int = 25) -> Iterator[list[Text]]:
        """The first block is small, so that the model starts while the next is being tokenised."""
        scored, context = self._bytes("continuation"), np.maximum(self._bytes("context"), self._bytes("messages"))
        costs = np.cumsum(_BYTES_A_REQUEST + _BYTES_A_CONTEXT_CHARACTER * context + reading_width * scored)
        start, size = 0, _BLOCK_BYTES // 4
        while start < len(self):
            stop = max(start + 1, int(np.searchsorted(costs, (costs[start - 1] if start else 0) + size)))
            yield self._take(self._order[start:stop])
            start, size = stop, _BLOCK_BYTES

    def doubtful(self, encoder: Encoder, skip: int) -> Iterator[list[Text]]:
        """The requests after the first `skip` that might be refused: a token takes at least one byte."""
        context, messages = self._bytes("context"), self._bytes("messages")
        most_tokens = context + messages + self._bytes("continuation") + _TEMPLATE_ALLOWANCE * (messages > 0) + 8
        too_long = (most_tokens > encoder.window) & (context + messages > 0) & (not encoder.rules.truncate)
        letterless = ~self._own(pc.match_substring_regex(self._texts["continuation"], r"[\pL\pN\pP]"))
        risky = too_long | letterless
        if self._texts["decoding"].null_count == 0:
            decodings = self._texts["decoding"].unique()
            limits = np.array([Decoding.parse(decoding).max_new_tokens for decoding in decodings.to_pylist()])
            n_new = limits[self._own(pc.index_in(self._texts["decoding"], decodings))]
            risky = most_tokens + n_new > encoder.window
        if encoder.rules.infill != "off":  # Texts may be too long without a context, or in an unknown script.
            foreign = [~self._own(pc.string_is_ascii(self._texts[part])) for part in ("context", "continuation")]
            risky |= (most_tokens > encoder.window) | np.logical_or(*foreign)
        doubtful = np.union1d(np.flatnonzero(risky), self._one_of_each_chat())
        doubtful = doubtful[doubtful >= skip]
        for start in range(0, len(doubtful), 256):
            yield self._take(self._order[doubtful[start : start + 256]])

    def _one_of_each_chat(self) -> np.ndarray:
        """A template may refuse a certain order of roles."""
        roles = pc.replace_substring_regex(self._texts["messages"], r'"content": "(?:[^"\\]|\\.)*"', "")
        return _first_occurrences(roles.fill_null("").take(self._order))

    def _bytes(self, column: str) -> np.ndarray:
        return self._own(pc.binary_length(self._texts[column]).fill_null(0))

    def _own(self, values: pa.ChunkedArray) -> np.ndarray:
        return values.to_numpy()[self._order]

    def _take(self, rows: np.ndarray) -> list[Text]:
        """Batch by batch, since Arrow's own `take` first joins a table's batches into a copy."""
        batches = self._texts.to_batches()
        firsts = np.cumsum([0, *map(len, batches)])
        homes = np.searchsorted(firsts, rows, "right") - 1
        parts = [batches[home].take(rows[homes == home] - firsts[home]) for home in np.unique(homes)]
        taken = pa.Table.from_batches(parts).take(np.argsort(np.argsort(homes, kind="stable")))
        return list(map(Text, *(column.to_pylist() for column in taken.columns)))


def _first_occurrences(values: pa.ChunkedArray) -> np.ndarray:
    return np.unique(pc.index_in(values, values.unique()).to_numpy(), return_index=True)[1]
