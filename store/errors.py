"""Errors that are shown to the user as a message, without a traceback."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

import duckdb

# How DuckDB passes on a Ctrl-C that comes during a query, or while it calls back into Python
_INTERRUPTED = re.compile(r"^Query interrupted$|^[\w ]+ Error: .*failed: KeyboardInterrupt")


class LogitbookError(Exception):
    """Something failed that the input is not to blame for."""

    exit_status = 1


class InputError(LogitbookError):
    """A file, setting, name or query is wrong."""

    exit_status = 2


class StoreBusyError(LogitbookError):
    """Another process holds the store's lock."""


class FileError(LogitbookError, OSError):
    """The system refused a file: the disk is full, say, or the folder is read-only."""


@contextmanager
def explained(action: str, path: Path | str, comfort: str = "") -> Iterator[None]:
    """Turn the system's and DuckDB's errors into ours: Cannot ACTION PATH: CAUSE. COMFORT"""
    try:
        yield
    except (LogitbookError, RuntimeError, OSError, duckdb.Error) as error:
        if _INTERRUPTED.search(str(error)):
            raise KeyboardInterrupt from None
        if isinstance(error, LogitbookError | RuntimeError):
            raise
        kind = FileError if isinstance(error, OSError | duckdb.IOException) else LogitbookError
        cause = getattr(error, "strerror", None) or str(error)
        raise kind(f"Cannot {action} {path}: {cause.rstrip('.')}. {comfort}".strip()) from error


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Word the complaint about a mistyped name, with the nearest right one."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices) or '(there are none)'}."
    return f"There is no {kind} {name!r}. {hint}"


def require_known(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(unknown(kind, str(name), known))


def require_package(name: str, complaint: str) -> None:
    """For the extras. The complaint says how to install it."""
    if find_spec(name) is None:
        raise LogitbookError(complaint)


def first_line(error: object) -> str:
    """Of a library's message, whose rest is mostly advice for its own callers. A heading keeps what it introduces."""
    first, *rest = str(error).strip().split("\n", 2)
    return f"{first} {rest[0].strip()}" if rest and first.endswith(":") else first
