"""One step of attention over the pool, on CUDA."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from logitbook.extract.engine.attention_kernel import absorb, padded_size


def attend_in_pool(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    lanes: Tensor,
    positions: Tensor,
    scale: float,
    softcap: float | None,
) -> Tensor:
    """`query` is [lanes, heads, head size]. The heads that share keys are the rows of one product."""
    query = query.contiguous()
    n_lanes, n_heads, key_size = query.shape
    n_key_heads, n_slots, value_size = values.shape
    output = query.new_empty(n_lanes, n_heads, value_size)
    sizes = n_heads // n_key_heads, key_size, value_size
    block = 64 if query.dtype != torch.float32 and key_size <= 128 else 32
    _attend[n_lanes, n_key_heads](
        *(query, keys, values, output, table, lanes, positions, table.stride(0), n_slots, scale),
        *(softcap or 0.0, *sizes, *map(padded_size, sizes), block),
        num_stages=2,
        enable_fp_fusion=True,
    )
    return output


@triton.jit(do_not_specialize=["table_width", "n_slots"])
def _attend(  # type: ignore[no-untyped-def]
    query,
    keys,
    values,
    output,
    table,
    lanes,
    positions,
    table_width,
    n_slots,
    scale,
    SOFTCAP: tl.constexpr,
    GROUP: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    GROUP_PADDED: tl.constexpr,
    KEY_PADDED: tl.constexpr,
    VALUE_PADDED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    lane, key_head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    length, slots_of_lane = tl.load(positions + lane) + 1, table + tl.load(lanes + lane) * table_width
    in_group, in_key, in_value = tl.arange(0, GROUP_PADDED), tl.arange(0, KEY_PADDED), tl.arange(0, VALUE_PADDED)
    heads, is_head = ((lane * tl.num_programs(1) + key_head) * GROUP + in_group)[:, None], in_group[:, None] < GROUP
    queries = tl.load(query + heads * KEY + in_key, is_head & (in_key < KEY), 0.0)

    highest = tl.full([GROUP_PADDED], -float("inf"), tl.float32)
    total = tl.zeros([GROUP_PADDED], tl.float32)
    attended = tl.zeros([GROUP_PADDED, VALUE_PADDED], tl.float32)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        seen = at < length
        slots = (key_head * n_slots + tl.load(slots_of_lane + at, seen, 0))[:, None]
        key = tl.load(keys + slots * KEY + in_key, seen[:, None] & (in_key < KEY), 0.0)
        value = tl.load(values + slots * VALUE + in_value, seen[:, None] & (in_value < VALUE), 0.0)
        highest, total, attended = absorb(queries, key, value, seen, scale, SOFTCAP, highest, total, attended)
    tl.store(output + heads * VALUE + in_value, attended / total[:, None], is_head & (in_value < VALUE))
