"""The tokens that one command may spend, over all its served models."""

from dataclasses import dataclass

from logitbook.store.errors import InputError


@dataclass
class Budget:
    limit: int | None = None
    spent: int = 0
    _excess: int = 0  # the most by which a call has passed its bound, as a long chat template makes it

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise InputError("The budget should be a number of tokens, 0 or more.")

    def allows(self, most_tokens: int, n_calls: int) -> bool:
        return self.limit is None or self.spent + most_tokens + n_calls * self._excess <= self.limit

    def charge(self, most_tokens: int, read: int | None, written: int | None) -> None:
        """Some servers report no usage, and some report zeros."""
        used = read + written if read and written is not None else max(most_tokens, read or 0)
        self.spent, self._excess = self.spent + used, max(self._excess, used - most_tokens)
