"""Puts the kernels for rotary positions and gates into a model's layers, which otherwise keep their own code."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from logitbook.extract.engine.layer_kernels import rotate, silu_times

_ROTATION = "apply_rotary_pos_emb"  # transformers defines one in each model's module.


def fuse_layers(roots: Iterable[nn.Module]) -> None:
    for module in [module for root in roots for module in root.modules()]:
        if hasattr(module, "_hf_hook"):  # Its weights may be elsewhere.
            continue
        layer: type = type(module)
        module.__class__ = _with_fused_rotation(layer)
        if _has_silu_gate(module):
            _fuse_gate(module)


@cache
def _with_fused_rotation(layer: type[nn.Module]) -> type[nn.Module]:
    """The same code with another meaning for one global name, so that the user's model stays as it is."""
    plain = inspect.unwrap(layer.forward)
    own = getattr(plain, "__globals__", {}).get(_ROTATION)
    if own is None or _ROTATION not in plain.__code__.co_names or not _turns_halves(own):
        return layer
    names = plain.__globals__ | {_ROTATION: partial(_rotate_both, own)}
    forward = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
    forward.__kwdefaults__ = plain.__kwdefaults__
    return type(layer.__name__, (layer,), {"forward": forward})


def _turns_halves(rotation: Callable[..., Any]) -> bool:
    """Other models pair neighbouring dimensions, turn the other way, or take one tensor at a time."""
    states, cos, sin = torch.arange(96.0).sin().view(3, 2, 2, 8)
    states = states[:, None]
    turned = states * cos[:, None] + torch.cat([-states[..., 4:], states[..., :4]], 3) * sin[:, None]
    try:
        torch.testing.assert_close(rotation(states, states, cos, sin), (turned, turned))
    except AssertionError, TypeError, ValueError, RuntimeError:
        return False
    return True


def _rotate_both(own: Callable[..., Any], *tensors: Tensor, **options: object) -> Any:
    """Calls of any other form go to the model's own function."""
    if options or len(tensors) != 4:
        return own(*tensors, **options)
    query, key, cos, sin = tensors
    if not (query.shape[2:] == key.shape[2:] == cos.shape[1:] and query.dtype == key.dtype == cos.dtype):
        return own(*tensors)
    return rotate(query, cos, sin), rotate(key, cos, sin)


@dataclass
class _Gate:
    """An activation that waits for its factor."""

    inputs: Tensor

    def __mul__(self, factor: Tensor) -> Tensor:
        if not (isinstance(factor, Tensor) and (factor.shape, factor.dtype) == (self.inputs.shape, self.inputs.dtype)):
            return nn.functional.silu(self.inputs) * factor
        return silu_times(self.inputs, factor)


class _WaitingSiLU(nn.Module):
    def forward(self, inputs: Tensor) -> _Gate:
        return _Gate(inputs)


def _has_silu_gate(module: nn.Module) -> bool:
    parts = dict(module.named_children())
    return {"gate_proj", "up_proj"} <= parts.keys() and type(parts.get("act_fn")).__name__.startswith("SiLU")


@torch.no_grad()
def _fuse_gate(block: Any) -> None:
    """Unless the block does anything with the activation but multiply it."""
    own, block.act_fn = block.act_fn, _WaitingSiLU()
    try:
        block(next(block.parameters()).new_zeros(1, 1, block.gate_proj.in_features))
    except TypeError, AttributeError, RuntimeError:
        block.act_fn = own
