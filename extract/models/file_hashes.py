"""Hashes of large files, remembered for as long as a file is untouched."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from logitbook.store.atomic import atomic_write
from logitbook.store.cache import cache_folder
from logitbook.store.keys import digest

# A file this fresh could change again within one tick of a coarse file system clock.
_SETTLED_AFTER_SECONDS = 2
_SAMPLES = 32


def hash_files(files: list[Path]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_hash_file, files))


def _hash_file(path: Path) -> str:
    status = path.stat()
    # The change time moves even when a copy restores the modification time. Windows has none, hence the samples.
    times = status.st_mtime_ns, status.st_ctime_ns
    identity = digest(str(path.resolve()), status.st_ino, status.st_size, times, _samples(path, status.st_size))
    note = cache_folder() / "hashes" / identity
    with suppress(OSError):
        return note.read_text(encoding="ascii")

    settled = time.time() - max(status.st_ctime, status.st_mtime) > _SETTLED_AFTER_SECONDS
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        with suppress(OSError), atomic_write(note) as file:
            file.write(sha256.encode())
    return sha256


def _samples(path: Path, size: int) -> list[str]:
    samples = []
    with path.open("rb", buffering=0) as file:
        for number in range(_SAMPLES):
            file.seek(size * number // _SAMPLES)
            samples.append(file.read(64).hex())
    return samples
