"""A generation, by either API."""

from dataclasses import dataclass, replace

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoding, split_thinking
from logitbook.extract.served.calls import Row, Terms, most_read, result_row, total, with_usage_of
from logitbook.extract.served.client import Client
from logitbook.extract.served.replies import Reply
from logitbook.extract.served.spans import spans
from logitbook.store.errors import InputError
from logitbook.store.keys import digest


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
            reply = with_usage_of(reply, client.ask(self._api, body, self.text.where))
            thinking, start = self._answer_start(reply)
        ends = [at for stop in decoding.stop if (at := reply.text.find(stop, start)) >= 0]
        answer = reply.text[start : min(ends, default=len(reply.text))]
        return [
            result_row(self.text, replace(reply, finish_reason="stop") if ends else reply)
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
        return total(reply.tokens) | {"tokens": rows}
