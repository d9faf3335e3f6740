"""transformers spells an RMS norm out in seven operations. PyTorch has it as one call, and on CUDA as one kernel."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class _FusedNorm(nn.Module):
    def __init__(self, own: nn.Module, weight: nn.Parameter, epsilon: float) -> None:
        super().__init__()
        self.weight = weight
        self._own = own
        self._epsilon = epsilon

    def forward(self, states: Tensor) -> Tensor:
        if states.dtype != self.weight.dtype:  # Mamba and T5 keep some states in float32, and their norms convert.
            return self._own(states)
        return torch.rms_norm(states, self.weight.shape, self.weight, self._epsilon)


def fuse_norms(roots: Iterable[nn.Module]) -> None:
    for parent in [module for root in roots for module in root.modules()]:
        for name, child in parent.named_children():
            if (fused := _fused(child)) is not None:
                setattr(parent, name, fused)


@torch.no_grad()
def _fused(norm: nn.Module) -> _FusedNorm | None:
    """Only if it gives the same values: some models add one to the weight, or gate the input."""
    weight, epsilon = getattr(norm, "weight", None), getattr(norm, "variance_epsilon", None)
    is_plain = type(norm).__name__.endswith(("RMSNorm", "T5LayerNorm")) and not hasattr(norm, "_hf_hook")
    if not is_plain or weight is None or epsilon is None or weight.dim() != 1:
        return None
    fused = _FusedNorm(norm, weight, epsilon)
    sample = torch.linspace(-1, 3, len(weight), device=weight.device, dtype=weight.dtype)[None, None]
    return fused if torch.allclose(fused(sample), norm(sample), rtol=0.02, atol=1e-3) else None
