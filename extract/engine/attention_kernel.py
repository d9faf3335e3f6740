"""Attention over a chunk of a prefix tree, on CUDA. Keys are read where they lie, and no mask is stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def padded_size(size: int) -> int:
    """As Triton's matrix product needs it."""
    return max(16, triton.next_power_of_2(size))


def attend_in_tiles(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    tile_keys: Tensor,
    edges: Tensor,
    ends: Tensor,
    tile_size: int,
    scale: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """States are [nodes, heads, head size], and the queries are those of the last nodes.

    Tile t may need the keys tile_keys[edges[t] : edges[t + 1]]. Node i sees node j if j <= i < ends[j].
    """
    n_queries, n_heads, key_size = query.shape
    n_nodes, n_key_heads, value_size = values.shape
    output = query.new_empty(n_queries, n_heads, value_size)
    with torch.cuda.device_of(query):
        _attend[len(edges) - 1, n_heads](
            *(query.contiguous(), keys.contiguous(), values.contiguous(), output, tile_keys, edges, ends, sinks),
            *(n_nodes - n_queries, n_queries, scale, softcap or 0.0, n_heads, n_key_heads, key_size, value_size),
            *(padded_size(key_size), padded_size(value_size), tile_size, 64 if key_size <= 128 else 32),
            num_stages=2,
            enable_fp_fusion=True,
        )
    return output


@triton.jit
def absorb(  # type: ignore[no-untyped-def]
    queries, keys, values, seen, scale, SOFTCAP: tl.constexpr, highest, total, attended
):
    """Add a block of keys to a running softmax, whose sums are relative to the highest score so far."""
    scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
    if SOFTCAP != 0.0:
        scores = SOFTCAP * (2 * tl.sigmoid(2 * scores / SOFTCAP) - 1)
    scores = tl.where(seen, scores, -float("inf"))
    higher = tl.maximum(highest, tl.max(scores, 1))
    weights, fading = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
    attended = tl.dot(weights.to(values.dtype), values, attended * fading[:, None], input_precision="ieee")
    return higher, total * fading + tl.sum(weights, 1), attended


@triton.jit(do_not_specialize=["n_cached", "n_queries"])
def _attend(  # type: ignore[no-untyped-def]
    query,
    keys,
    values,
    output,
    tile_keys,
    edges,
    ends,
    sinks,
    n_cached,
    n_queries,
    scale,
    SOFTCAP: tl.constexpr,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    KEY_PADDED: tl.constexpr,
    VALUE_PADDED: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    tile, head = tl.program_id(0), tl.program_id(1)
    in_key, in_value = tl.arange(0, KEY_PADDED), tl.arange(0, VALUE_PADDED)
    own = tl.minimum(tile * TILE + tl.arange(0, TILE), n_queries - 1)[:, None]  # A short tile repeats its last query.
    rows = own.to(tl.int64) * HEADS + head
    queries = tl.load(query + rows * KEY + in_key, in_key < KEY, 0.0)

    highest, total = tl.full([TILE], -1e30, tl.float32), tl.zeros([TILE], tl.float32)
    if sinks is not None:  # A sink is one more score, with no value.
        highest, total = total + tl.load(sinks + head), total + 1
    attended = tl.zeros([TILE, VALUE_PADDED], tl.float32)
    stop = tl.load(edges + tile + 1)
    for start in range(tl.load(edges + tile), stop, BLOCK):
        at = start + tl.arange(0, BLOCK)
        nodes = tl.load(tile_keys + at, at < stop, 0)
        until = tl.load(ends + nodes, at < stop, 0)
        seen = (nodes.to(tl.int32) <= own + n_cached) & (own + n_cached < until.to(tl.int32))
        places = (nodes * KEY_HEADS + head // (HEADS // KEY_HEADS))[:, None]
        key = tl.load(keys + places * KEY + in_key, in_key < KEY, 0.0)
        value = tl.load(values + places * VALUE + in_value, in_value < VALUE, 0.0)
        highest, total, attended = absorb(queries, key, value, seen, scale, SOFTCAP, highest, total, attended)
    tl.store(output + rows * VALUE + in_value, attended / total[:, None], in_value < VALUE)
