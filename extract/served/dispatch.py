"""Calls made side by side, within a budget."""

from collections.abc import Callable, Iterable
from queue import SimpleQueue
from threading import Thread

from logitbook.extract.served.budget import Budget
from logitbook.extract.served.calls import Call, Row
from logitbook.extract.served.client import Client, FailedCallError
from logitbook.store.errors import LogitbookError

# Past either, with no success between, it is the server that fails.
_MOST_FAILING_ROWS, _MOST_FAILING_CALLS = 2, 30


class Dispatcher:
    """A call holds its place until its reply is saved. So a kill loses at most `width` calls."""

    def __init__(self, client: Client, width: int, budget: Budget, save: Callable[[list[Row]], None]) -> None:
        self._client = client
        self._width = width
        self._budget = budget
        self._save = save
        self._ended: SimpleQueue[tuple[Call, list[Row] | Exception]] = SimpleQueue()
        self._n_open = self._reserved = 0
        self._is_proven = False  # Until a call has worked, they go one at a time.
        self._failure: Exception | None = None
        self._passed_over: list[FailedCallError] = []
        self._failing_rows: list[str] = []  # of the calls since the last success

    def run(self, calls: Iterable[Call]) -> None:
        """After a failure, the calls under way are waited for. After Ctrl-C, they are not."""
        try:
            try:
                self._start_all(calls)
            except Exception as error:
                self._failure = self._failure or error
            while self._n_open:
                self._collect()
        finally:
            if not self._ended.empty():
                self._collect()
        if self._failure:
            raise self._failure
        if self._passed_over:
            raise LogitbookError(
                f"{self._passed_over[0]}\nFailed calls: {len(self._passed_over):,}. "
                "All others are stored, and the same command tries only these again."
            )

    def _start_all(self, calls: Iterable[Call]) -> None:
        for call in calls:
            while self._n_open and not (self._has_room(call) and self._ended.empty()):
                self._collect()
            if self._failure:
                return
            if not self._has_room(call):
                raise LogitbookError(
                    f"{self._budget.spent:,} tokens are spent, and the next call might pass the budget of "
                    f"{self._budget.limit:,}. Finished work is kept: the same command goes on with a new budget."
                )
            self._n_open, self._reserved = self._n_open + 1, self._reserved + call.most_tokens
            Thread(target=self._make, args=[call], daemon=True).start()  # A pool's threads would hold up Ctrl-C.

    def _has_room(self, call: Call) -> bool:
        width = self._width if self._is_proven else 1
        return self._n_open < width and self._budget.allows(self._reserved + call.most_tokens, self._n_open + 1)

    def _make(self, call: Call) -> None:
        try:
            self._ended.put((call, call.make(self._client)))
        except Exception as error:
            self._ended.put((call, error))

    def _collect(self) -> None:
        """Wait for a call to end, and save all that have."""
        rows: list[Row] = []
        for call, outcome in [self._ended.get() for _ in range(max(self._ended.qsize(), 1))]:
            self._n_open, self._reserved = self._n_open - 1, self._reserved - call.most_tokens
            if isinstance(outcome, Exception):
                self._fail(outcome)
                continue
            self._failing_rows.clear()
            self._budget.charge(call.most_tokens, outcome[0].get("prompt_tokens"), outcome[0].get("completion_tokens"))
            self._is_proven |= call.most_tokens > 0
            rows += outcome
        if rows:
            self._save(rows)

    def _fail(self, error: Exception) -> None:
        """A seed is fixed, so a call may fail every time. It must not keep the later ones from being made."""
        if isinstance(error, FailedCallError):
            self._passed_over.append(error)
            self._failing_rows.append(error.where)
            if len(set(self._failing_rows)) <= _MOST_FAILING_ROWS and len(self._failing_rows) <= _MOST_FAILING_CALLS:
                return
        self._failure = self._failure or error
