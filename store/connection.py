"""Short-lived connections to a store file that may be locked, or may have come from a stranger."""

import re
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import duckdb
import psutil

from logitbook.store.errors import InputError, LogitbookError, StoreBusyError
from logitbook.store.quoting import identifier, literal

# File locks belong to a process, so they do not keep its threads apart.
_ONE_AT_A_TIME = threading.RLock()
_NO_EXTENSIONS = {"autoload_known_extensions": "false", "autoinstall_known_extensions": "false"}
_TUNING = {
    "allocator_background_threads": "true",  # Or what a large join has freed stays with the process.
    "checkpoint_threshold": "100KB",  # Closing checkpoints anyway. A commit that does so need not write the log first.
    "write_buffer_row_group_count": "1",  # More take memory and gain nothing.
}
# A store's own views, macros and triggers could otherwise read and write other files.
_SEAL = """
    SET enable_progress_bar = false; SET python_enable_replacements = false;
    SET enable_external_access = false; SET allowed_configs = ['max_vacuum_tasks'];
    SET lock_configuration = true
"""
_LOCKED = re.compile("Could not set lock|being used by another process")  # The second is how Windows says it.

Opened = tuple[duckdb.DuckDBPyConnection, str]


@contextmanager
def connect(path: Path, *, write: bool, patience: float) -> Iterator[Opened]:
    """Yield a connection and the store's catalog name on it, waiting up to `patience` seconds for the lock."""
    with _ONE_AT_A_TIME, ExitStack() as stack:
        if is_open_in_this_process(path):
            connection = stack.enter_context(closing(_join(path, write)))
            [(catalog,)] = connection.execute("SELECT current_database()").fetchall()
            yield connection, identifier(catalog) + ".main"
            return
        spill = stack.enter_context(tempfile.TemporaryDirectory(prefix="logitbook-"))
        settings = {
            **_NO_EXTENSIONS,
            **_TUNING,
            "temp_directory": spill,
            "preserve_insertion_order": str(not write),  # Keeping it takes a fold twice as long.
        }
        connection = stack.enter_context(closing(duckdb.connect(config={**settings})))
        _attach(connection, path, write, patience)
        connection.execute(_SEAL)
        yield connection, "book.main"


def in_memory() -> duckdb.DuckDBPyConnection:
    """For a query of the user's own tables, with no store."""
    return duckdb.connect(config={**_NO_EXTENSIONS, "temp_directory": ""}).execute(_SEAL)


def _attach(connection: duckdb.DuckDBPyConnection, path: Path, write: bool, patience: float) -> None:
    options = "READ_ONLY" if not write else "READ_WRITE" if path.exists() else "STORAGE_VERSION 'v1.4.0'"
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute(f"ATTACH {literal(str(path))} AS book (TYPE duckdb, {options})")
            return
        except duckdb.Error as error:
            if "not a valid DuckDB database" in str(error):
                raise InputError(f"{path} is not a logitbook store.") from None
            holder = re.search(r"(?:lock is held|already open) in\s+(.*?\(PID \d+\))", str(error))
            if holder is None and not _LOCKED.search(str(error)):
                raise LogitbookError(f"Cannot open {path}: {error}") from None
            if time.monotonic() >= deadline:
                raise StoreBusyError(f"{path} is held open by {holder[1] if holder else 'another process'}.") from None
            time.sleep(0.05)


def is_open_in_this_process(path: Path) -> bool:
    """Opening such a file again and closing it would silently drop the lock of the user's own connection."""
    return any(Path(file.path) == path for file in psutil.Process().open_files())


def _join(path: Path, write: bool) -> duckdb.DuckDBPyConnection:
    """Get a second connection to the database that the user opened with `duckdb.connect`."""
    for read_only in [False] if write else [False, True]:
        with suppress(duckdb.Error):
            return duckdb.connect(path, read_only=read_only)
    raise StoreBusyError(f"{path} is held open by a DuckDB connection in this process.")
