"""transformers spells an RMS norm out in seven operations. PyTorch has it as one call, and on CUDA as one kernel."""

from collections.abc import Sequence

import torch
from torch import nn


def fuse_norms(roots: Sequence[nn.Module]) -> None:
    if len({parameter.dtype for root in roots for parameter in root.parameters()}) > 1:
        return  # T5 in float16 keeps some layers in float32, and relies on its norms to convert.
    for parent in [module for root in roots for module in root.modules()]:
        for name, child in parent.named_children():
            if (fused := _fused(child)) is not None:
                setattr(parent, name, fused)


@torch.no_grad()
def _fused(norm: nn.Module) -> nn.RMSNorm | None:
    """Only if it gives the same values: some models add one to the weight, or gate the input."""
    weight, epsilon = getattr(norm, "weight", None), getattr(norm, "variance_epsilon", None)
    is_plain = type(norm).__name__.endswith(("RMSNorm", "T5LayerNorm")) and not hasattr(norm, "_hf_hook")
    if not is_plain or weight is None or epsilon is None or weight.dim() != 1:
        return None
    fused = nn.RMSNorm(len(weight), epsilon, device="meta")
    fused.weight = weight
    sample = torch.linspace(-1, 3, len(weight), device=weight.device, dtype=weight.dtype)[None, None]
    return fused if torch.allclose(fused(sample), norm(sample), rtol=0.02, atol=1e-3) else None
