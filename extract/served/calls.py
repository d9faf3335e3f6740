"""The three things that a server is asked for: a score, a text or a choice. Each gives rows of results."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoder, Decoding, split_thinking
from logitbook.extract.served.choices import Question
from logitbook.extract.served.client import Client
from logitbook.extract.served.dialects import Dialect
from logitbook.extract.served.model import ServedModel
from logitbook.extract.served.needs import Need, no_echo
from logitbook.extract.served.replies import Reply, Token
from logitbook.extract.served.spans import Span, spans
from logitbook.store.errors import InputError, LogitbookError
from logitbook.store.keys import digest

Row = dict[str, Any]  # some columns of `store.records.RESULTS`

_TEMPLATE_ALLOWANCE = 64  # tokens that a chat template may add, beside those that its turns' JSON makes up for
_USUAL_MARKS = ("<think>", "</think>")


class Call(Protocol):
    @property
    def most_tokens(self) -> int:
        """That it may cost. A token takes at least one byte."""

    def make(self, client: Client) -> list[Row]: ...


@dataclass(frozen=True)
class Terms:
    """What all of a job's calls share."""

    model: ServedModel
    dialect: Dialect
    need: Need
    alternatives: int

    @property
    def start(self) -> dict[str, object]:
        return dict(self.dialect.no_start) if self.need.settings.start_token == "never" else {}

    def decoding(self, decoder: Decoder) -> dict[str, object]:
        """Every field is set, since a server has defaults of its own."""
        filters = {"top_p": 1.0, **self.dialect.filters, **decoder.changes} if decoder.is_random else {}
        return {"model": self.model.id, "temperature": decoder.temperature, **filters, **self.dialect.neutral}

    def chat(self, text: Text, most_tokens: int) -> dict[str, object]:
        turns = json.loads(text.messages or "")
        prefill = self.dialect.prefill if turns[-1]["role"] == "assistant" else {}
        if prefill is None:
            raise InputError(f"{text.where}: {self.model.name} cannot go on with a turn of the assistant's.")
        kept = {"logprobs": True, "top_logprobs": self.alternatives} if self.alternatives else {}
        return {"messages": turns, self.dialect.chat_limit: most_tokens, **kept, **prefill}

    def token_row(self, position: int, token: Token, span: Span | None) -> Row:
        top = token.alternatives[: self.alternatives]
        own = token.spelling, token.logprob
        return {
            "position": position,
            "spelling": token.spelling,
            "char_start": span and span[0],
            "char_end": span and span[1],
            "logit": token.logprob,
            "log_normalizer": 0.0,
            "rank": next((rank for rank, other in enumerate(top, 1) if other == own), None),
            "top_spellings": [spelling for spelling, _ in top],
            "top_logits": [logprob for _, logprob in top],
        }


