"""Rotary positions and the feed-forward gate on CUDA, each in one pass over its inputs."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS = 32
_ELEMENTS = 2048


def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """`states` is [batch, heads, tokens, head size], and the others are [batch or 1, tokens, head size]."""
    states = states.transpose(1, 2).contiguous()
    n_sequences, n_tokens, n_heads, size = states.shape
    output, n_rows = torch.empty_like(states), n_sequences * n_tokens * n_heads
    with torch.cuda.device_of(states):
        _rotate[triton.cdiv(n_rows, _ROWS),](
            *(states, cos.contiguous(), sin.contiguous(), output, n_rows, n_heads, len(cos) * n_tokens),
            *(size // 2, triton.next_power_of_2(size // 2), _ROWS),
            enable_fp_fusion=True,
        )
    return output.transpose(1, 2)


@triton.jit(do_not_specialize=["n_rows", "n_heads", "n_angles"])
def _rotate(  # type: ignore[no-untyped-def]
    states, cos, sin, output, n_rows, n_heads, n_angles, HALF: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr
):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, PADDED)
    inside = (rows < n_rows) & (columns < HALF)
    at, angle = rows.to(tl.int64) * 2 * HALF + columns, rows // n_heads % n_angles * 2 * HALF + columns
    low, high = tl.load(states + at, inside).to(tl.float32), tl.load(states + at + HALF, inside).to(tl.float32)
    tl.store(output + at, low * tl.load(cos + angle, inside) - high * tl.load(sin + angle, inside), inside)
    at, angle = at + HALF, angle + HALF
    tl.store(output + at, high * tl.load(cos + angle, inside) + low * tl.load(sin + angle, inside), inside)


def silu_times(gate: Tensor, up: Tensor) -> Tensor:
    gate = gate.contiguous()
    output = torch.empty_like(gate)
    with torch.cuda.device_of(gate):
        _silu_times[triton.cdiv(gate.numel(), _ELEMENTS),](
            gate, up.contiguous(), output, gate.numel(), _ELEMENTS, enable_fp_fusion=True
        )
    return output


@triton.jit
def _silu_times(gate, up, output, size, ELEMENTS: tl.constexpr):  # type: ignore[no-untyped-def]
    at = tl.program_id(0).to(tl.int64) * ELEMENTS + tl.arange(0, ELEMENTS)
    opening = tl.load(gate + at, at < size).to(tl.float32)
    tl.store(output + at, opening * tl.sigmoid(opening) * tl.load(up + at, at < size), at < size)
