"""A text's score, from the log-probabilities that a server echoes."""

from collections.abc import Sequence
from dataclasses import dataclass

from logitbook.extract.engine.encoding import Text
from logitbook.extract.served.calls import Row, Terms, result_row, total, with_usage_of
from logitbook.extract.served.client import Client
from logitbook.extract.served.needs import no_echo
from logitbook.extract.served.replies import Reply, Token
from logitbook.extract.served.spans import Span, spans
from logitbook.store.errors import InputError, LogitbookError

_ADDED_TOKENS = 3  # a start token, a leading space and the one that is written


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
        prompts = [self._before + self.text.continuation, *[self._before] * self._may_blur]
        return sum(len(prompt.encode()) + _ADDED_TOKENS for prompt in prompts)

    @property
    def _may_blur(self) -> bool:
        """Whether characters of several bytes meet at the join."""
        return not (self._before.rstrip(" ")[-1:].isascii() or self.text.continuation[0].isascii())

    def make(self, client: Client) -> list[Row]:
        """As locally, every token that reaches past the join is scored, and spaces that end the context are too."""
        terms, whole = self.terms, self._before + self.text.continuation
        reply = self._echo(client, whole)
        if reply.finish_reason == "refused":
            return [result_row(self.text, reply)]
        tokens, found = self._echoed(reply, whole)
        origin, join = len(self._before), len(self._before.rstrip(" "))
        if self._may_blur and any(start < join < end for start, end in found):
            alone = self._echo(client, whole[:join])
            reply, found = with_usage_of(alone, reply), _parted(whole, join, tokens, alone) or found
        scored = [(token, span) for token, span in zip(tokens, found, strict=False) if span[1] > join]
        is_first_unscored = found[0][1] > join and tokens[0].logprob is None
        covered_from = scored[0][1][1] if is_first_unscored else min(join, scored[0][1][0])
        return [
            result_row(self.text, reply)
            | total([token for token, _ in scored[is_first_unscored:]])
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
        # Some servers refuse to write no token, and SGLang echoes nothing with no alternative.
        kept = {"logprobs": max(self.terms.alternatives, 1)}
        return client.ask("completions", body | kept | self.terms.start, self.text.where)

    def _echoed(self, reply: Reply, whole: str) -> tuple[Sequence[Token], list[Span]]:
        model, found = self.terms.model, _echoed_spans(whole, reply)
        tokens = (reply.tokens or [])[: len(found)]
        if not found:
            if len(reply.tokens or ()) <= 1:
                raise no_echo(model, self.terms.need)
            if not self.text.context and model.endpoint.start_text and _echoed_spans(self.text.continuation, reply):
                raise InputError(f"{model.name} drops the start token from its echo. Leave out --start-text.")
            raise LogitbookError(f"{self.text.where}: the tokens that {model.name} echoes do not spell the text.")
        # llama-cpp-python, for a model with no start token: the last token has the distribution of the one after it.
        best = [spelling for spelling, _ in tokens[-1].alternatives[:1]]
        if len(found) == len(reply.tokens or ()) and best == [reply.text.removeprefix(whole)]:
            raise LogitbookError(f"The log-probabilities that {model.name} echoes are shifted by one token.")
        if found[0] == (0, 0) and self.terms.need.settings.start_token == "never":
            raise InputError(f"The server of {model.name} adds a start token, so start_token cannot be never.")
        return tokens, found


def _echoed_spans(prompt: str, reply: Reply) -> list[Span]:
    """Of the prompt's own tokens. Most servers list after them the one that they wrote, which may have no spelling."""
    tokens, n_written = reply.tokens or [], 1 if reply.completion_tokens is None else reply.completion_tokens
    return spans(prompt, tokens[: len(tokens) - n_written]) or spans(prompt, tokens) or []


def _parted(whole: str, join: int, tokens: Sequence[Token], alone: Reply) -> list[Span] | None:
    """The spans, if the tokens start with those of the context alone. Broken characters do not show where it ends."""
    before = _echoed_spans(whole[:join], alone)
    if any(
        own.spelling != other.spelling for own, other in zip(tokens[: len(before)], alone.tokens or (), strict=False)
    ):
        return None
    after = spans(whole[join:], tokens[len(before) :])
    return before + [(start + join, end + join) for start, end in after] if before and after else None
