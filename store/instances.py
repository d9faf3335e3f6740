"""DuckDB instances that reach only one store's file, since a store may have come from a stranger.

Starting one takes ten times as long as attaching a file, so the last one is kept. Between uses it holds no file.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import duckdb
import psutil

_MOST_BYTES_KEPT = 64 << 20  # An idle instance does not give back the memory of its last query.
_NO_EXTENSIONS = {"autoload_known_extensions": "false", "autoinstall_known_extensions": "false"}
_TUNING = {
    "allocator_background_threads": "true",  # Or what a large join has freed stays with the process.
    "checkpoint_threshold": "100KB",  # Closing checkpoints anyway. A commit that does so need not write the log first.
    "write_buffer_row_group_count": "1",  # More take memory and gain nothing.
}
# A store's own views, macros and triggers could otherwise read and write other files.
_SEAL = """
    SET enable_progress_bar = false; SET python_enable_replacements = false; SET enable_external_access = false;
    SET allowed_configs = ['max_vacuum_tasks', 'preserve_insertion_order', 'enable_progress_bar'];
    SET lock_configuration = true
"""


class Instance:
    def __init__(self) -> None:
        self.spill = Path(tempfile.gettempdir(), f"logitbook-{uuid4().hex}")
        self.database = duckdb.connect(config={**_NO_EXTENSIONS, **_TUNING, "temp_directory": str(self.spill)})
        self._is_sealed = False

    def seal(self) -> None:
        """The file that is attached now stays within reach."""
        if not self._is_sealed:
            self.database.execute(_SEAL)
            self._is_sealed = True


_idle: dict[Path, Instance] = {}
if os.name == "posix":  # A fork has none of an instance's threads, and would wait for them for ever.
    os.register_at_fork(before=_idle.clear)


@contextmanager
def instance_for(path: Path) -> Iterator[Instance]:
    """The store is to be attached as `book`. After any fault, the instance is not used again."""
    instance = _idle.pop(path, None) or Instance()
    instance.spill.mkdir(0o700)
    memory = psutil.Process().memory_info().rss
    try:
        yield instance
        with suppress(duckdb.Error):
            instance.database.execute("DETACH DATABASE IF EXISTS book; RESET max_vacuum_tasks")
            _idle.clear()
            if psutil.Process().memory_info().rss - memory < _MOST_BYTES_KEPT:
                _idle[path] = instance
    finally:
        if instance not in _idle.values():
            instance.database.close()
        shutil.rmtree(instance.spill, ignore_errors=True)


def in_memory() -> duckdb.DuckDBPyConnection:
    """For a query of tables in memory, with no store."""
    return duckdb.connect(config={**_NO_EXTENSIONS, "temp_directory": ""}).execute(_SEAL)
