"""From readings to the store's columns, for scored and generated tokens alike."""

import numpy as np
import pyarrow as pa

from logitbook.extract.engine.ranges import ranges
from logitbook.extract.engine.readings import ENTROPY, LOG_NORMALIZER, LOGIT, RANK, Layout
from logitbook.store.records import TOKEN


def token_lists(
    readings: np.ndarray, ids: np.ndarray, spans: np.ndarray, word_ends: np.ndarray, bounds: np.ndarray, layout: Layout
) -> dict[str, object]:
    """The columns `tokens`, `logprob` and `n_tokens`. Result r has the tokens from bounds[r] up to bounds[r + 1]."""
    unscored = np.isnan(readings[:, LOGIT])  # a first token with nothing before it

    def lists(columns: slice, dtype: type, wanted: bool = True) -> pa.Array:
        kept = readings[~unscored, columns]
        offsets = np.concatenate([[0], (~unscored).cumsum() * kept.shape[1]])
        absent = pa.array(unscored | (not wanted))
        return pa.LargeListArray.from_arrays(offsets, kept.astype(dtype, copy=False).ravel(), mask=absent)

    columns = {
        "position": ranges(np.zeros_like(bounds[1:]), np.diff(bounds)),
        "token_id": ids,
        "char_start": spans[:, 0],
        "char_end": spans[:, 1],
        "logit": nan_as_null(readings[:, LOGIT]),
        "log_normalizer": nan_as_null(readings[:, LOG_NORMALIZER]),
        "rank": nan_as_null(readings[:, RANK]),
        "entropy": nan_as_null(readings[:, ENTROPY]),
        "word_end_logprob": nan_as_null(word_ends),
        "top_ids": lists(layout.top_ids, np.int32),
        "top_logits": lists(layout.top_logits, np.float32),
        "logits": lists(layout.logits, np.float32, layout.n_logits > 0),
    }
    tokens = pa.table(columns).cast(pa.schema(TOKEN)).to_struct_array().combine_chunks()
    logprobs = readings[:, LOGIT].astype(np.float64) - readings[:, LOG_NORMALIZER]
    logprobs[unscored] = 0
    n_tokens = np.add.reduceat(~unscored, bounds[:-1], dtype=np.int32)
    return {
        "tokens": pa.ListArray.from_arrays(bounds.astype(np.int32), tokens),
        "logprob": pa.array(np.add.reduceat(logprobs, bounds[:-1]), mask=n_tokens == 0),
        "n_tokens": n_tokens,
    }


def nan_as_null(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))
