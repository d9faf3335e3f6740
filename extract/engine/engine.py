"""Runs passes under a token budget that shrinks when memory runs out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from logitbook.extract.engine.network import SplitNetwork, WholeNetwork
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.readings import Layout
from logitbook.extract.engine.readout import read_out
from logitbook.extract.engine.transfer import to_host
from logitbook.extract.engine.tree import build_tree
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.engine.walks import PaddedWalk, TreeWalk, of_equal_lengths
from logitbook.extract.engine.ways import Way
from logitbook.store.errors import LogitbookError
from logitbook.store.records import Detail

Walk = TreeWalk | PaddedWalk


@dataclass(frozen=True)
class _Capacity:
    most_tokens: int
    operations: float  # a batch's arithmetic: about a second's worth, so that a kill loses little
    logits: int  # computed at a time


# From the model's size and not from a clock, so that a job is cut into the same batches every time.
_CAPACITIES = {
    "cpu": _Capacity(1024, 1e12, 6 << 20),
    "mps": _Capacity(2048, 4e12, 32 << 20),
    "cuda": _Capacity(8192, 4e14, 128 << 20),
}
_FEWEST_TOKENS = 128


class Batch(NamedTuple):
    slots: np.ndarray
    readings: Callable[[], np.ndarray]  # waits for the device


class Engine:
    def __init__(self, network: WholeNetwork, vocabulary: Vocabulary, n_logits: int, way: Way) -> None:
        self.network = network
        self.way = way
        self.n_logits = n_logits
        self.n_parameters = sum(parameter.numel() for parameter in network.model.parameters())
        self._mask_token = vocabulary.mask
        self.boundaries = torch.from_numpy(vocabulary.spellings.word_boundaries(n_logits)).to(network.device)

        capacity = _CAPACITIES.get(network.device.type, _CAPACITIES["cpu"])
        self.chunk = max(capacity.logits // n_logits, 64)
        affordable = int(capacity.operations / (2 * self.n_parameters))
        if not isinstance(network, SplitNetwork):
            affordable = min(affordable, 4 * self.chunk)
        self.budget = min(max(affordable // _FEWEST_TOKENS, 1) * _FEWEST_TOKENS, capacity.most_tokens)

    def layout(self, detail: Detail) -> Layout:
        return Layout(min(detail.top_k, self.n_logits), self.n_logits if detail.logits else 0)

    def plan(self, passes: Sequence[Pass]) -> list[Walk]:
        shared = [one for one in passes if len(one.ids) <= self.way.shareable]
        padded = [one for one in passes if len(one.ids) > self.way.shareable]
        groups = [padded] if self.way.pads else of_equal_lengths(padded)
        walks: list[Walk] = [PaddedWalk.longest_first(group, self._mask_token) for group in groups if group]
        return [*walks, TreeWalk(build_tree(shared))] if shared else walks

    def run(self, walks: Sequence[Walk], targets: np.ndarray, layout: Layout) -> Iterator[Batch]:
        """`targets` holds the token id of every slot."""
        for first in walks:
            walk: Walk | None = first
            while walk is not None:
                try:
                    batch, walk = self._step(walk, targets, layout)
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._shrink()
                else:
                    yield batch

    def _step(self, walk: Walk, targets: np.ndarray, layout: Layout) -> tuple[Batch, Walk | None]:
        with exact_inference(self.network.device):
            step, rest = walk.step(self.network, self.budget)
            chunk = min(self.chunk, self.budget)
            readings = read_out(self.network, step, targets[step.slots], self.boundaries, layout, chunk)
            return Batch(step.slots, to_host(readings)), rest

    def _shrink(self) -> None:
        if self.budget == 1:
            raise LogitbookError(
                "Out of memory, even with the smallest batch. Try --device-map auto, a narrower --dtype, "
                "or a shorter --set window=N. Finished work is stored."
            ) from None
        self.budget //= 2


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """The key records the dtype, so a caller's autocast or TF32 setting must not lower the precision."""
    products = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    precisions = [product.fp32_precision for product in products]
    for product in products:
        product.fp32_precision = "ieee"
    try:
        no_autocast = torch.autocast("cpu" if device.type == "meta" else device.type, enabled=False)
        with torch.inference_mode(), no_autocast, attention_for_any_shape():
            yield
    finally:
        for product, precision in zip(products, precisions, strict=True):
            product.fp32_precision = precision


def attention_for_any_shape() -> AbstractContextManager[None]:
    """Not cuDNN's, which plans anew for each shape, and shapes change with every batch."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def is_out_of_memory(error: Exception) -> bool:
    wordings = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "invalid buffer size")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(w in str(error).lower() for w in wordings)
