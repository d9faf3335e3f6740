"""Finished work that waits beside the store for its lock, as Arrow files named TABLE-NAME.arrow."""

import logging
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote

from logitbook.store.atomic import UNFINISHED, atomic_write
from logitbook.store.errors import InputError
from logitbook.store.schema import MIGRATIONS

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.dataset

log = logging.getLogger(__name__)

_ABANDONED_AFTER_SECONDS = 3600
_COMFORT = "Earlier work is kept, and the same command goes on from there."


class Spool:
    def __init__(self, store: Path) -> None:
        self.folder = store.with_name(store.name + ".spool")

    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.arrow"))

    def write(self, table: str, pieces: Iterable[pa.Table | pa.RecordBatch], name: str | None = None) -> int:
        """Returns the bytes written. Give a `name` where the content has an address, so that it is written once."""
        import pyarrow as pa

        # An address may come from someone else's store, and must not name another folder.
        name = quote(name, safe="") if name else f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        if (path := self.folder / f"{table}-{name}.arrow").exists():  # Windows would not replace it under a reader.
            return 0
        if (first := next(rest := iter(pieces), None)) is None:
            return 0
        schema = first.schema.with_metadata({"format": str(len(MIGRATIONS))})
        with atomic_write(path, _COMFORT) as file, pa.ipc.new_file(file, schema) as writer:
            for piece in chain([first], rest):
                writer.write(piece)
            return file.tell()

    def read(self, files: list[Path]) -> dict[str, pyarrow.dataset.Dataset]:
        """The rows of these files, by table. They are scanned when a query needs them."""
        if not files:
            return {}
        import pyarrow.dataset

        from logitbook.store.records import RESULTS, ScorerRecord

        grown = {"results": RESULTS, "scorers": ScorerRecord.schema()}  # Older files get nulls for what they lack.
        by_table: dict[str, list[Path]] = {}
        for file in filter(_is_whole, files):
            by_table.setdefault(file.name.partition("-")[0], []).append(file)
        return {
            table: pyarrow.dataset.dataset(paths, grown.get(table), format="arrow") for table, paths in by_table.items()
        }

    def discard(self, files: list[Path]) -> None:
        """Delete folded files, and what killed writers left half-written."""
        for file in files:
            with suppress(FileNotFoundError, PermissionError):  # Open, on Windows. A second fold of it adds nothing.
                file.unlink()
        for left in list(self.folder.rglob(f"*{UNFINISHED}")):
            with suppress(OSError):
                if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    (shutil.rmtree if left.is_dir() else Path.unlink)(left)

    def set_aside(self) -> None:
        """A new store must not take up what an earlier one of its name left: only a part of that one's work."""
        if not (files := self.files()):
            return
        (aside := self.folder.with_suffix(".old-spool")).mkdir(exist_ok=True)
        for file in files:
            file.replace(aside / file.name)
        log.warning(
            "A store that was deleted or moved left work in %s, which is now in %s. "
            "If that store is now called NAME, move the files into NAME.spool.",
            *(self.folder, aside),
        )

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's own disk."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(UNFINISHED, dir=self.folder) as folder:
            yield Path(folder)


def _is_whole(file: Path) -> bool:
    import pyarrow as pa

    try:
        with pa.OSFile(str(file)) as source:
            version = int(pa.ipc.open_file(source).schema.metadata[b"format"])
    except FileNotFoundError:
        return False
    except pa.ArrowInvalid, KeyError, TypeError:  # The last two if logitbook did not write it.
        log.warning("%s is damaged and was set aside. Repeat its command to compute that work again.", file)
        with suppress(OSError):
            file.replace(file.with_suffix(".damaged"))
        return False
    if version > len(MIGRATIONS):
        raise InputError(f"{file} has format version {version}. Upgrade logitbook to open this store.")
    return True
