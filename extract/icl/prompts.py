"""Demonstrations and a query as requests, and how many of the demonstrations fit a model."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, permutations

from logitbook.extract.icl.formats import Format, text_slots
from logitbook.extract.icl.settings import InContextSettings
from logitbook.extract.icl.tasks import Example
from logitbook.extract.messages import alternating, stored_messages, system_turn
from logitbook.extract.templates import Template
from logitbook.extract.trials import Request, Room
from logitbook.store.errors import InputError

CONTENT_FREE = ("N/A", "", "[MASK]")  # Zhao et al.'s (2021) inputs for calibration
_TOKENS_A_JOIN = 4  # Pieces may take this many more tokens together than apart.

Shown = Sequence[tuple[Example, str]]  # each demonstration, and the word that it is given


class Prompter:
    """A query is written exactly as a demonstration is. The channel form puts the label first, and scores the text."""

    def __init__(self, form: Format, n_texts: int, settings: InContextSettings, *, channel: bool = False) -> None:
        self._form, self._settings, self._channel = form, settings, channel
        self._slots = text_slots(n_texts)
        self._separator = settings.separator or ""
        self._is_chat = settings.chat or settings.system is not None
        (self._lead, slot), *inner, (self._cue, _), (self._tail, _) = _parts(form.template, self._slots)
        self._end = self._tail + self._separator
        self._body = Template((("", slot), *inner))
        self.body = lru_cache(maxsize=1 << 13)(self._written)
        self.fitting = lru_cache(maxsize=1 << 12)(self._fitting)

    def content_free(self, filler: str) -> str:
        return self._fill([filler] * len(self._slots))

    def requests(self, shown: Shown, body: str, words: Sequence[str]) -> list[Request]:
        """One for each word."""
        exchanges = [self._exchange(self.body(example), word) for example, word in shown]
        queries = [self._exchange(body, word, is_query=True) for word in words]
        needs_end = bool(self._unended(words))
        if self._is_chat:
            if needs_end:
                raise InputError(f"One of the labels {', '.join(words)} begins another. Choose other label_words.")
            return [Request("", answer, self._conversation(exchanges, question)) for question, answer in queries]
        opening = [self._form.instruction] if self._form.instruction else []
        before = self._separator.join([*opening, *map("".join, exchanges), ""])
        end = self._end if needs_end else ""
        return [
            Request(before + (stem := question.rstrip(" ")), question[len(stem) :] + answer + end)
            for question, answer in queries
        ]

    def require_ends(self, words: Sequence[str], room: Room) -> None:
        """T5's tokenizer drops the line breaks that would end a label."""
        for shorter, longer in () if self._is_chat else self._unended(words):
            if room.tokens(f" {shorter}{self._end}") <= room.tokens(f" {shorter}") < room.tokens(f" {longer}"):
                raise InputError(
                    f"The label {shorter!r} begins {longer!r} and would always win, as this model has no token for "
                    f"the separator {self._end!r} after it. Choose other label_words, or score the end-of-text token "
                    "with --set score_eos=true."
                )

    def _unended(self, words: Sequence[str]) -> list[tuple[str, str]]:
        """Unless something ends it, a label that begins another would always score higher."""
        return [] if self._channel or self._settings.score_eos else _beginnings(tuple(words))

    def _fitting(self, demonstrations: tuple[Example, ...], query: Example, words: tuple[str, ...], room: Room) -> int:
        """How many of the first demonstrations fit. Each counts with the longest label, whichever it is given."""
        longest = max(words, key=lambda word: room.tokens(self._cue + word))
        body = max(self.body(query), self.content_free(CONTENT_FREE[-1]), key=room.tokens)
        frame = room.tokens(self._lead + self._cue + longest + self._tail + self._separator) + _TOKENS_A_JOIN
        fixed = room.tokens(self._form.instruction) + room.tokens(body) + 2 * frame
        totals = list(accumulate(room.tokens(self.body(example)) + frame for example in demonstrations))
        surely = 0 if self._is_chat else bisect_right(totals, room.window - fixed)

        def is_too_long(count: int) -> bool:
            shown = [(example, longest) for example in demonstrations[:count]]
            return not room.fits(self.requests(shown, body, words)[words.index(longest)])

        if surely == len(demonstrations) or not is_too_long(len(demonstrations)):
            return len(demonstrations)
        return surely + bisect_right(range(surely + 1, len(demonstrations)), False, key=is_too_long)

    def _written(self, example: Example) -> str:
        return self._fill(list(map(self._form.ended, example.texts)))

    def _fill(self, texts: list[str]) -> str:
        return self._body.of(dict(zip(self._slots, texts, strict=True)))

    def _exchange(self, body: str, word: str, *, is_query: bool = False) -> tuple[str, str]:
        """(What is given, what is predicted)"""
        if self._channel:
            return f"{self._cue.lstrip()}{word}{self._tail}\n{self._lead}", body
        return self._lead + body + self._cue, word if is_query else word + self._tail

    def _conversation(self, exchanges: list[tuple[str, str]], question: str) -> str:
        texts = [*(text for given, predicted in exchanges for text in (given.rstrip(), predicted)), question.rstrip()]
        if self._form.instruction:
            texts[0] = f"{self._form.instruction}\n\n{texts[0]}"
        return stored_messages(system_turn(self._settings.system) + alternating(texts))


def _parts(template: str, slots: list[str]) -> list[tuple[str, str | None]]:
    """The fixed text before each slot, and that after the last."""
    parts: list[tuple[str, str | None]] = []
    for fixed, slot in Template.parse(template, [*slots, "label"], "The study").parts:
        before = parts.pop()[0] if parts and parts[-1][1] is None else ""
        parts.append((before + fixed, slot))
    return parts


@lru_cache(maxsize=1024)
def _beginnings(words: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(shorter, longer) for shorter, longer in permutations(words, 2) if longer.startswith(shorter)]
