"""Readings of requests that take many passes, kept until the request is whole, so that a kill loses only seconds."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from logitbook.extract.engine.readings import Layout
from logitbook.extract.scoring.block import Block
from logitbook.store.atomic import atomic_write


class Drafts:
    def __init__(self, folder: Path, scorer: str, layout: Layout) -> None:
        self._folder = folder
        self._prefix = f"{scorer}-{layout.top_k}-{layout.n_logits}-"
        self._files: dict[bytes, list[Path]] = defaultdict(list)
        for file in self._folder.glob(f"{self._prefix}*.npy"):
            self._files[bytes.fromhex(file.name.split("-")[3])].append(file)

    def restore(self, block: Block) -> None:
        for request, offset in zip(block.requests, block.offsets, strict=False):
            for file in self._files.get(request.text.input, []):
                with suppress(OSError, ValueError, EOFError):  # A lost draft is computed again.
                    rows = np.load(file)
                    block.fill(rows[:, 0].astype(np.int64) + offset, rows[:, 1:])

    def save(self, block: Block, slots: np.ndarray) -> None:
        """Keep those of these newly filled slots that belong to such a request."""
        unfinished = np.logical_or.reduceat(block.waiting, block.offsets[:-1]) & (block.n_passes > 1)
        owners = block.owners[slots]
        for owner in np.intersect1d(owners, np.flatnonzero(unfinished)):
            own = slots[owners == owner]
            key = block.requests[owner].text.input
            path = self._folder / f"{self._prefix}{key.hex()}-{time.time_ns()}.npy"
            with atomic_write(path) as file:
                np.save(file, np.column_stack([(own - block.offsets[owner]).astype(np.float32), block.readings[own]]))
            self._files[key].append(path)

    def discard(self, keys: list[bytes]) -> None:
        for key in keys:
            for file in self._files.pop(key, []):
                file.unlink(missing_ok=True)
