"""From a request to the token ids that a generation starts from."""

from dataclasses import dataclass
from itertools import batched, groupby

import numpy as np

from logitbook.extract.engine.encoding import TEXTS_A_CALL, Encoder, Text, TooLongError
from logitbook.extract.generation.decoding import Decoding, opens_thinking
from logitbook.extract.models.kinds import Kind
from logitbook.store.errors import InputError


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    text: Text
    decoding: Decoding
    ids: np.ndarray  # what the model goes on from: never empty
    source: np.ndarray | None  # an encoder's input
    is_thinking: bool  # whether the chat template has opened the thinking
    n_cut: int
    has_unknown: bool
    has_special: bool

    @property
    def lengths(self) -> tuple[int, int]:
        return len(self.ids), 0 if self.source is None else len(self.source)

    @property
    def seed(self) -> int:
        return int(self.decoding.draws_of(self.text.context, self.text.messages)[:15], 16)


class PromptEncoder:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._vocabulary = encoder.vocabulary
        if encoder.vocabulary.kind is Kind.MASKED:
            raise InputError(f"{encoder.vocabulary.model_name} is a masked model, which cannot generate.")

    def encode(self, texts: list[Text]) -> list[Prompt]:
        prompts: list[Prompt] = []
        for is_chat, alike in groupby(texts, lambda text: text.messages is not None):
            for batch in batched(alike, TEXTS_A_CALL):
                distinct = {(text.context, text.messages): text for text in batch}  # Samples share a prompt.
                shown = list(map(self._encoder.prompt, distinct.values()))
                encodings = self._vocabulary.encode_sorted(
                    shown, special_tokens=is_chat or self._encoder.rules.special_tokens
                )
                read = dict(zip(distinct, zip(shown, (one.ids for one in encodings), strict=True), strict=True))
                prompts += [self._prompt(text, *read[text.context, text.messages]) for text in batch]
        return prompts

    def _prompt(self, text: Text, shown: str, body: list[int]) -> Prompt:
        encoder, vocabulary, decoding = self._encoder, self._vocabulary, Decoding.parse(text.decoding or "")
        if vocabulary.kind is Kind.SEQ2SEQ:
            self._fit(text, encoder.start, [], decoding.max_new_tokens)
            kept, n_cut = self._fit(text, vocabulary.prefix, body, 0, encoder.suffix)
            ids, source = encoder.start, np.array(kept or encoder.start, np.int32)
        else:
            start, rest = encoder.start if encoder.start_rule == "always" or not body else [], body
            if text.messages is not None:  # The template brings its own.
                start, rest = (body[:1], body[1:]) if body[:1] == [vocabulary.bos] else ([], body)
            (ids, n_cut), source = self._fit(text, start, rest, decoding.max_new_tokens), None
        if not ids:
            raise InputError(f"{text.where}: the prompt is empty, and {vocabulary.model_name} has no start token.")
        return Prompt(
            text=text,
            decoding=decoding,
            ids=np.array(ids, np.int32),
            source=source,
            is_thinking=opens_thinking(shown, decoding.thinking),
            n_cut=n_cut,
            has_unknown=vocabulary.unknown is not None and vocabulary.unknown in body,
            has_special=encoder.has_special(text, body),
        )

    def _fit(
        self, text: Text, start: list[int], body: list[int], n_new: int, end: list[int] | None = None
    ) -> tuple[list[int], int]:
        """The ids, and how many were cut from the left. A prompt is never cut to nothing."""
        window, end = self._encoder.window, end or []
        excess = max(len(start) + len(body) + len(end) + n_new - window, 0)
        if excess and not (self._encoder.rules.truncate and excess < len(body)):
            cutting = ", or let it be cut from the left with --set truncate=true" if excess < len(body) else ""
            raise TooLongError(
                f"{text.where}: item {text.item!r} needs {window + excess} tokens, {n_new} of them new, and the window "
                f"of {self._vocabulary.model_name} is {window}. Lower --max-new-tokens or shorten the prompt{cutting}."
            )
        return [*start, *body[excess:], *end], excess
