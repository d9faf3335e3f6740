"""Constituency parses in brackets, as far as both a prompt and a tree distance need them."""

import re
from functools import lru_cache
from typing import NamedTuple

from logitbook.store.errors import InputError

SHOULD_BE_A_TREE = "should be one tree in brackets, such as (ROOT (S (NP) (VP)))."


class Tree(NamedTuple):
    name: str
    children: tuple[Tree, ...]


@lru_cache(maxsize=1 << 14)
def pruned(parse: str, height: int) -> Tree:
    """Without its words, down to `height` levels below the root. A parse with no root of its own gets one."""
    stack: list[tuple[str, list[Tree]]] = [("", [])]
    for match in re.finditer(r"\(\s*([^\s()]*)|\)", parse):
        if match[1] is not None:
            stack.append((match[1], []))
        elif len(stack) == 1:
            raise _not_a_tree(parse)
        else:
            name, children = stack.pop()
            stack[-1][1].append(Tree(name, tuple(children) if len(stack) <= height else ()))
    if len(stack) > 1 or len(stack[0][1]) != 1:
        raise _not_a_tree(parse)
    [tree] = stack[0][1]
    return Tree("ROOT", tree.children) if tree.name in ("ROOT", "S1", "TOP", "") else pruned(f"(ROOT {parse})", height)


def _not_a_tree(parse: str) -> InputError:
    return InputError(f"{parse[:200]!r} {SHOULD_BE_A_TREE}")


def spelled(tree: Tree) -> str:
    return f"({' '.join([tree.name, *map(spelled, tree.children)])})"