@dataclass(frozen=True)
class Scoring:
    terms: Terms
    text: Text

    def __post_init__(self) -> None:
        if self.text.messages is not None:
            raise InputError(
                f"{self.text.where}: this is a chat, and {self.terms.model.name} echoes only plain texts. "
                "Write its template into the context" + ", or use --api chat." * self.terms.need.is_choice
            )

    @property
    def _before(self) -> str:
        return self.text.context or self.terms.model.endpoint.start_text

    @property
    def most_tokens(self) -> int:
        return (
            len((self._before + self.text.continuation).encode())
            + 3
            + (len(self._before.encode()) + 3) * self._may_blur
        )

    @property
    def _may_blur(self) -> bool:
        """Whether characters of several bytes meet at the join."""
        return not (self._before.rstrip(" ")[-1:].isascii() or self.text.continuation[0].isascii())

    def make(self, client: Client) -> list[Row]:
        """As locally, every token that reaches past the join is scored, and spaces that end the context are too."""
        terms, whole = self.terms, self._before + self.text.continuation
        reply = self._echo(client, whole)
        if reply.finish_reason == "refused":
            return [_row(self.text, reply)]
        tokens, found = self._echoed(reply, whole)
        origin, join = len(self._before), len(self._before.rstrip(" "))
        if self._may_blur and any(start < join < end for start, end in found):
            alone = self._echo(client, whole[:join])
            reply, found = _with_usage_of(alone, reply), _parted(whole, join, tokens, alone) or found
        scored = [(token, span) for token, span in zip(tokens, found, strict=False) if span[1] > join]
        is_first_unscored = found[0][1] > join and tokens[0].logprob is None
        covered_from = scored[0][1][1] if is_first_unscored else min(join, scored[0][1][0])
        return [
            _row(self.text, reply)
            | _total([token for token, _ in scored[is_first_unscored:]])
            | {
                "n_bytes": len(whole[covered_from:].encode()),
                "merged_join": scored[0][1][0] < join,
                "tokens": [
                    terms.token_row(position, token, (start - origin, end - origin))
                    for position, (token, (start, end)) in enumerate(scored)
                ],
            }
        ]

    def _echo(self, client: Client, prompt: str) -> Reply:
        body = {"model": self.terms.model.id, "prompt": prompt, "echo": True, "max_tokens": 1, "temperature": 0}
        kept = {"logprobs": max(self.terms.alternatives, 1)}  # At 0, SGLang echoes none.
        return client.ask("completions", body | kept | self.terms.start, self.text.where)

    def _echoed(self, reply: Reply, whole: str) -> tuple[Sequence[Token], list[Span]]:
        model, tokens = self.terms.model, reply.echoed
        if len(tokens) < (reply.prompt_tokens or 1):
            raise no_echo(model, self.terms.need)
        if not (found := spans(whole, tokens)):
            raise LogitbookError(f"{self.text.where}: the tokens that {model.name} echoes do not spell the text.")
        if found[0] == (0, 0) and self.terms.need.settings.start_token == "never":
            raise InputError(f"The server of {model.name} adds a start token, so start_token cannot be never.")
        return tokens, found


@dataclass(frozen=True)
class Writing:
    terms: Terms
    text: Text

    def __post_init__(self) -> None:
        if self.terms.model.endpoint.api not in (None, self._api):
            raise InputError(
                f"{self.text.where}: this needs the {self._api} API, and {self.terms.model.name} has another."
            )
        self._body()

    @property
    def _decoding(self) -> Decoding:
        return Decoding.parse(self.text.decoding or "")

    @property
    def _api(self) -> str:
        return "completions" if self.text.messages is None else "chat"

    @property
    def most_tokens(self) -> int:
        return (_most_read(self.text) + self._decoding.max_new_tokens) * (2 if self._decoding.stop else 1)

    def _body(self) -> dict[str, object]:
        terms, text, decoding = self.terms, self.text, self._decoding
        body = terms.decoding(decoding.decoder)
        if decoding.decoder.is_random:
            draw = digest(text.context, text.messages, decoding.seed, decoding.sample, decoding.repeat)
            body["seed"] = int(draw, 16) % 2**31
        if text.messages is not None:
            return body | terms.chat(text, decoding.max_new_tokens)
        kept = {"logprobs": terms.alternatives} if terms.alternatives else {}
        return body | {"prompt": text.context, "max_tokens": decoding.max_new_tokens} | kept | terms.start

    def make(self, client: Client) -> list[Row]:
        """Stop strings end only the answer. Where the server may have met one before it, it is asked again without."""
        decoding, body = self._decoding, self._body()
        stops = list(decoding.stop[: self.terms.dialect.most_stops])
        reply = client.ask(self._api, body | ({"stop": stops} if stops else {}), self.text.where)
        thinking, start = self._answer_start(reply)
        is_early = start == len(reply.text) and (decoding.skips_blanks or thinking is not None)
        if stops and is_early and reply.finish_reason == "stop":
            reply = _with_usage_of(reply, client.ask(self._api, body, self.text.where))
            thinking, start = self._answer_start(reply)
        ends = [at for stop in decoding.stop if (at := reply.text.find(stop, start)) >= 0]
        answer = reply.text[start : min(ends, default=len(reply.text))]
        return [
            _row(self.text, replace(reply, finish_reason="stop") if ends else reply)
            | {"text": answer, "thinking": thinking, "n_bytes": len(answer.encode())}
            | self._tokens(reply, start)
        ]

    def _answer_start(self, reply: Reply) -> tuple[str | None, int]:
        thinking, start = split_thinking(reply.text, self._decoding.thinking)
        if self._decoding.skips_blanks or reply.thinking:
            start = len(reply.text) - len(reply.text[start:].lstrip())
        return reply.thinking or thinking, start

    def _tokens(self, reply: Reply, start: int) -> Row:
        if reply.tokens is None:
            return {"n_tokens": reply.completion_tokens}
        found = [(first - start, last - start) for first, last in spans(reply.text, reply.tokens) or ()]
        rows = [
            self.terms.token_row(position, token, found[position] if position < len(found) else None)
            for position, token in enumerate(reply.tokens)
        ]
        return _total(reply.tokens) | {"tokens": rows}


