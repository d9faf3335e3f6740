"""A generation, by either API."""

import json
import math
from dataclasses import dataclass, replace

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoding, opens_thinking, split_thinking
from logitbook.extract.served.calls import Row, Terms, most_read, result_row, total, with_usage_of
from logitbook.extract.served.client import Client
from logitbook.extract.served.replies import Reply
from logitbook.extract.served.spans import spans
from logitbook.store.errors import InputError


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
        return (most_read(self.text) + self._decoding.max_new_tokens) * (2 if self._decoding.stop else 1)

    def _body(self) -> dict[str, object]:
        terms, text, decoding = self.terms, self.text, self._decoding
        body = terms.decoding(decoding.decoder)
        if decoding.decoder.is_random:
            body["seed"] = int(decoding.draws_of(text.context, text.messages), 16) % 2**31
        if text.messages is not None:
            return body | terms.chat(text, decoding.max_new_tokens)
        kept = {"logprobs": terms.alternatives} if terms.alternatives else {}
        return body | {"prompt": text.context, "max_tokens": decoding.max_new_tokens} | kept | terms.start

    def make(self, client: Client) -> list[Row]:
        """Stop strings end only the answer. Where the server may have met one before it, it is asked again without."""
        decoding, body = self._decoding, self._body()
        stops = list(decoding.stop[: self.terms.dialect.most_stops])
        reply = billed = self._ask(client, body | ({"stop": stops} if stops else {}))
        thinking, start = self._answer_start(reply)
        is_early = start == len(reply.text) and (decoding.skips_blanks or thinking is not None)
        if stops and is_early and reply.finish_reason == "stop":
            reply = self._ask(client, body)
            billed = with_usage_of(billed, reply)
            thinking, start = self._answer_start(reply)
        met = [(at, at + len(stop)) for stop in decoding.stop if (at := reply.text.find(stop, start)) >= 0]
        end, stop_end = min(met, default=(len(reply.text), math.inf))
        answer = reply.text[start:end]
        return [
            result_row(self.text, replace(billed, finish_reason="stop") if met else billed)
            | {"text": answer, "thinking": thinking, "n_bytes": len(answer.encode())}
            | self._tokens(reply, start, stop_end)
        ]

    def _ask(self, client: Client, body: dict[str, object]) -> Reply:
        reply = client.ask(self._api, body, self.text.where)
        if self.terms.dialect.repeats_prefill and self.text.messages:
            last = json.loads(self.text.messages)[-1]
            return replace(reply, text=reply.text.removeprefix(last["content"] if last["role"] == "assistant" else ""))
        return reply

    def _answer_start(self, reply: Reply) -> tuple[str | None, int]:
        marks = self._decoding.thinking
        is_open = None if self._api == "chat" else opens_thinking(self.text.context, marks)
        thinking, start = split_thinking(reply.text, marks, is_open=is_open)
        if self._decoding.skips_blanks or reply.thinking:
            start = len(reply.text) - len(reply.text[start:].lstrip())
        return reply.thinking or thinking, start

    def _tokens(self, reply: Reply, start: int, stop_end: float) -> Row:
        """What the server wrote after a stop string is no part of the generation."""
        if reply.tokens is None:
            return {"n_tokens": reply.completion_tokens}
        tokens = self.terms.written(reply)
        found = [(first - start, last - start) for first, last in spans(reply.text, tokens) or () if first < stop_end]
        if found and stop_end < len(reply.text):
            tokens = tokens[: len(found)]
        rows = [
            self.terms.token_row(position, token, found[position] if position < len(found) else None)
            for position, token in enumerate(tokens)
        ]
        summed = total(tokens) | {"tokens": rows}
        if summed["logprob"] is None and len(tokens) == len(reply.tokens):  # The list may lack some.
            summed["n_tokens"] = reply.completion_tokens
        return summed
