"""What each kind of server offers. Most ignore a field that they do not know, so trying one proves nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Fields = Mapping[str, object]


@dataclass(frozen=True)
class Dialect:
    name: str
    owners: tuple[str, ...] = ()  # what its list of models says in `owned_by`
    may_echo: bool = True  # the prompt's log-probabilities
    lists_last_parts: bool = False  # It lists a character of several tokens as one, with the last one's values.
    filters: Fields = field(default_factory=dict)  # those beside top_p, each with the value that turns it off
    neutral: Fields = field(default_factory=dict)  # overrides the server's or the checkpoint's own decoding defaults
    prefill: Fields | None = None  # makes it go on with a last turn of the assistant's
    repeats_prefill: bool = False  # Its reply starts with that turn.
    no_start: Fields = field(default_factory=dict)  # keeps it from adding a start token
    chat_limit: str = "max_tokens"
    most_stops: int | None = None
    most_alternatives: Mapping[str, int] = field(default_factory=dict)  # by API


_OTHER = Dialect("other", most_stops=4)
DIALECTS = {
    dialect.name: dialect
    for dialect in [
        Dialect(
            "openai",
            ("openai", "openai-internal", "system"),
            chat_limit="max_completion_tokens",
            most_stops=4,
            most_alternatives={"chat": 20, "completions": 5},
        ),
        Dialect(
            "vllm",
            ("vllm",),
            filters={"top_k": -1, "min_p": 0.0},
            neutral={"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0},
            prefill={"continue_final_message": True, "add_generation_prompt": False},
            no_start={"add_special_tokens": False},
        ),
        Dialect(
            "sglang",
            ("sglang",),
            filters={"top_k": -1, "min_p": 0.0},
            neutral={"repetition_penalty": 1.0},
            prefill={"continue_final_message": True},
        ),
        Dialect(
            "llama.cpp",
            ("llamacpp",),
            may_echo=False,
            lists_last_parts=True,
            filters={"top_k": 0, "min_p": 0.0, "typical_p": 1.0},
            # Left alone, it would apply the temperature last.
            neutral={"samplers": ["temperature", "top_k", "top_p", "min_p", "typ_p"]},
            prefill={},
            repeats_prefill=True,
        ),
        _OTHER,
    ]
}


def dialect_of(owner: str | None) -> Dialect:
    return next((dialect for dialect in DIALECTS.values() if owner in dialect.owners), _OTHER)
