"""Where a served model is, and how it is to be asked."""

import os
from dataclasses import dataclass, fields
from typing import Literal
from urllib.parse import urlsplit

from logitbook.extract.served.dialects import DIALECTS
from logitbook.store.errors import InputError, require_known

PREFIX = "openai:"
MOST_CALLS_AT_ONCE = 1000

_OPENAI = "https://api.openai.com/v1"


def is_served(source: object) -> bool:
    return isinstance(source, str) and source.startswith(PREFIX)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    base_url: str = ""
    api: Literal["chat", "completions"] | None = None  # the only one that the model has
    server: str | None = None  # its dialect, where its list of models does not tell
    api_key_env: str | None = None
    start_text: str = ""  # stands before a scored text that has no context
    reply_tokens: int = 32  # the most for an answer to a choice
    concurrency: int = 8
    timeout: float = 600
    retries: int = 6

    def __post_init__(self) -> None:
        _check_address(self.base_url)
        for name, known in {"api": ("chat", "completions"), "server": DIALECTS}.items():
            if (value := getattr(self, name)) is not None:
                require_known(f"{name} called", [value], tuple(known))
        if self.api_key_env not in (None, *os.environ):  # It is not shown, in case it is the key itself.
            raise InputError("--api-key-env takes the name of an environment variable that is set, such as LAB_KEY.")
        if not 1 <= self.concurrency <= MOST_CALLS_AT_ONCE:
            raise InputError(f"concurrency should be from 1 to {MOST_CALLS_AT_ONCE:,}.")
        if not (0 < self.timeout < 1e6 and self.retries >= 0 and self.reply_tokens >= 1):
            raise InputError("timeout should be a number of seconds, retries 0 or more, and reply_tokens 1 or more.")

    @property
    def url(self) -> str:
        return self.base_url.rstrip("/")

    @property
    def is_openais(self) -> bool:
        """Whether this is the address that the environment's OPENAI_ variables are for."""
        return self.url == (os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env or ("OPENAI_API_KEY" if self.is_openais else None)

    @property
    def identity(self) -> dict[str, object]:
        """What decides a result. Only changes enter, so that a new option leaves the stored results valid."""
        decisive = ["api", "server", "start_text", *["reply_tokens"] * (self.api == "chat")]
        changes = (name for name in decisive if getattr(self, name) != getattr(Endpoint, name))
        return {"url": self.url} | {name: getattr(self, name) for name in changes}


ENDPOINT_OPTIONS = tuple(one.name for one in fields(Endpoint))


def _check_address(url: str) -> None:
    """There is no default, so that no text goes anywhere unasked. A wrong address is not shown: it may hold a key."""
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not (is_whole and url.isprintable()) or " " in url:
        raise InputError("A served model needs its server's address, as in --base-url http://localhost:8000/v1.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise InputError("The base URL is stored, so it may have no password or query. For a key, use --api-key-env.")
