"""Two ways to attend over the tiles of a chunk. Both take and give states as [nodes, heads, head size]."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.tree import Tree, build_tree, cut_tiles, keys_of_tiles


class KernelTiles:
    """All tiles in one Triton kernel."""

    _SIZE = 64

    def __init__(self, tree: Tree, nodes: np.ndarray, n_cached: int) -> None:
        keys, ends = keys_of_tiles(tree, nodes, n_cached, self._SIZE)
        self._indices = np.concatenate(keys), np.cumsum([0, *map(len, keys)]), ends
        self._prepared: dict[torch.device, list[Tensor]] = {}

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        _check_kernel(query.shape[1:], value.shape[1:], query.dtype, query.device)
        return self.attend_unchecked(query, key, value, options)

    def attend_unchecked(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        from logitbook.extract.engine.attention_kernel import attend_in_tiles

        if query.device not in self._prepared:
            self._prepared[query.device] = [to_device(part, query.device) for part in self._indices]
        keys, edges, ends = self._prepared[query.device]
        scale, softcap = options.get("scaling") or query.shape[-1] ** -0.5, options.get("softcap")
        return attend_in_tiles(query, key, value, keys, edges, ends, self._SIZE, scale, softcap, options.get("s_aux"))


@dataclass(frozen=True)
class _Group:
    queries: Tensor
    keys: Tensor
    mask: Tensor  # [tiles, 1, tile size * repeats, width], additive


class MaskedTiles:
    """Tiles with equally many keys are gathered into a batch for PyTorch's attention."""

    def __init__(self, tree: Tree, nodes: np.ndarray, n_cached: int, device: torch.device) -> None:
        self._tiles = cut_tiles(tree, nodes, n_cached, *_tiling(device, tree.depths[nodes[n_cached:]].mean()))
        self._n_cached = n_cached
        self._prepared: dict[object, list[_Group]] = {}

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        # Soft caps and attention sinks are left to the model's own plain implementation.
        plain = options.get("softcap") is not None or options.get("s_aux") is not None
        output = query.new_empty(*query.shape[:2], value.shape[-1])
        for group in self._groups(query, repeats=1 if plain else query.shape[1] // key.shape[1]):
            q, k, v = _gather(query, group.queries), _gather(key, group.keys), _gather(value, group.keys)
            if plain:
                own_attention = sys.modules[type(module).__module__].eager_attention_forward
                attended = own_attention(module, q, k, v, group.mask, **options)[0]
            else:
                attended = _grouped_attention(q, k, v, group.mask, options.get("scaling"))
            output.index_copy_(0, group.queries.flatten(), attended.flatten(0, 1))
        return output

    def _groups(self, query: Tensor, repeats: int) -> list[_Group]:
        """Indices and masks are built on the device, once for all the layers that are on it."""
        device = query.device
        if (shape := (device, query.dtype, repeats)) not in self._prepared:
            groups = []
            for tiles in self._tiles:
                queries, keys, ends = (to_device(part, device) for part in (tiles.queries, tiles.keys, tiles.key_ends))
                at = (queries + self._n_cached).repeat(1, repeats)[:, None, :, None]
                unseen = (at < keys[:, None, None]) | (at >= ends[:, None, None])
                mask = query.new_zeros(unseen.shape).masked_fill_(unseen, -torch.inf)
                groups.append(_Group(queries, keys, mask))
            self._prepared[shape] = groups
        return self._prepared[shape]


@cache
def _check_kernel(of_query: torch.Size, of_value: torch.Size, dtype: torch.dtype, device: torch.device) -> None:
    """The probe's text fills only one tile. This tree has several, each with several blocks of keys."""
    sequences = (np.array([0] * 90 + [branch] * 40, np.int32) for branch in range(1, 7))
    tree, n_cached = build_tree([Pass(ids, 0, 1, 0) for ids in sequences]), 110
    nodes, random = np.arange(len(tree)), torch.Generator().manual_seed(0)
    shapes = (len(tree) - n_cached, *of_query), (len(tree), of_value[0], of_query[1]), (len(tree), *of_value)
    states = [(2 * torch.rand(shape, generator=random, device="cpu") - 1).to(dtype) for shape in shapes]
    options = {"scaling": 8 * of_query[1] ** -0.5}  # So a few keys decide each output, and a wrong one shows.
    query, key, value = (part.float() for part in states)
    expected = MaskedTiles(tree, nodes, n_cached, query.device).attend(None, query, key, value, options)
    query, key, value = (part.to(device) for part in states)
    found = KernelTiles(tree, nodes, n_cached).attend_unchecked(query, key, value, options)
    if not torch.allclose(found.float().cpu(), expected, atol=0.03, rtol=0):
        raise ArithmeticError("the attention kernel is wrong on a tree of several tiles")


def _tiling(device: torch.device, depth: float) -> tuple[int, int]:
    """(Nodes a tile, keys a call). Larger tiles compute more that is masked, and copy their ancestors less often."""
    if device.type == "cpu":
        return 32 if depth < 128 else 64, 4096
    return 128, 1 << 16


def _gather(states: Tensor, positions: Tensor) -> Tensor:
    """[nodes, heads, head size] to [tiles, heads, positions, head size]"""
    return states.index_select(0, positions.flatten()).unflatten(0, positions.shape).transpose(1, 2)


def _grouped_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Heads that share keys are stacked as further queries, so the keys are never repeated."""
    tiles, heads, size, _ = query.shape
    stacked = query.reshape(tiles, key.shape[1], -1, query.shape[-1])
    attended = scaled_dot_product_attention(stacked, key, value, attn_mask=mask, scale=scale)
    return attended.reshape(tiles, heads, size, -1).transpose(1, 2)
