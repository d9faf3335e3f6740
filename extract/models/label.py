"""A model's names."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Label:
    """What a model is known by. None of it enters a key."""

    name: str
    revision: str | None = None
    step: int | None = None
    address: str = ""  # from which it loads in any working directory
    info: dict[str, str] = field(default_factory=dict)

    @property
    def training_step(self) -> int | None:
        """What the user says, or else what the model's address shows."""
        said = self.info.get("step", "")
        return int(said) if re.fullmatch(r"[0-9]{1,18}", said) else self.step
