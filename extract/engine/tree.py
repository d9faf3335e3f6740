"""Passes merged into a prefix tree, and the tree cut into tiles for attention. Pure: no model, no tensors.

Nodes are numbered depth first, which gives two facts that the rest relies on:
- node j is node i or one of its ancestors exactly when j <= i < ends[j];
- a run of consecutive nodes needs, from before it, only the ancestors of its first node.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.ranges import ranges


@dataclass(frozen=True)
class Tree:
    tokens: np.ndarray
    depths: np.ndarray
    ends: np.ndarray  # one past the last descendant
    read_nodes: np.ndarray  # ascending; the output at read_nodes[i] fills read_slots[i]
    read_slots: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestors(self, node: int, among: np.ndarray) -> np.ndarray:
        """Where the node's ancestors stand in `among`."""
        return np.flatnonzero((among < node) & (self.ends[among] > node))


def build_tree(passes: Sequence[Pass]) -> Tree:
    """In sorted order, each pass adds the tokens that it does not share with the one before."""
    passes = sorted(passes, key=lambda one: one.ids.tobytes())
    ids = np.concatenate([one.ids for one in passes])
    lengths, firsts, n_reads, slots = np.array([(len(one.ids), one.start, one.n_reads, one.slot) for one in passes]).T
    starts = lengths.cumsum() - lengths
    shared = _shared_with_previous(ids, starts, lengths)
    tokens, depths = ids[ranges(starts + shared, lengths - shared)], ranges(shared, lengths - shared)
    sizes, size = (lengths - shared).cumsum(), len(tokens)  # after each pass, and in the end
    by_depth = np.sort(depths * size + np.arange(size))

    def nodes_on_paths(from_depths: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """At each depth, a pass goes through the latest node that there is by then."""
        limits = ranges(from_depths, counts) * size + sizes.repeat(counts)
        return by_depth[by_depth.searchsorted(limits) - 1] % size

    kept = np.append(shared[1:], 0)  # The next pass leaves the rest of the path for good.
    ends = np.empty(size, np.int64)
    ends[nodes_on_paths(kept, lengths - kept)] = sizes.repeat(lengths - kept)
    read_nodes = nodes_on_paths(firsts, n_reads)
    order = read_nodes.argsort(kind="stable")
    return Tree(tokens, depths, ends, read_nodes[order], ranges(slots, n_reads)[order])


def _shared_with_previous(ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    previous = np.append(0, lengths[:-1])
    overlaps = np.minimum(previous, lengths)
    compared, edges = ranges(starts, overlaps), overlaps.cumsum() - overlaps
    differences = np.flatnonzero(np.append(ids[compared] != ids[compared - previous.repeat(overlaps)], True))
    return np.minimum(differences[differences.searchsorted(edges)] - edges, overlaps)


def shared_length(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    differences = (first[:length] != second[:length]).nonzero()[0]
    return int(differences[0]) if len(differences) else length


@dataclass(frozen=True)
class Tiles:
    """Tiles with equally many keys, which attend in one call. A tile's keys are its ancestors and itself."""

    queries: np.ndarray  # [tiles, size] positions among the chunk's nodes
    keys: np.ndarray  # [tiles, width] positions among the cached and the chunk's nodes
    key_ends: np.ndarray  # [tiles, width] a key is seen by the queries from itself up to here; 0 for padding


def keys_of_tiles(tree: Tree, nodes: np.ndarray, n_cached: int, size: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each tile's ancestors and own nodes, and each node's end, all as positions in `nodes`.

    `nodes` are the cached ancestors and then the chunk. The work grows with the depth, not the chunk's length.
    """
    ends = tree.ends[nodes] - nodes[n_cached] + n_cached
    keys = [
        np.concatenate([np.flatnonzero(ends[:start] > start), np.arange(start, min(start + size, len(nodes)))])
        for start in range(n_cached, len(nodes), size)
    ]
    return keys, ends


def cut_tiles(tree: Tree, nodes: np.ndarray, n_cached: int, size: int, keys_a_call: int) -> list[Tiles]:
    all_keys, ends = keys_of_tiles(tree, nodes, n_cached, size)
    by_width = defaultdict(list)
    for number, keys in enumerate(all_keys):
        by_width[_round_up(len(keys))].append((number * size, keys))

    groups = []
    for width, tiles in by_width.items():
        step = max(1, keys_a_call // width)
        for group in (tiles[first : first + step] for first in range(0, len(tiles), step)):
            padded, key_ends = np.zeros((2, len(group), width), np.int64)
            for index, (_, tile_keys) in enumerate(group):
                padded[index, : len(tile_keys)] = tile_keys
                key_ends[index, : len(tile_keys)] = ends[tile_keys]
            # A short last tile repeats its last query.
            queries = np.array([start for start, _ in group])[:, None] + np.arange(size)
            groups.append(Tiles(np.minimum(queries, len(nodes) - n_cached - 1), padded, key_ends))
    return groups


def _round_up(width: int) -> int:
    """To one of four sizes in each doubling: few calls, little padding, and the alignment that GPU kernels want."""
    step = max(16, 1 << max(width.bit_length() - 3, 0))
    return -(-width // step) * step
