"""Which characters of a text each of a server's tokens stands for.

Servers' own offsets are missing (SGLang) or only add up the spellings' lengths (vLLM). And a spelling is not always
the token's text: it may be a start token's name, lack its leading space, or hold only a part of a character.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

from logitbook.extract.served.replies import Token

Span = tuple[int, int]

_BROKEN = "\N{REPLACEMENT CHARACTER}"
_MOST_DROPPED = 6  # bytes: the end of one character and the start of another


def spans(text: str, tokens: Sequence[Token]) -> list[Span] | None:
    """Of as many of the first tokens as spell the text, or None if none do. The last may reach past its end.

    The tokens that make up one character all span it. Where it is not known how broken characters are shared
    out, a token spans all that it may stand for. A start token has the span (0, 0).
    """
    spellings = [token.spelling for token in tokens]
    if all(spellings) and "".join(spellings) == text:
        return list(pairwise(accumulate(map(len, spellings), initial=0)))
    exact, loose = (partial(_byte_edges, text.encode(), tokens, is_loose) for is_loose in (False, True))
    if (edges := exact() or loose()) is None:
        return None
    owners = [index for index, character in enumerate(text) for _ in character.encode()]
    found = [
        (owners[start], owners[max(end - 1, start)] + 1) if start < len(owners) else (len(text), len(text))
        for start, end in zip(map(min, edges), map(max, edges[1:]), strict=False)
    ]
    if found and edges[1] == {0} and tokens[0].spelling and tokens[0].logprob is None:
        found[0] = (0, 0)
    return found


def _byte_edges(text: bytes, tokens: Sequence[Token], is_loose: bool) -> list[set[int]] | None:
    """The places where each token may start, and the text's end. All readings are followed at once."""
    steps = [{(0, 0)}]  # each token's possible starts and ends
    for index, token in enumerate(tokens):
        step = {(start, end) for start in {end for _, end in steps[-1]} for end in _ends(text, start, token, is_loose)}
        if index == 0 and token.logprob is None:
            step.add((0, 0))
        if not step:
            break
        steps.append(step)
    while steps and all(end < len(text) for _, end in steps[-1]):
        steps.pop()
    edges = [{len(text)}]
    for step in reversed(steps[1:]):
        edges.append({start for start, end in step if end in edges[-1]})
    return edges[::-1] if steps else None


def _ends(text: bytes, start: int, token: Token, is_loose: bool) -> Iterator[int]:
    """Loosely, a spelling may lack its leading space or its parts of characters, or add a space to the start."""
    own = token.raw or token.spelling.encode()
    if token.raw is None and (n_broken := token.spelling.count(_BROKEN)):  # Each stands for one to three bytes.
        for end in range(start + len(own) - 2 * n_broken, min(start + len(own), len(text)) + 1):
            if text[start:end].decode(errors="replace") == token.spelling:
                yield end
        return
    for end in range(start + len(own) + 1, min(start + len(own) + _MOST_DROPPED, len(text)) + 1) if is_loose else ():
        if text[start:end].decode(errors="ignore") == token.spelling:
            yield end
    for reading in {b" " + own, own, own.removeprefix(b" ") if start == 0 else own} if is_loose else {own}:
        if text.startswith(reading, start):
            yield start + len(reading)
        elif 0 < len(text) - start < len(reading) and own.startswith(text[start:]):  # A stop string cut it.
            yield len(text)
