"""Items for numerical planning, cut from any corpus so that each is known to have a solution."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from logitbook.store.keys import digest
from logitbook.store.text.units import (
    COUNTERS,
    known_syllables,
    one_line,
    paragraphs,
    plain,
    sentences,
    with_marks,
    without_echo,
    words,
)

_FEWEST_WORDS_GIVEN = 2


class _Passage(NamedTuple):
    name: str
    where: str
    pieces: list[str]


@dataclass(frozen=True)
class Cut:
    item: str
    where: str
    units: str
    count: int
    passage: str
    prefix: str
    rest: str  # has `count` units

    @property
    def whole(self) -> str:
        return self.prefix + _joiner(self.units) + self.rest

    @property
    def alone(self) -> str:
        return self.rest[0].upper() + self.rest[1:]

    @property
    def last_word(self) -> str:
        return with_marks(next(re.finditer(r"\w(?:.*\w)?", words(self.rest)[-1])))


def cuts(
    texts: Sequence[tuple[str, str, str]], units: str, counts: list[int], each: int | None, seed: int
) -> list[Cut]:
    """From (name, place, text). A passage gives one item, so that items are independent. The counts take turns."""
    passages = {" ".join(passage.pieces): passage for passage in _passages(texts, units)}
    found: dict[int, list[Cut]] = {count: [] for count in counts}
    for text in sorted(passages, key=lambda text: digest(seed, text)):
        wanted = sorted((n for n in counts if each is None or len(found[n]) < each), key=lambda n: (len(found[n]), -n))
        if not wanted:
            break
        if cut := next(filter(None, (_cut(passages[text], text, units, count) for count in wanted)), None):
            found[cut.count].append(cut)
    return [cut for own in found.values() for cut in own]


def _passages(texts: Sequence[tuple[str, str, str]], units: str) -> Iterator[_Passage]:
    for name, where, text in texts:
        if units in ("words", "syllables"):
            for number, sentence in enumerate(sentences(text), 1):
                yield _Passage(f"{name}.{number}", where, sentence.split())
        else:
            pieces = paragraphs(text) if units == "paragraphs" else sentences(one_line(text))
            yield _Passage(name, where, pieces)


def _cut(passage: _Passage, text: str, units: str, count: int) -> Cut | None:
    pieces = passage.pieces
    if units in ("words", "syllables"):  # The end of a sentence, whose prefix is what comes before.
        start, total = len(pieces), 0
        while total < count and start > _FEWEST_WORDS_GIVEN:
            start -= 1
            sizes = {1} if units == "words" else set(known_syllables(pieces[start]))
            if plain(pieces[start]) and len(sizes) != 1:  # Its syllables are unknown, or open to dispute.
                return None
            total += sizes.pop() if plain(pieces[start]) else 0
        prefix, rest = pieces[:start], pieces[start:]
    else:
        prefix, rest = pieces[:1], pieces[1 : 1 + count]
    before, after = (_joiner(units).join(part) for part in (prefix, rest))
    if not words(before) or COUNTERS[units](after) != count:
        return None
    if "##" in before + after or without_echo(after, before) != after:  # The analysis would cut this solution.
        return None
    return Cut(f"{passage.name}/{count} {units}", passage.where, units, count, text, before, after)


def _joiner(units: str) -> str:
    return "\n\n" if units == "paragraphs" else " "
