"""Short-lived connections to a store file that may be locked."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import duckdb
import psutil

from logitbook.store.errors import InputError, LogitbookError, StoreBusyError
from logitbook.store.instances import instance_for
from logitbook.store.quoting import identifier, literal

# File locks belong to a process, so they do not keep its threads apart.
_ONE_AT_A_TIME = threading.RLock()
_LOCKED = re.compile("Could not set lock|being used by another process")  # The second is how Windows says it.

Opened = tuple[duckdb.DuckDBPyConnection, str]


@contextmanager
def connect(path: Path, *, write: bool, patience: float) -> Iterator[Opened]:
    """Yield a connection and the store's catalog name on it, waiting up to `patience` seconds for the lock."""
    with _ONE_AT_A_TIME:
        if is_open_in_this_process(path):
            with closing(_join(path, write)) as connection:
                [(catalog,)] = connection.execute("SELECT current_database()").fetchall()
                yield connection, identifier(catalog) + ".main"
            return
        with instance_for(path) as instance, closing(instance.database.cursor()) as connection:
            # Keeping the order takes a fold twice as long.
            connection.execute(f"SET enable_progress_bar = false; SET preserve_insertion_order = {not write}")
            _attach(connection, path, write, patience)
            instance.seal()
            yield connection, "book.main"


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
