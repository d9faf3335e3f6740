"""Two ways through a set of passes, one batch at a time.

A walk is immutable: a step returns the walk that remains, so a step that runs out of memory can be tried again smaller.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from logitbook.extract.engine.attention import KeysAndValues, TreeAttention, attending_by
from logitbook.extract.engine.network import WholeNetwork
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.ranges import ranges
from logitbook.extract.engine.tiles import KernelTiles, MaskedTiles
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.tree import Tree
from logitbook.extract.models.kinds import Kind

_MOST_PADDING = 1.25


class Step(NamedTuple):
    states: Tensor  # [positions, width]
    positions: np.ndarray  # ascending; states[positions[i]] fills slots[i]
    slots: np.ndarray


@dataclass(frozen=True)
class TreeWalk:
    """Runs a prefix tree in depth-first chunks. Each distinct prefix is computed once, however prefixes nest."""

    tree: Tree
    start: int = 0
    cached_nodes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the ancestors of `start`
    cache: list[KeysAndValues] = field(default_factory=list)

    def step(self, network: WholeNetwork, budget: int) -> tuple[Step, Self | None]:
        tree, start = self.tree, self.start
        stop = min(start + budget, len(tree))
        nodes = np.concatenate([self.cached_nodes, np.arange(start, stop)])
        keep = tree.ancestors(stop, nodes)
        reads = slice(*np.searchsorted(tree.read_nodes, [start, stop]))
        positions = tree.read_nodes[reads] - start
        states, cache = run_chunk(network, tree, nodes, stop - start, self.cache, keep, positions)
        rest = replace(self, start=stop, cached_nodes=nodes[keep], cache=cache)
        return Step(states, positions, tree.read_slots[reads]), rest if stop < len(tree) else None


def run_chunk(
    network: WholeNetwork,
    tree: Tree,
    nodes: np.ndarray,
    size: int,
    cache: list[KeysAndValues],
    keep: np.ndarray,
    read: np.ndarray,
) -> tuple[Tensor, list[KeysAndValues]]:
    """Run the last `size` of the `nodes`. The `cache` is of those before them, their ancestors.

    Returns the states, which are right at the positions `read`, and the keys and values of nodes[keep].
    """
    chunk, n_cached, device = nodes[-size:], len(nodes) - size, network.device
    tiles = KernelTiles(tree, nodes, n_cached) if network.has_kernels else MaskedTiles(tree, nodes, n_cached, device)
    attention = TreeAttention(tiles, cache, keep)
    ids, depths = (to_device(values[None, chunk], device) for values in (tree.tokens, tree.depths))
    with attending_by(attention.attend, network.model.config), network.narrowing.to_positions(read, size, device):
        states = network.states(ids, position_ids=depths)[0]
    if not attention.next_cache:
        raise NotImplementedError("the model does not use transformers' attention interface")
    return states, attention.next_cache


@dataclass(frozen=True)
class PaddedWalk:
    """Runs passes of similar length as rows padded on the right. Rows with one source share its encoding."""

    passes: Sequence[Pass]
    mask_token: int | None
    start: int = 0

    @classmethod
    def longest_first(cls, passes: Sequence[Pass], mask_token: int | None) -> Self:
        """So that a shortage of memory shows at once. Passes with one source stay together."""
        groups: dict[bytes | int, list[Pass]] = defaultdict(list)
        for index, one in enumerate(passes):
            groups[index if one.source is None else one.source.tobytes()].append(one)

        def lengths(group: list[Pass]) -> tuple[int, int]:
            # Long targets are classed by doublings, so that each class has enough sources of similar length.
            longest, source = max(len(one.ids) for one in group), group[0].source
            return (longest, 0) if source is None else (min(longest, 2 + longest.bit_length()), len(source))

        return cls([one for group in sorted(groups.values(), key=lengths, reverse=True) for one in group], mask_token)

    def step(self, network: WholeNetwork, budget: int) -> tuple[Step, Self | None]:
        stop = self._stop(budget)
        rows, device = self.passes[self.start : stop], network.device
        ids, present = pad([one.ids for one in rows])
        for row, one in zip(ids, rows, strict=True):
            row[one.start : one.start + one.n_masked] = self.mask_token or 0

        firsts, n_reads, slots = np.array([(one.start, one.n_reads, one.slot) for one in rows]).T
        positions = ranges(np.arange(len(rows)) * ids.shape[1] + firsts, n_reads)

        if network.kind is Kind.SEQ2SEQ:
            states = _decode(network, ids, [one.source for one in rows if one.source is not None])
        elif network.kind is Kind.MASKED:
            with network.narrowing.to_positions(positions, ids.size, device):
                states = network.states(to_device(ids, device), mask=to_device(present, device))
        else:  # A causal model never looks at padding on the right.
            states = network.states(to_device(ids, device))
        step = Step(states.flatten(0, 1), positions, ranges(slots, n_reads))
        return step, replace(self, start=stop) if stop < len(self.passes) else None

    def _stop(self, budget: int) -> int:
        """Take rows while they fit the budget and need little padding. A source counts once, as it is encoded once."""
        longest = longest_source = tokens = n_sources = 0
        source = None
        for index in range(self.start, len(self.passes)):
            one = self.passes[index]
            longest, tokens = max(longest, len(one.ids)), tokens + len(one.ids)
            same_source = one.source is not None and one.source.tobytes() == source
            if one.source is not None and not same_source:
                source, n_sources = one.source.tobytes(), n_sources + 1
                longest_source, tokens = max(longest_source, len(one.source)), tokens + len(one.source)
            n_rows = index + 1 - self.start
            padded = n_rows * longest + n_sources * longest_source
            full = padded > budget or (padded > _MOST_PADDING * tokens and padded > budget // 4)
            overfull = n_rows * (longest + longest_source) > 8 * budget
            if n_rows > 1 and (overfull or (full and not same_source)):
                return index
        return len(self.passes)


def of_equal_lengths(passes: Sequence[Pass]) -> list[list[Pass]]:
    groups = defaultdict(list)
    for one in passes:
        groups[len(one.ids), 0 if one.source is None else len(one.source)].append(one)
    return list(groups.values())


def _decode(network: WholeNetwork, ids: np.ndarray, sources: list[np.ndarray]) -> Tensor:
    """Equal sources are neighbours, and each is encoded once."""
    device = network.device
    is_new = np.array([True, *(not np.array_equal(*neighbours) for neighbours in pairwise(sources))])
    firsts, of_row = np.flatnonzero(is_new), is_new.cumsum() - 1
    source_ids, mask = (to_device(part, device) for part in pad([sources[row] for row in firsts]))
    memory = network.encode(source_ids, mask)
    memory, mask = (part[to_device(of_row, part.device)] for part in (memory, mask))
    with network.narrowing.to(firsts, of_row, device):
        return network.states(to_device(ids, device), memory, mask)


def pad(sequences: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mask comes from the lengths, never from the ids: a pad token may also be a real one."""
    lengths = np.array([len(sequence) for sequence in sequences])
    present = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(present.shape, np.int64)
    ids[present] = np.concatenate(sequences)
    return ids, present