@dataclass(frozen=True)
class Choosing:
    terms: Terms
    question: Question
    options: Sequence[Text]

    @property
    def most_tokens(self) -> int:
        return _most_read(self.options[0]) + self.terms.model.endpoint.reply_tokens

    def make(self, client: Client) -> list[Row]:
        terms, first = self.terms, self.options[0]
        body = terms.decoding(Decoder()) | terms.chat(first, terms.model.endpoint.reply_tokens)
        reply = client.ask("chat", body, first.where)
        thinking, start = split_thinking(reply.text, _USUAL_MARKS)
        said = reply.text[start:]
        answer, rows = self.question.answer(said), []
        for option in self.options:
            label = self.question.label(option.continuation)
            chosen = None if answer is None else label == answer
            row = _row(option, reply) | {"text": said, "thinking": reply.thinking or thinking, "chosen": chosen}
            rows.append(row | (self._observed(label, reply.tokens[0]) if reply.tokens else {}))
            reply = replace(reply, prompt_tokens=None, completion_tokens=None)
        return rows

    def _observed(self, label: str, first: Token) -> Row:
        """The log-probability that the reply starts with the label as one token, if it is among those given."""
        given = [*first.alternatives, (first.spelling, first.logprob)]
        spelling, logprob = next((pair for pair in given if pair[0].strip() == label), (label, None))
        token = Token(spelling, logprob, first.alternatives)
        return {"logprob": logprob, "n_tokens": 1, "tokens": [self.terms.token_row(0, token, None)]}


@dataclass(frozen=True)
class Unasked:
    """Requests that only calibrate scores. A model that answers in text has none, so their results are null."""

    texts: Sequence[Text]
    most_tokens: int = 0

    def make(self, client: Client) -> list[Row]:
        return [{"input": text.input} for text in self.texts]


def _parted(whole: str, join: int, tokens: Sequence[Token], alone: Reply) -> list[Span] | None:
    """The spans, if the tokens start with those of the context alone. Broken characters do not show where it ends."""
    own = [token.spelling for token in alone.echoed]
    if own != [token.spelling for token in tokens[: len(own)]]:
        return None
    before, after = spans(whole[:join], alone.echoed), spans(whole[join:], tokens[len(own) :])
    return before and after and before + [(start + join, end + join) for start, end in after]


def _row(text: Text, reply: Reply) -> Row:
    facts = ("finish_reason", "served_model", "system_fingerprint", "prompt_tokens", "completion_tokens")
    return {"input": text.input, **{name: getattr(reply, name) for name in facts}}


def _total(tokens: Sequence[Token]) -> Row:
    given = [token.logprob for token in tokens if token.logprob is not None]
    return {"logprob": math.fsum(given) if 0 < len(given) == len(tokens) else None, "n_tokens": len(tokens)}


def _most_read(text: Text) -> int:
    return (
        len(text.context.encode()) + 2 if text.messages is None else len(text.messages.encode()) + _TEMPLATE_ALLOWANCE
    )


def _with_usage_of(earlier: Reply, reply: Reply) -> Reply:
    def both(first: int | None, second: int | None) -> int | None:
        return None if first is None or second is None else first + second

    return replace(
        reply,
        prompt_tokens=both(earlier.prompt_tokens, reply.prompt_tokens),
        completion_tokens=both(earlier.completion_tokens, reply.completion_tokens),
    )
