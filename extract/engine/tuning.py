"""Faster layers in place of a network's own, as its device allows."""

from importlib.util import find_spec
from typing import Any

import torch

from logitbook.extract.engine.cpu_layers import can_pack, pack_layers
from logitbook.extract.engine.network import WholeNetwork
from logitbook.extract.engine.norms import fuse_norms
from logitbook.extract.engine.ways import Tuning


def best_tuning(model: Any, device: torch.device) -> Tuning | None:
    if device.type != "cuda":
        return Tuning.PACKED if can_pack(model) else None
    # In float32 the matrix products take nearly all the time, so kernels would not repay their compilation.
    return Tuning.KERNELS if model.dtype.itemsize == 2 and find_spec("triton") else Tuning.FUSED


def tune(network: WholeNetwork, tuning: Tuning) -> None:
    fuse_norms(network.halves)
    if tuning is Tuning.PACKED:
        pack_layers(network.halves)
    elif tuning is Tuning.KERNELS:
        from logitbook.extract.engine.cuda_layers import fuse_layers

        fuse_layers(network.halves)
        network.has_kernels = True
