"""Generated tokens as text: where it ends, and which part of it is the answer."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.generation.decoding import split_thinking
from logitbook.extract.generation.prompts import Prompt

_BROKEN = "\N{REPLACEMENT CHARACTER}"
_MOST_TOKENS_A_CHARACTER = 8


class Transcript(NamedTuple):
    text: str
    thinking: str | None
    spans: np.ndarray  # of the tokens, as characters of `text`: below 0 before it, and past its end after a stop


class Transcriber:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._pieces = vocabulary.spellings.pieces
        self.triggers = cache(self._triggers)
        self._hidden = cache(self._hidden_tokens)

    def has_stopped(self, prompt: Prompt, ids: Sequence[int]) -> bool:
        whole = self._spell(prompt, self._shown(prompt, ids))
        answer = whole[_split(prompt, whole)[1] :]
        return any(stop in answer for stop in prompt.decoding.stop)

    def transcribe(self, prompt: Prompt, ids: Sequence[int]) -> Transcript:
        shown = self._shown(prompt, ids)
        whole = self._spell(prompt, shown)
        thinking, start = _split(prompt, whole)
        found = [at for stop in prompt.decoding.stop if (at := whole.find(stop, start)) >= 0]
        running = self._vocabulary.spell_on(shown)
        spans = self._spans(ids, self._hidden(prompt.decoding.thinking), running)
        dropped = len(running) - len(whole)  # a space at the start of a reply
        return Transcript(whole[start : min(found, default=len(whole))], thinking, spans - dropped - start)

    def _triggers(self, stops: tuple[str, ...]) -> frozenset[int]:
        """The tokens that can complete a stop string. Only after these is the text looked at."""
        lasts = {stop[-1] for stop in stops} | {_BROKEN for stop in stops if not stop[-1].isascii()}
        return (
            frozenset(token for token, piece in self._pieces.items() if not lasts.isdisjoint(piece))
            if lasts
            else frozenset()
        )

    def _hidden_tokens(self, marks: tuple[str, ...]) -> frozenset[int]:
        vocabulary = self._vocabulary
        special = {token for token, name in vocabulary.special.items() if name not in marks}
        return frozenset(
            special | vocabulary.ends | ({vocabulary.unknown} if vocabulary.unknown is not None else set())
        )

    def _shown(self, prompt: Prompt, ids: Sequence[int]) -> list[int]:
        hidden = self._hidden(prompt.decoding.thinking)
        return [token for token in ids if token not in hidden]

    def _spell(self, prompt: Prompt, shown: list[int]) -> str:
        goes_on = prompt.source is None and prompt.text.messages is None
        return self._vocabulary.spell_on(shown) if goes_on else self._vocabulary.spell(shown)

    def _spans(self, ids: Sequence[int], hidden: frozenset[int], text: str) -> np.ndarray:
        """The tokens that make up one character all span it."""
        pieces = ["" if token in hidden else self._pieces.get(token, "") for token in ids]
        if "".join(pieces) == text:
            edges = np.array([0, *accumulate(map(len, pieces))])
            return np.column_stack([edges[:-1], edges[1:]])
        spans, first, at = np.zeros((len(ids), 2), np.int64), 0, 0
        for stop in range(1, len(ids) + 1):
            piece = self._vocabulary.spell_on([token for token in ids[first:stop] if token not in hidden])
            if text.startswith(piece, at) or stop == len(ids) or stop - first == _MOST_TOKENS_A_CHARACTER:
                end = min(at + len(piece), len(text))
                spans[first:stop], first, at = (at, end), stop, end
        return spans


def _split(prompt: Prompt, whole: str) -> tuple[str | None, int]:
    thinking, start = split_thinking(whole, prompt.decoding.thinking, is_open=prompt.is_thinking)
    return thinking, len(whole) - len(whole[start:].lstrip()) if prompt.decoding.skips_blanks else start
