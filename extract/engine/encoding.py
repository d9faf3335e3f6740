"""From a request's text to token ids, and which of them are scored."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import batched
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from logitbook.extract.engine.chat import render_chat
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.models.kinds import Kind
from logitbook.extract.settings import Rules
from logitbook.store.errors import InputError

DEFAULT_WINDOW = 2048
TEXTS_A_CALL = 256  # The tokenizer's own records are many times the size of the ids.


class Text(NamedTuple):
    input: bytes
    item: str
    where: str
    context: str
    continuation: str
    messages: str | None
    decoding: str | None = None


class TooLongError(InputError):
    """A request does not fit the model's window."""


@dataclass(slots=True)
class Encoded:
    text: Text
    prefix: list[int]  # stands at the start of every window
    ids: np.ndarray
    first: int  # ids[first:] are scored
    spans: list[tuple[int, int]]  # of those, as characters of the continuation
    n_bytes: int
    merged_join: bool
    has_unknown: bool
    has_special: bool
    n_cut: int = 0
    source: np.ndarray | None = None  # an encoder's input
    words: list[int] | None = None  # for masks and gaps: the word that each id belongs to


class Encoder:
    def __init__(self, vocabulary: Vocabulary, rules: Rules) -> None:
        self.vocabulary = vocabulary
        self.rules = rules
        name, kind, limit = vocabulary.model_name, vocabulary.kind, vocabulary.position_limit
        self.window = rules.window or limit or DEFAULT_WINDOW
        self.stride = rules.stride or self.window // 2
        self.suffix = [] if kind is Kind.CAUSAL else vocabulary.suffix  # ends the input of an encoder
        self.predicts_boundaries = kind is not Kind.MASKED
        self._eos = [vocabulary.eos] if rules.score_eos and vocabulary.eos is not None else []
        self.start, self.start_rule = self._choose_start()
        if limit and self.window > limit:
            raise InputError(f"The window of {name} is at most {limit} tokens.")
        if self.stride > (widest := self.window - max(len(self.start) + len(self.suffix) * (kind is Kind.MASKED), 1)):
            raise InputError(f"With a window of {self.window} tokens, the stride can be at most {widest}.")
        if rules.score_eos and (kind is Kind.MASKED or not self._eos):
            raise InputError(f"{name} predicts no end-of-text token, so score_eos does not apply.")

    def _choose_start(self) -> tuple[list[int], str]:
        vocabulary, rule = self.vocabulary, self.rules.start_token
        if vocabulary.kind is not Kind.CAUSAL:
            return vocabulary.prefix if vocabulary.kind is Kind.MASKED else vocabulary.decoder_prefix, "always"
        start = vocabulary.prefix or ([] if vocabulary.bos is None else [vocabulary.bos])
        if rule == "never" or not start:
            return [], "never"
        return start, "always" if rule == "always" or vocabulary.prefix else "without context"

    def prompt(self, text: Text) -> str:
        """What the model reads before the continuation."""
        if text.messages is None:
            return text.context
        if not self.vocabulary.tokenizer.chat_template or self.vocabulary.kind is not Kind.CAUSAL:
            raise InputError(f"{text.where}: this is a chat, but {self.vocabulary.model_name} has no chat template.")
        return render_chat(self.vocabulary.tokenizer, text.messages, self.rules.chat_date, text.where)

    def encode(self, texts: list[Text]) -> list[Encoded]:
        """Tokenise, and fit each request into the window or refuse it."""
        return [self.fit(encoded) for encoded in self.tokenise(texts)]

    def tokenise(self, texts: list[Text]) -> list[Encoded]:
        method = self._apart if self.vocabulary.kind is Kind.SEQ2SEQ else self._joined
        return [encoded for batch in batched(texts, TEXTS_A_CALL) for encoded in method(list(batch))]

    def _joined(self, texts: list[Text]) -> list[Encoded]:
        """Context and continuation are tokenised as one text, as the model would meet them."""
        prompts = [self.prompt(text) for text in texts]
        wholes = [prompt + text.continuation for prompt, text in zip(prompts, texts, strict=True)]
        chat = any(text.messages is not None for text in texts)
        encodings = self.vocabulary.encode_sorted(wholes, special_tokens=self.rules.special_tokens or chat)
        if chat and not self.rules.special_tokens:  # Files with and without chats can share a run.
            plain = [index for index, text in enumerate(texts) if text.messages is None]
            redone = self.vocabulary.encode([wholes[index] for index in plain], special_tokens=False)
            for index, encoding in zip(plain, redone, strict=True):
                encodings[index] = encoding
        return [self._locate(*parts) for parts in zip(texts, wholes, encodings, strict=True)]

    def _apart(self, texts: list[Text]) -> list[Encoded]:
        vocabulary, special_tokens = self.vocabulary, self.rules.special_tokens
        prompts = [self.prompt(text).rstrip(" ") for text in texts]
        targets = [text.context[len(prompt) :] + text.continuation for prompt, text in zip(prompts, texts, strict=True)]
        distinct = list(dict.fromkeys(prompts))
        sources = dict(zip(distinct, vocabulary.encode_sorted(distinct, special_tokens=special_tokens), strict=True))
        encodings = vocabulary.encode(targets, special_tokens=special_tokens)
        results = [self._locate(*parts) for parts in zip(texts, targets, encodings, strict=True)]
        for encoded, prompt in zip(results, prompts, strict=True):
            ids = sources[prompt].ids
            encoded.source = np.array([*vocabulary.prefix, *ids, *self.suffix] or self.start, np.int32)
            encoded.has_unknown |= vocabulary.unknown in ids
            encoded.has_special |= self.has_special(encoded.text, ids)
        return results

    def _locate(self, text: Text, whole: str, encoding: Any) -> Encoded:
        """Score every token that reaches past the join. Spaces that end the context count as the continuation's."""
        ids, offsets = encoding.ids, encoding.offsets
        origin = len(whole) - len(text.continuation)
        join = len(whole[:origin].rstrip(" "))
        first = bisect_right(offsets, join, key=itemgetter(1))
        if first == len(ids):
            raise InputError(f"{text.where}: {self.vocabulary.model_name} has no tokens for {text.continuation!r}.")

        chat = text.messages is not None
        prefix = self.start if not chat and (self.start_rule == "always" or first == 0) else []
        covered_from = min(join, offsets[first][0]) if prefix or first else offsets[0][1]
        spans = [(start - origin, end - origin) for start, end in offsets[first:]]
        return Encoded(
            text=text,
            prefix=prefix,
            ids=np.array(ids + self._eos, np.int32),
            first=first,
            spans=spans + [(len(text.continuation),) * 2] * len(self._eos),
            n_bytes=len(whole[covered_from:].encode()),
            merged_join=offsets[first][0] < join,
            has_unknown=self.vocabulary.unknown is not None and self.vocabulary.unknown in ids,
            has_special=self.has_special(text, ids),
            words=encoding.word_ids if self.vocabulary.kind is Kind.MASKED else None,
        )

    def has_special(self, text: Text, ids: list[int]) -> bool:
        """Whether the user's text became a special token unasked."""
        if self.rules.special_tokens:
            return False
        special = self.vocabulary.special
        if text.messages is None:
            return not special.keys().isdisjoint(ids)
        found = special.keys() & ids
        return any(special[index] in text.messages or special[index] in text.continuation for index in found)

    def fit(self, encoded: Encoded) -> Encoded:
        """A text with no context may run over many windows. A context is cut only if the user allows it."""
        if encoded.source is not None:
            kept = len(self.vocabulary.prefix)
            encoded.n_cut = self._excess(encoded, len(encoded.source))
            encoded.source = np.delete(encoded.source, slice(kept, kept + encoded.n_cut))
        elif encoded.first:
            excess = self._excess(encoded, len(encoded.prefix) + len(encoded.ids) + len(self.suffix))
            if excess and not encoded.prefix and encoded.ids[0] == self.vocabulary.bos:  # from a chat template
                encoded.prefix = [int(encoded.ids[0])]
                self._drop(encoded, 1)
            encoded.n_cut = min(excess, encoded.first if encoded.prefix else encoded.first - 1)
            self._drop(encoded, encoded.n_cut)
        return encoded

    def _excess(self, encoded: Encoded, length: int) -> int:
        if length > self.window and not self.rules.truncate:
            raise TooLongError(
                f"{encoded.text.where}: item {encoded.text.item!r} has {length} tokens, and the window of "
                f"{self.vocabulary.model_name} is {self.window}. Shorten it, or let its context be cut from the left "
                "with --set truncate=true."
            )
        return max(length - self.window, 0)

    @staticmethod
    def _drop(encoded: Encoded, count: int) -> None:
        encoded.ids = encoded.ids[count:]
        encoded.first -= count
        encoded.words = encoded.words and encoded.words[count:]
