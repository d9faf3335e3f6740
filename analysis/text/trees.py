"""Tree edit distance between constituency parses."""

from functools import lru_cache

from apted import APTED
from apted.helpers import Tree as Node

from logitbook.store.text.syntax import Tree, pruned


def distance(first: str, second: str, height: int) -> int:
    """Ordered, with unit costs, between the parses without their words and cut at the height."""
    return _distance(pruned(first, height), pruned(second, height))


@lru_cache(maxsize=1 << 16)
def _distance(first: Tree, second: Tree) -> int:
    return 0 if first == second else int(APTED(_nodes(first), _nodes(second)).compute_edit_distance())


def _nodes(tree: Tree) -> Node:
    """APTED tells nodes apart by their identity."""
    return Node(tree.name, *map(_nodes, tree.children))
