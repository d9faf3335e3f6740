"""A model's names."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Label:
    """What a model is known by. None of it enters a key."""

    name: str
    revision: str | None = None
    step: int | None = None
    address: str = ""  # from which it loads in any working directory
    info: dict[str, str] = field(default_factory=dict)
