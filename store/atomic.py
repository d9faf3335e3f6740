"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logitbook.store.errors import explained

UNFINISHED = ".unfinished"


@contextmanager
def atomic_write(path: Path, comfort: str = "") -> Iterator[BinaryIO]:
    temporary = path.with_name(uuid.uuid4().hex + UNFINISHED)
    with explained("write", path, comfort):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                yield file
            replace_durably(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


def replace_durably(new: Path, path: Path) -> None:
    """A power cut could otherwise keep the new name and lose the content."""
    with new.open("r+b") as file:
        os.fsync(file.fileno())
    new.replace(path)
