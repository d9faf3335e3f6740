"""With PyTorch and transformers imported, one full collection of garbage takes a quarter of a second."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_A_COLLECTION = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()[0]
    if not 0 < usual < _OBJECTS_A_COLLECTION:  # The caller, or another thread, has seen to it.
        yield
        return
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(usual)
