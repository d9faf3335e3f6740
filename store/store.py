"""The store as its users see it: read it with its spool, or fold the spool in."""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

import duckdb

from logitbook.store.arrivals import insert_arrivals, overlay_arrivals
from logitbook.store.connection import Opened, connect, is_open_in_this_process
from logitbook.store.copying import quiet_copy
from logitbook.store.errors import InputError, StoreBusyError, explained
from logitbook.store.schema import MIGRATIONS, format_version, migrate
from logitbook.store.spool import Spool
from logitbook.store.views import create_views

log = logging.getLogger(__name__)

DEFAULT_STORE = "logitbook.duckdb"
PATIENCE_SECONDS = 5.0
_BYTES_COPIED_A_SECOND = 200e6
_COPY_ATTEMPTS = 20
_BYTES_A_FOLD = 128 << 20
# Moves the log into the file, which can then be renamed. Closing does so too, but says nothing if the disk is full.
_CHECKPOINT = "CHECKPOINT"


class Store:
    """Holds no connection between calls, so other processes can always take their turn."""

    def __init__(self, path: str | PathLike[str] = DEFAULT_STORE) -> None:
        self.path = Path(path).expanduser().resolve()
        self.spool = Spool(self.path)

    def create(self) -> None:
        """Make an empty store unless there is one. It appears whole, even if two processes race or one is killed."""
        from filelock import FileLock

        if self.path.exists():
            return
        with explained("create", self.path), self.spool.scratch() as new, FileLock(self.spool.folder / "creating.lock"):
            if self.path.exists():
                return
            empty = new / "empty.duckdb"
            with connect(empty, write=True, patience=0) as (connection, catalog):
                connection.execute(f"USE {catalog}")
                migrate(connection, 0)
                connection.execute(_CHECKPOINT)
            if (stale := self.path.with_name(f"{self.path.name}.wal")).exists():
                log.warning("%s belongs to a store that was deleted or moved, and was set aside.", stale)
                stale.replace(stale.with_suffix(".old-wal"))
            self.spool.set_aside()
            empty.replace(self.path)

    @contextmanager
    def read(
        self, *, copy_if_busy: bool = False, views: Collection[str] | None = None
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """A read-only connection with the public views, or only these, over all that is stored or spooled.

        With `copy_if_busy`, a store that another process holds for writing is read from a temporary copy.
        """
        if not self.path.is_file():
            raise InputError(f"There is no store at {self.path}. Run `logitbook score` first, or give --store.")
        with explained("read", self.path), ExitStack() as stack:
            source, connection, catalog = self._open_readable(stack, copy_if_busy)
            spooled = source.spool.files()  # No fold can delete these while we hold the lock.
            overlay_arrivals(
                connection, catalog, format_version(connection, catalog, self.path), self.spool.read(spooled)
            )
            create_views(connection, temporary=True, only=views)
            yield connection

    def fold(self, patience: float = 0) -> None:
        """Move the spool into the store, or raise StoreBusyError and leave it as it is."""
        with self._write(patience) as (connection, catalog):
            self._fold(connection, catalog)

    @contextmanager
    def alone(self, patience: float) -> Iterator[duckdb.DuckDBPyConnection]:
        """The folded store, which nobody else may write to until this ends, even if its file is detached."""
        if is_open_in_this_process(self.path):
            raise StoreBusyError(f"{self.path} is held open by a DuckDB connection in this process. Close it first.")
        with self._write(patience) as (connection, catalog):
            self._fold(connection, catalog)
            yield connection.execute(f"USE {catalog}; {_CHECKPOINT}")

    def _fold(self, connection: duckdb.DuckDBPyConnection, catalog: str) -> None:
        waiting = self.spool.files()
        while waiting:
            files, waiting = _split_by_size(waiting)
            with connection.cursor() as cursor:
                cursor.execute(f"USE {catalog}; BEGIN")
                spooled = self.spool.read(files)
                insert_arrivals(cursor, catalog, spooled)
                if "training" in spooled or ("runs" in spooled and _gains_a_run(cursor)):
                    create_views(cursor, temporary=False)
                _leave_logits_in_place(cursor)
                cursor.execute("COMMIT")
            self.spool.discard(files)

    @contextmanager
    def _turn_to_write(self, patience: float) -> Iterator[None]:
        """DuckDB's own lock is on the file, and would not keep a writer out of one that is being replaced."""
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.spool.folder / "writing.lock", timeout=patience):
                yield
        except Timeout:
            raise StoreBusyError(f"{self.path} is being written by another logitbook command.") from None

    @contextmanager
    def _write(self, patience: float) -> Iterator[Opened]:
        with (
            explained("write to", self.path, "Finished work stays in the spool."),
            self._turn_to_write(patience),
            connect(self.path, write=True, patience=patience) as (connection, catalog),
        ):
            version = format_version(connection, catalog, self.path)
            if version < len(MIGRATIONS):
                connection.execute(f"USE {catalog}; BEGIN")
                migrate(connection, version)
                create_views(connection, temporary=False)
                _leave_logits_in_place(connection)
                connection.execute("COMMIT")
            yield connection, catalog

    def _open_readable(self, stack: ExitStack, copy_if_busy: bool) -> tuple[Store, duckdb.DuckDBPyConnection, str]:
        # Wait about as long as a copy would take: the holder may be only another job's fold.
        patience = 1 + self.path.stat().st_size / _BYTES_COPIED_A_SECOND if copy_if_busy else PATIENCE_SECONDS
        for _ in range(_COPY_ATTEMPTS):
            try:
                return self, *stack.enter_context(connect(self.path, write=False, patience=patience))
            except StoreBusyError as error:
                busy = error
            if not copy_if_busy:
                break
            if copied := stack.enter_context(quiet_copy(self.path, self.spool)):
                copy = Store(copied)
                return copy, *stack.enter_context(connect(copy.path, write=False, patience=0))
        raise StoreBusyError(f"{busy} Close that connection, or open it with read_only=True.")


def has_logits(connection: duckdb.DuckDBPyConnection) -> bool:
    return bool(connection.execute("SELECT 1 FROM raw_results WHERE has_logits LIMIT 1").fetchall())


def _gains_a_run(connection: duckdb.DuckDBPyConnection) -> bool:
    """A run's steps add no column to the views, which take a while to define."""
    if connection.execute("FROM new_runs WHERE parent = ''").fetchall():
        return True
    return not connection.execute("FROM duckdb_views() WHERE view_name = 'named_runs' AND NOT temporary").fetchall()


def _leave_logits_in_place(connection: duckdb.DuckDBPyConnection) -> None:
    """DuckDB merges small row groups in memory, up to 122,880 rows. With whole vocabularies' logits that is 25 GB."""
    if has_logits(connection):
        connection.execute("SET max_vacuum_tasks = 0")


def _split_by_size(files: list[Path]) -> tuple[list[Path], list[Path]]:
    """Take as many files as one transaction should hold in memory."""
    total = 0
    for count, file in enumerate(files, 1):
        total += file.stat().st_size
        if total >= _BYTES_A_FOLD:
            return files[:count], files[count:]
    return files, []
