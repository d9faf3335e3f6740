"""The forward passes that a request needs.

A request with n scored tokens fills n + 1 slots. Slot i holds the distribution that predicts its token i, and the last
slot the one after its last token, which says how likely the word is to end there.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitbook.extract.engine.encoding import Encoded, Encoder
from logitbook.extract.models.kinds import Kind


class Pass(NamedTuple):
    """One sequence. The outputs at positions start, start + 1... fill slots slot, slot + 1..."""

    ids: np.ndarray
    start: int
    n_reads: int
    slot: int
    source: np.ndarray | None = None
    n_masked: int = 0  # tokens from `start` on that are replaced by the mask


def passes(encoded: Encoded, slot: int, encoder: Encoder) -> Iterator[Pass]:
    if encoder.vocabulary.kind is Kind.MASKED:
        return _one_for_each_token(encoded, slot, encoder)
    return (_one_for_each_word if encoded.words else _left_to_right)(encoded, slot, encoder)


def _left_to_right(encoded: Encoded, slot: int, encoder: Encoder) -> Iterator[Pass]:
    """Windows `stride` tokens apart. Each scores the tokens that no earlier one has."""
    ids, prefix = encoded.ids, np.array(encoded.prefix, np.int32)
    room = encoder.window - len(prefix)
    token = max(encoded.first, 1 - len(prefix))  # Nothing predicts a first token that has no start token.
    for begin in range(0, len(ids), encoder.stride):
        end = min(begin + room, len(ids))
        stop = end + (end == len(ids))
        sequence = np.concatenate([prefix, ids[begin:end]])
        yield Pass(
            sequence, len(prefix) + token - begin - 1, stop - token, slot + token - encoded.first, encoded.source
        )
        if end == len(ids):
            return
        token = end


def _one_for_each_word(encoded: Encoded, slot: int, encoder: Encoder) -> Iterator[Pass]:
    """The word is a gap in the encoder's text. The sentinel ends the decoder's prefix and starts the suffix."""
    ids, (sentinel, *suffix) = encoded.ids.tolist(), encoder.suffix
    starts = np.unique(encoded.words or [], return_index=True)[1].tolist()
    for start, stop in pairwise([*starts, len(ids)]):
        prefix = encoded.prefix[:-1] if start == 0 and encoder.rules.infill == "paper" else encoded.prefix
        source = np.array([*encoder.vocabulary.prefix, *ids[:start], sentinel, *ids[stop:], *suffix], np.int32)
        yield Pass(
            np.array(prefix + ids[start : stop - 1], np.int32), len(prefix) - 1, stop - start, slot + start, source
        )


def _one_for_each_token(encoded: Encoded, slot: int, encoder: Encoder) -> Iterator[Pass]:
    """Pseudo-log-likelihood (Salazar et al. 2020). Kauf and Ivanova (2023) also mask the rest of the word."""
    ids, words, stride = encoded.ids, encoded.words or [], encoder.stride
    room = encoder.window - len(encoded.prefix) - len(encoder.suffix)
    windows: dict[int, np.ndarray] = {}
    for token in range(encoded.first, len(ids)):
        # Of the windows that hold the token, take the one where it is nearest the middle.
        begin = max(0, min((token - (room - stride) // 2) // stride * stride, len(ids) - room))
        if begin not in windows:
            shown = ids[begin : begin + room].tolist()
            windows[begin] = np.array([*encoded.prefix, *shown, *encoder.suffix], np.int32)
        hidden_to = token + 1
        if encoder.rules.pll == "within-word-l2r":
            while hidden_to < min(len(ids), begin + room) and words[hidden_to] == words[token]:
                hidden_to += 1
        position = len(encoded.prefix) + token - begin
        yield Pass(windows[begin], position, 1, slot + token - encoded.first, n_masked=hidden_to - token)
