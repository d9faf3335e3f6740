"""The tokens that one command may spend, over all its served models."""

from dataclasses import dataclass

from logitbook.store.errors import InputError


@dataclass
class Budget:
    limit: int | None = None
    spent: int = 0

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise InputError("The budget should be a number of tokens, 0 or more.")

    def allows(self, tokens: int) -> bool:
        return self.limit is None or self.spent + tokens <= self.limit
