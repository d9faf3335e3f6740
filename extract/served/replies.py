"""A server's reply, in one form for both APIs."""

import codecs
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_NOT_GIVEN = -9999.0  # Servers put this for a log-probability that they do not have.
_AS_BYTES = "bytes:"  # OpenAI's spelling of a part of a character, as in bytes:\xe2\x80


class Token(NamedTuple):
    spelling: str
    logprob: float | None
    alternatives: Sequence[tuple[str, float]] = ()  # the likeliest first
    raw: bytes | None = None  # where the spelling is no whole text


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str
    thinking: str | None = None  # if the server sets it apart
    tokens: Sequence[Token] | None = None
    served_model: str | None = None
    system_fingerprint: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


def parse_reply(body: Any) -> Reply:
    """Raises what Python does for a value of another shape."""
    [choice] = body["choices"]
    ending, usage = choice.get("finish_reason") or "stop", body.get("usage") or {}
    message = choice.get("message") or {"content": choice.get("text") if ending == "content_filter" else choice["text"]}
    if ending in ("abort", "error"):
        raise ValueError(ending)
    return Reply(
        text=_text(_joined(message.get("content"))) or "",
        finish_reason="refused" if message.get("refusal") or ending == "content_filter" else _text(ending) or "",
        thinking=_text(message.get("reasoning_content") or message.get("reasoning")),
        tokens=_tokens(choice.get("logprobs") or {}) or None,
        served_model=_text(body.get("model")),
        system_fingerprint=_text(body.get("system_fingerprint")),
        prompt_tokens=_count(usage.get("prompt_tokens")),
        completion_tokens=_count(usage.get("completion_tokens")),
    )


def _joined(content: Any) -> Any:
    """Some servers send a list of parts."""
    return "".join(part["text"] for part in content if part["type"] == "text") if isinstance(content, list) else content


def _tokens(logprobs: Any) -> list[Token]:
    if listed := logprobs.get("content"):  # the chat API's form, which llama.cpp uses for both
        tops = [[(one["token"], one["logprob"]) for one in entry.get("top_logprobs") or ()] for entry in listed]
        return [
            _token(one["token"], one["logprob"], top, one.get("bytes")) for one, top in zip(listed, tops, strict=True)
        ]
    spellings = logprobs.get("tokens") or []
    columns = spellings, logprobs.get("token_logprobs") or [], logprobs.get("top_logprobs") or [None] * len(spellings)
    return [_token(spelling, logprob, (top or {}).items()) for spelling, logprob, top in zip(*columns, strict=True)]


def _token(spelling: str, logprob: Any, top: Any, listed_bytes: list[int] | None = None) -> Token:
    raw = bytes(listed_bytes) if listed_bytes else None
    if spelling.startswith(_AS_BYTES) and "\\x" in spelling:
        raw = codecs.decode(spelling.removeprefix(_AS_BYTES), "unicode_escape").encode("latin-1")
    given = [(_text(other) or "", value) for other, value in top if _given(value) is not None]
    return Token(_text(spelling) or "", _given(logprob), sorted(given, key=lambda pair: -pair[1]), raw)


def _given(logprob: Any) -> float | None:
    return float(logprob) if logprob is not None and _NOT_GIVEN < logprob < math.inf else None


def _text(value: Any) -> str | None:
    """JSON can spell half of a surrogate pair, which no store can hold."""
    return None if value is None else str(value.encode(errors="replace").decode())


def _count(value: Any) -> int | None:
    return None if value is None else int(value)
