"""The ways in which a model may be run."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import product
from typing import NamedTuple


class Tuning(StrEnum):
    FUSED = "fused norms"
    KERNELS = "fused layers"  # Triton kernels for attention, rotary positions and gates; and fused norms
    PACKED = "packed layers"  # and fused norms


class Way(NamedTuple):
    shareable: float = 0  # Passes of up to so many tokens go through the prefix tree. The others are rows.
    pads: bool = True  # Padding changes the values of some models, whatever the mask says.
    tuning: Tuning | None = None
    is_split: bool = True  # The output layer runs only where a token is scored.

    def __str__(self) -> str:
        batches = "prefix tree" if self.shareable else "padded rows" if self.pads else "unpadded rows"
        return ", ".join(filter(None, [batches, self.tuning, "" if self.is_split else "all logits"]))


PLAIN = Way(pads=False, is_split=False)


def fastest_first(shareable: float, tuning: Tuning | None) -> Iterator[Way]:
    """All that need checking. `PLAIN` is the model's own forward pass, and needs none."""
    batches = dict.fromkeys([(shareable, True), (0, True), (0, False)])
    tunings = dict.fromkeys([tuning, Tuning.FUSED if tuning is Tuning.KERNELS else None, None])
    for (length, pads), layers in product(batches, tunings):
        yield Way(length, pads, layers)
    yield Way(is_split=False)
