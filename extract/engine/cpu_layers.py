"""Linear layers that take the fastest product for each batch. On some processors that is twice as fast as PyTorch's."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from logitbook.extract.engine.cpu_products import LINEAR, Product, Way, stock, ways_that_gain

_ROWS_A_READING = 32  # Fewer take about as long, since the weights have to be read.

# In these feed-forward blocks, the activation is applied straight to the layer's output: (layer, activation).
_FUSABLE = [
    ("c_fc", "act"),
    ("gate_proj", "act_fn"),
    ("dense_h_to_4h", "act"),
    ("wi_0", "act"),
    ("dense", "intermediate_act_fn"),
]
_ACTIVATIONS = {
    "NewGELUActivation": ("gelu", "tanh"),
    "GELUTanh": ("gelu", "tanh"),
    "GELUActivation": ("gelu", "none"),
    "SiLUActivation": ("swish", ""),
    "SiLU": ("swish", ""),
}


class PackedLinear(nn.Module):
    """The weights are packed for a way once enough rows have come to repay that. Until then the stock product runs."""

    def __init__(self, layer: nn.Linear | Conv1D, ways: list[Way]) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # Some models read these.
        self.activation = LINEAR
        self._matrix = layer.weight.detach().T if isinstance(layer, Conv1D) else layer.weight.detach()
        self._ways = ways
        self._rows_seen: Counter[Way] = Counter()
        self._packed: dict[Way, Product | None] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        return self._product(inputs.numel() // inputs.shape[-1])(inputs)

    def _product(self, n_rows: int) -> Product:
        for way in self._ways:
            if n_rows > way.most_rows:
                continue
            if way not in self._packed:
                self._rows_seen[way] += max(n_rows, _ROWS_A_READING)
                if self._rows_seen[way] < way.rows_that_repay:
                    continue
                self._packed[way] = way.pack(self._matrix, self.bias, self.activation)
            if product := self._packed[way]:
                return product
        return self._stock

    @cached_property
    def _stock(self) -> Product:
        return stock(self._matrix, self.bias, self.activation)


def can_pack(model: Any) -> bool:
    """In float32, packing copies the weights, so it needs the room as well as a processor that gains."""
    parameters = list(model.parameters())
    copied = sum(parameter.nbytes for parameter in parameters if parameter.dtype == torch.float32)
    return (
        all(parameter.is_cpu for parameter in parameters)
        and not any(hasattr(module, "_hf_hook") for module in model.modules())
        and 2 * copied < psutil.virtual_memory().available
        and bool(ways_that_gain(model.dtype))
    )


def pack_layers(roots: Iterable[nn.Module]) -> None:
    for parent in [module for root in roots for module in root.modules()]:
        for name, child in parent.named_children():
            if type(child) in (nn.Linear, Conv1D):
                setattr(parent, name, PackedLinear(child, ways_that_gain(child.weight.dtype)))
        for layer_name, activation_name in _FUSABLE:
            layer, activation = getattr(parent, layer_name, None), type(getattr(parent, activation_name, None)).__name__
            if isinstance(layer, PackedLinear) and activation in _ACTIVATIONS:
                layer.activation = _ACTIVATIONS[activation]
                setattr(parent, activation_name, nn.Identity())
