"""Linear layers on oneDNN, with their weights packed once. On some processors they are twice as fast as PyTorch's."""

import math
from collections.abc import Iterable
from functools import cache, partial
from timeit import timeit
from typing import Self

import psutil
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, silu
from transformers.pytorch_utils import Conv1D

_TYPICAL_ROWS = 1024
# (Rows timed, the share of the stock layer's time to beat, the most rows to pack for then). A narrow lead on 256 rows
# is a loss on a full batch.
_TRIALS = [(256, 0.75, math.inf), (16, 0.9, 128)]
_ROWS_THAT_REPAY = 512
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
    """Batches of more than `most_rows` go through the stock layer, and so does a job too small to repay the packing."""

    def __init__(self, layer: nn.Linear | Conv1D, most_rows: float = math.inf) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # Some models read these.
        self._matrix = layer.weight.detach().T if isinstance(layer, Conv1D) else layer.weight.detach()
        self._packed: Tensor | None = None
        self._most_rows = most_rows
        self._rows_seen = 0
        self.activation = ("none", "")

    def pack(self) -> Self:
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._matrix.contiguous(), _TYPICAL_ROWS)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        name, variant = self.activation
        if not self._takes_packed(inputs.numel() // inputs.shape[-1]):
            outputs = linear(inputs, self._matrix, self.bias)
        elif self._most_rows == math.inf:
            return torch.ops.mkldnn._linear_pointwise(inputs, self.pack()._packed, self.bias, name, [], variant)
        else:  # Where oneDNN gains so little, its activations are slower than PyTorch's.
            outputs = torch.ops.mkldnn._linear_pointwise(inputs, self.pack()._packed, self.bias, "none", [], "")
        return gelu(outputs, approximate=variant) if name == "gelu" else silu(outputs) if name == "swish" else outputs

    def _takes_packed(self, n_rows: int) -> bool:
        if n_rows > self._most_rows:
            return False
        self._rows_seen += max(n_rows, _ROWS_A_READING)
        return self._packed is not None or self._rows_seen >= _ROWS_THAT_REPAY


def can_pack(model: nn.Module) -> bool:
    """Packing keeps a second copy of the weights, so it needs the room as well as a processor that gains."""
    parameters = list(model.parameters())
    return (
        all(parameter.is_cpu and parameter.dtype == torch.float32 for parameter in parameters)
        and not any(hasattr(module, "_hf_hook") for module in model.modules())
        and 2 * sum(parameter.nbytes for parameter in parameters) < psutil.virtual_memory().available
        and most_rows_that_gain() > 0
    )


def pack_layers(roots: Iterable[nn.Module]) -> None:
    for parent in [module for root in roots for module in root.modules()]:
        for name, child in parent.named_children():
            if type(child) in (nn.Linear, Conv1D):
                setattr(parent, name, PackedLinear(child, most_rows_that_gain()))
        for layer_name, activation_name in _FUSABLE:
            layer, activation = getattr(parent, layer_name, None), type(getattr(parent, activation_name, None)).__name__
            if isinstance(layer, PackedLinear) and activation in _ACTIVATIONS:
                layer.activation = _ACTIVATIONS[activation]
                setattr(parent, activation_name, nn.Identity())


@cache
def most_rows_that_gain() -> float:
    """Some processors gain only on the few rows of decoding."""
    stock = nn.utils.skip_init(nn.Linear, 768, 1536, bias=False).requires_grad_(False)
    stock.weight.copy_(torch.arange(stock.weight.numel()).view_as(stock.weight) % 7)
    try:
        packed = PackedLinear(stock).pack()
        for n_rows, worthwhile, limit in _TRIALS:
            inputs = torch.ones(n_rows, 768)
            is_faster = _relative_time(packed, stock, inputs) < worthwhile
            if is_faster and torch.equal(packed(inputs), stock(inputs)):  # The probe is too short to pack.
                return limit
    except AttributeError, RuntimeError:  # The operators are private, and not in every build.
        pass
    return 0


def _relative_time(layer: nn.Module, other: nn.Module, inputs: Tensor) -> float:
    """They take turns, so that a busy moment slows both."""
    turns = [[timeit(partial(one, inputs), number=1) for one in (layer, other)] for _ in range(8)]
    own, others = map(min, zip(*turns, strict=True))
    return own / others
