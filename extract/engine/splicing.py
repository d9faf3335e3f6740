"""Tokenising sorted texts without going through a long shared opening again for each.

A tokenizer splits a text into words and encodes each on its own. So encodings can be joined where both start a word.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_SHORTEST_OPENING = 256  # characters
_MARGIN = 64  # What follows a place may change how it is split, as the rest of a special token does.
_LAST_PLAIN_SPACE = re.compile(r".*[^\W\d_]( )[^\W\d_]", re.DOTALL)


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]


def encode_sorted(texts: Sequence[str], encode: Callable[[list[str]], list[Any]]) -> list[Tokens]:
    """The same as `encode` gives, in any order. It is quicker where neighbours open alike."""
    leaders, cuts = _plan(texts)
    # The rest keeps one letter before its cut, since tokenizers treat the start of a text in their own way.
    encodings = encode([text[max(cut - 1, 0) :] for text, cut in zip(texts, cuts, strict=True)])
    found: list[Tokens] = []
    for text, leader, cut, own in zip(texts, leaders, cuts, encodings, strict=True):
        if cut and (end := _word_at(encodings[leader], cut)) and (start := _word_at(own, 1)):
            offsets = [(first + cut - 1, last + cut - 1) for first, last in own.offsets[start:]]
            found.append(Tokens(found[leader].ids[:end] + own.ids[start:], found[leader].offsets[:end] + offsets))
        else:
            whole = encode([text])[0] if cut else own
            found.append(Tokens(whole.ids, whole.offsets))
    return found


def splits_at_spaces(encode: Callable[[list[str]], list[Any]]) -> bool:
    """Llama 2's tokenizer, for one, takes a whole text as one word."""
    return bool(_word_at(encode(["the boat"])[0], 3))


def _plan(texts: Sequence[str]) -> tuple[list[int], list[int]]:
    """For each text, the earlier one whose opening it takes, and up to which character. A leader's own cut is 0."""
    leaders, cuts, leader = [], [], 0
    for index, text in enumerate(texts):
        shared = _shared_length(texts[leader], text) if index else 0
        is_worthwhile = shared >= max(_SHORTEST_OPENING, len(text) // 2)
        space = _LAST_PLAIN_SPACE.match(text, 0, shared - _MARGIN) if is_worthwhile else None
        leader = leader if space else index
        leaders.append(leader)
        cuts.append(space.start(1) if space else 0)
    return leaders, cuts


def _shared_length(first: str, second: str) -> int:
    if first[:_SHORTEST_OPENING] != second[:_SHORTEST_OPENING]:
        return 0
    return bisect_left(range(len(first)), True, key=lambda last: not second.startswith(first[: last + 1]))


def _word_at(encoding: Any, character: int) -> int | None:
    """The token that starts a word at this space, or right after it."""
    token = encoding.char_to_token(character) or encoding.char_to_token(character + 1)
    is_new = token and encoding.token_to_word(token) != encoding.token_to_word(token - 1)
    return token if is_new and encoding.token_to_chars(token - 1)[1] == character else None
