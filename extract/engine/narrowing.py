"""Layers that compute only the part of a batch that is needed, and copy it to the rest."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from logitbook.extract.engine.transfer import to_device

_AFTER_BERT_ATTENTION = ("attention.output.dense", "intermediate", "output.dense")


class Narrowing:
    """The current batch's selection, shared by all the layers that it narrows."""

    def __init__(self) -> None:
        self.selection: tuple[Tensor, Tensor] | None = None

    @contextmanager
    def to(self, needed: np.ndarray, copies: np.ndarray, device: torch.device) -> Iterator[None]:
        """Compute the entries `needed`. Entry i of the output is then that of needed[copies[i]]."""
        self.selection = to_device(needed, device), to_device(copies, device)
        try:
            yield
        finally:
            self.selection = None

    def to_positions(self, read: np.ndarray, size: int, device: torch.device) -> AbstractContextManager[None]:
        """Of `size` positions, counted through all the rows, only those `read` will be right."""
        needed = np.union1d(read, [size - 1])  # With the last position, every one has one to copy.
        return self.to(needed, np.searchsorted(needed, np.arange(size)), device)

    def last_layer(self, trunk: nn.Module) -> None:
        """After the last attention no position affects another, so those that nobody reads can be skipped."""
        children = getattr(trunk, "encoder", trunk).children()
        stacks = [child for child in children if isinstance(child, nn.ModuleList) and len(child)]
        if len(stacks) != 1:
            return
        last = stacks[0][-1]
        parts = dict(last.named_modules())
        # A mixture of experts may return more than its states.
        if type(mlp := parts.get("mlp")).__name__.endswith("MLP") and not hasattr(mlp, "router"):
            last.mlp = _Narrowed(parts["mlp"], self, n_dims=2)
        elif all(path in parts for path in _AFTER_BERT_ATTENTION):
            for path in _AFTER_BERT_ATTENTION:
                last.set_submodule(path, _Narrowed(parts[path], self, n_dims=2))

    def cross_attention(self, decoder: nn.Module) -> None:
        """Rows with one source have the same keys and values."""
        for path, attention in list(decoder.named_modules()):
            if path.endswith(("EncDecAttention", "encoder_attn")):
                for name in {"k", "v", "k_proj", "v_proj"} & dict(attention.named_children()).keys():
                    setattr(attention, name, _Narrowed(getattr(attention, name), self, n_dims=1))


class _Narrowed(nn.Module):
    def __init__(self, layer: nn.Module, narrowing: Narrowing, n_dims: int) -> None:
        """The entries are counted through the first `n_dims` dimensions: rows, or rows and positions."""
        super().__init__()
        self.layer = layer
        self._narrowing = narrowing
        self._n_dims = n_dims

    def forward(self, states: Tensor, *others: object) -> Tensor:
        if self._narrowing.selection is None or others:
            return self.layer(states, *others)
        (needed, copies), shape = self._narrowing.selection, states.shape[: self._n_dims]
        if len(needed) == len(copies) or shape.numel() != len(copies):  # Some models pad or split their rows.
            return self.layer(states)
        chosen = states.flatten(0, self._n_dims - 1).index_select(0, needed.to(states.device))
        computed = self.layer(chosen[None])[0]
        return computed.index_select(0, copies.to(computed.device)).unflatten(0, shape)
