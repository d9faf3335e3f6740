"""From logits to the values that are stored, in float32 and without leaving the device."""

import logging
import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from logitbook.extract.engine.network import WholeNetwork
from logitbook.extract.engine.readings import BOUNDARY, ENTROPY, LOG_NORMALIZER, LOGIT, RANK, Layout
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.walks import Step
from logitbook.store.errors import first_line

log = logging.getLogger(__name__)

_LN2 = math.log(2)
_BLOCK = 128
_FEWEST_ROWS = 64


def read_out(
    network: WholeNetwork, step: Step, targets: np.ndarray, boundaries: Tensor, layout: Layout, chunk: int
) -> Tensor:
    """One row for each of the step's slots. A position that many requests share gets its logits once."""
    device = boundaries.device
    positions, position_of_read = np.unique(step.positions, return_inverse=True)
    states = step.states.index_select(0, to_device(positions, step.states.device))
    rows, target_ids = to_device(position_of_read % chunk, device), to_device(targets, device)
    parts = []
    for first in range(0, len(positions), chunk):
        logits = network.logits(states[first : first + chunk]).to(device)
        part = slice(*np.searchsorted(position_of_read, [first, first + chunk]).tolist())
        parts.append(read_logits(logits, rows[part], target_ids[part], boundaries, layout))
    return torch.cat(parts) if parts else boundaries.new_empty(0, layout.width)


def read_logits(logits: Tensor, rows: Tensor, targets: Tensor, boundaries: Tensor, layout: Layout) -> Tensor:
    """The readings of token targets[i] in the distribution logits[rows[i]]. May overwrite `logits`."""
    is_fused = logits.is_cuda and _kernel_works(logits.shape[1], logits.dtype, logits.device)
    return (_read_in_one_pass if is_fused else _read_in_steps)(logits, rows, targets, boundaries, layout)


@cache
def _kernel_works(width: int, dtype: torch.dtype, device: torch.device) -> bool:
    """Triton is not on every platform, and needs a C compiler."""
    logits = (9 * torch.arange(2 * width, device=device).sin()).view(2, width).to(dtype)
    rows, ends = torch.arange(2, device=device), (logits[0] > 0).float()
    try:
        readings = (
            read(logits.clone(), rows, rows, ends, Layout(0, 0)) for read in (_read_in_one_pass, _read_in_steps)
        )
        torch.testing.assert_close(*readings, atol=1e-3, rtol=0)
    except Exception as failure:
        log.warning("The logits are reduced by a slower path (%s).", first_line(failure))
        return False
    return True


def _read_in_steps(logits: Tensor, rows: Tensor, targets: Tensor, boundaries: Tensor, layout: Layout) -> Tensor:
    logits = logits.float()
    readings = logits.new_empty(len(rows), layout.width)
    scratch = logits.new_empty(max(len(logits), min(len(rows), _FEWEST_ROWS)), logits.shape[1])
    for first in range(0, len(rows), len(scratch)):
        part = slice(first, first + len(scratch))
        own = torch.index_select(logits, 0, rows[part], out=scratch[: len(rows[part])])
        readings[part, layout.logits] = own[:, : layout.n_logits]
        logit = own.gather(1, targets[part, None])
        readings[part, LOGIT] = logit[:, 0]
        readings[part, RANK] = own.gt_(logit).sum(1) + 1  # Counting in floats is many times faster than in bools.
    summary = _summarise(logits, scratch[: len(logits)], boundaries, layout)
    readings[:, LOG_NORMALIZER : layout.logits.start] = summary[rows, LOG_NORMALIZER:]
    return readings


def _read_in_one_pass(logits: Tensor, rows: Tensor, targets: Tensor, boundaries: Tensor, layout: Layout) -> Tensor:
    from logitbook.extract.engine.readout_kernel import reduce_logits

    readings = boundaries.new_empty(len(rows), layout.width)
    maxima = reduce_logits(logits, rows, targets, boundaries, readings, _BLOCK)
    if layout.top_k:
        readings[:, layout.top_logits], readings[:, layout.top_ids] = _top_by_blocks(logits, rows, maxima, layout.top_k)
    if layout.n_logits:
        readings[:, layout.logits] = logits[rows]
    return readings


def _summarise(logits: Tensor, scratch: Tensor, boundaries: Tensor, layout: Layout) -> Tensor:
    """What does not depend on the target. Overwrites `logits`."""
    summary = logits.new_empty(len(logits), layout.logits.start)
    top_logits, top_ids = top(logits, max(layout.top_k, 1))
    summary[:, layout.top_logits] = top_logits[:, : layout.top_k]
    summary[:, layout.top_ids] = top_ids[:, : layout.top_k]

    highest = top_logits[:, :1]
    bits = logits.sub_(highest).mul_(1 / _LN2)  # exp2 is the faster kernel.
    weights = torch.exp2(bits, out=scratch)
    total = weights.sum(1)
    summary[:, LOG_NORMALIZER] = highest[:, 0] + total.log()
    # A token that is ruled out gives 0 * -inf. A NaN from the model still shows, in the normaliser.
    summary[:, ENTROPY] = total.log() - bits.mul_(weights).nansum(1) * _LN2 / total
    summary[:, BOUNDARY] = (weights @ boundaries / total).clamp(torch.finfo(torch.float32).tiny, 1).log()
    return summary


def top(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The same as `topk`, and faster."""
    whole = logits.shape[1] - logits.shape[1] % _BLOCK
    if whole < 4 * k * _BLOCK:
        return logits.topk(k)
    maxima = logits[:, :whole].unflatten(1, (-1, _BLOCK)).amax(2)
    if whole < logits.shape[1]:
        maxima = torch.cat([maxima, logits[:, whole:].amax(1, keepdim=True)], 1)
    return _top_by_blocks(logits, torch.arange(len(logits), device=logits.device), maxima, k)


def _top_by_blocks(logits: Tensor, rows: Tensor, maxima: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k highest logits lie in the k blocks with the highest maxima."""
    blocks, width = maxima.topk(min(k, maxima.shape[1])).indices, logits.shape[1]
    candidates = (blocks[:, :, None] * _BLOCK + torch.arange(_BLOCK, device=logits.device)).flatten(1)
    values = logits[rows[:, None], candidates.clamp(max=width - 1)].masked_fill_(candidates >= width, -torch.inf)
    values, chosen = values.topk(k)
    return values, candidates.gather(1, chosen)
