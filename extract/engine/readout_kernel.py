"""The readings of a distribution in one pass over its logits, on CUDA."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from logitbook.extract.engine.readings import BOUNDARY, ENTROPY, LOG_NORMALIZER, LOGIT, RANK

_STEP = 4096


def reduce_logits(
    logits: Tensor, rows: Tensor, targets: Tensor, boundaries: Tensor, readings: Tensor, block: int
) -> Tensor:
    """Fills the five single values of the readings, and returns the highest logit of each block."""
    logits, width = logits.contiguous(), logits.shape[1]
    maxima = readings.new_empty(len(rows), triton.cdiv(width, block))
    with torch.cuda.device_of(logits):
        _reduce[len(rows),](
            *(logits, rows.contiguous(), targets.contiguous(), boundaries, readings, maxima, readings.stride(0)),
            *(width, block, _STEP, LOGIT, RANK, LOG_NORMALIZER, ENTROPY, BOUNDARY),
            num_warps=8,
            enable_fp_fusion=True,
        )
    return maxima


@triton.jit(do_not_specialize=["stride"], do_not_specialize_on_alignment=["rows", "targets"])
def _reduce(  # type: ignore[no-untyped-def]
    logits,
    rows,
    targets,
    boundaries,
    readings,
    maxima,
    stride,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    LOGIT: tl.constexpr,
    RANK: tl.constexpr,
    LOG_NORMALIZER: tl.constexpr,
    ENTROPY: tl.constexpr,
    BOUNDARY: tl.constexpr,
):
    read = tl.program_id(0).to(tl.int64)
    row, n_blocks = logits + tl.load(rows + read) * WIDTH, tl.cdiv(WIDTH, BLOCK)
    logit = tl.load(row + tl.load(targets + read)).to(tl.float32)
    # One running sum for each block of a step, relative to that block's highest logit so far
    blocks = tl.arange(0, STEP // BLOCK)
    highest = tl.full([STEP // BLOCK], -1e30, tl.float32)
    total, moment, ending, above = (
        tl.zeros_like(highest),
        tl.zeros_like(highest),
        tl.zeros_like(highest),
        tl.zeros_like(highest),
    )
    for start in range(0, WIDTH, STEP):
        at = start + blocks[:, None] * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(row + at, at < WIDTH, -float("inf")).to(tl.float32)
        own = tl.max(values, 1)
        tl.store(maxima + read * n_blocks + start // BLOCK + blocks, own, start // BLOCK + blocks < n_blocks)
        higher = tl.maximum(highest, own)
        shifted, fading = values - higher[:, None], tl.exp(highest - higher)
        weights = tl.exp(shifted)  # A token that is ruled out has none, and adds nothing to the moment.
        moment = (moment + total * (highest - higher)) * fading + tl.sum(tl.where(weights > 0, weights * shifted, 0), 1)
        total = total * fading + tl.sum(weights, 1)
        ending = ending * fading + tl.sum(weights * tl.load(boundaries + at, at < WIDTH, 0), 1)
        above += tl.sum((values > logit).to(tl.float32), 1)
        highest = higher

    top = tl.max(highest)
    scales = tl.exp(highest - top)
    mass, out = tl.sum(total * scales), readings + read * stride
    tl.store(out + LOGIT, logit)
    tl.store(out + RANK, tl.sum(above) + 1)
    tl.store(out + LOG_NORMALIZER, top + tl.log(mass))
    tl.store(out + ENTROPY, tl.log(mass) - tl.sum((moment + total * (highest - top)) * scales) / mass)
    tl.store(out + BOUNDARY, tl.log(tl.clamp(tl.sum(ending * scales) / mass, 1.1754944e-38, 1.0)))
