"""Work on other threads, so that the model need not wait for tokenising or for the disk."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from logitbook.store.writer import SECONDS_A_SAVE


def ahead[T](values: Iterator[T], thread: ThreadPoolExecutor) -> Iterator[T]:
    """Each value is made on the thread while the one before it is in use."""
    upcoming = thread.submit(next, values, None)
    while (value := upcoming.result()) is not None:
        upcoming = thread.submit(next, values, None)
        yield value


@contextmanager
def saving[T](save: Callable[[list[T]], None]) -> Iterator[Callable[[Iterable[T]], None]]:
    """Gives a function that takes finished work. It is saved every second or two, and after an error or Ctrl-C."""
    unsaved: list[T] = []
    with ThreadPoolExecutor(1, "write") as thread:
        last, last_at = thread.submit(lambda: None), time.monotonic()

        def keep(finished: Iterable[T]) -> None:
            nonlocal last, last_at, unsaved
            unsaved += finished
            if unsaved and time.monotonic() - last_at >= SECONDS_A_SAVE:
                last.result()
                last, last_at, unsaved = thread.submit(save, unsaved), time.monotonic(), []

        try:
            yield keep
            last.result()
        finally:
            if unsaved:
                thread.submit(save, unsaved).result()
