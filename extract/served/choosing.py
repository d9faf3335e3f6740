"""A choice that is answered in text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoder, split_thinking
from logitbook.extract.served.calls import Row, Terms, most_read, result_row
from logitbook.extract.served.choices import Question
from logitbook.extract.served.client import Client
from logitbook.extract.served.replies import Token

_USUAL_MARKS = ("<think>", "</think>")


@dataclass(frozen=True)
class Choosing:
    terms: Terms
    question: Question
    options: Sequence[Text]

    @property
    def most_tokens(self) -> int:
        return most_read(self.options[0]) + self.terms.model.endpoint.reply_tokens

    def make(self, client: Client) -> list[Row]:
        terms, first = self.terms, self.options[0]
        body = terms.decoding(Decoder()) | terms.chat(first, terms.model.endpoint.reply_tokens)
        reply = client.ask("chat", body, first.where)
        thinking, start = split_thinking(reply.text, _USUAL_MARKS, is_open=None)
        said = reply.text[start:]
        answer, rows = self.question.answer(said), []
        for option in self.options:
            label = self.question.label(option.continuation)
            chosen = None if answer is None else label == answer
            row = result_row(option, reply) | {"text": said, "thinking": reply.thinking or thinking, "chosen": chosen}
            rows.append(row | (self._observed(label, terms.written(reply)[0]) if reply.tokens else {}))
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
