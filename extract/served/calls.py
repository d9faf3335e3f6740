"""What the calls to a server share. Each asks for a score, a text or a choice, and gives rows of results."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoder
from logitbook.extract.served.client import Client
from logitbook.extract.served.dialects import Dialect
from logitbook.extract.served.model import ServedModel
from logitbook.extract.served.needs import Need
from logitbook.extract.served.replies import Reply, Token
from logitbook.extract.served.spans import Span
from logitbook.store.errors import InputError

Row = dict[str, Any]  # some columns of `store.records.RESULTS`

_TEMPLATE_ALLOWANCE = 64  # tokens that a chat template may add, beside those that its turns' JSON makes up for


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

    def written(self, reply: Reply) -> Sequence[Token]:
        """A token that may stand for several has no log-probability."""
        tokens = reply.tokens or ()
        if not self.dialect.lists_last_parts or len(tokens) == reply.completion_tokens:
            return tokens
        return [
            one
            if one.spelling.isascii() or (one.spelling, one.logprob) in one.alternatives
            else Token(one.spelling, None)
            for one in tokens
        ]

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


def result_row(text: Text, reply: Reply) -> Row:
    facts = ("finish_reason", "served_model", "system_fingerprint", "prompt_tokens", "completion_tokens")
    return {"input": text.input, **{name: getattr(reply, name) for name in facts}}


def total(tokens: Sequence[Token]) -> Row:
    given = [token.logprob for token in tokens if token.logprob is not None]
    return {"logprob": math.fsum(given) if 0 < len(given) == len(tokens) else None, "n_tokens": len(tokens)}


def most_read(text: Text) -> int:
    return (
        len(text.context.encode()) + 2 if text.messages is None else len(text.messages.encode()) + _TEMPLATE_ALLOWANCE
    )


def with_usage_of(earlier: Reply, reply: Reply) -> Reply:
    def both(first: int | None, second: int | None) -> int | None:
        return None if first is None or second is None else first + second

    return replace(
        reply,
        prompt_tokens=both(earlier.prompt_tokens, reply.prompt_tokens),
        completion_tokens=both(earlier.completion_tokens, reply.completion_tokens),
    )
