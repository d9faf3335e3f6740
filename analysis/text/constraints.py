"""Whether an output does what it was asked: has the keywords, the number of units, the last word."""

import json
import re
from functools import lru_cache

from logitbook.store.text.units import COUNTERS, plain, without_echo, words

_WORD = re.compile(r"[^\W_]+")


def coverage(text: str, keywords: str) -> tuple[int, int]:
    """How many of a JSON list of keywords the text has in any inflection, and of how many."""
    present, wanted = [_lemmas(word) for word in _WORD.findall(text.lower())], json.loads(keywords)
    anywhere = frozenset().union(*present)

    def is_present(keyword: str) -> bool:
        parts = [_lemmas(word) for word in _WORD.findall(keyword.lower())]
        if len(parts) < 2:
            return not parts[0].isdisjoint(anywhere) if parts else keyword in text
        starts = range(len(present) - len(parts) + 1)
        return any(all(part & present[start + at] for at, part in enumerate(parts)) for start in starts)

    return sum(map(is_present, wanted)), len(wanted)


@lru_cache(maxsize=1 << 18)
def _lemmas(word: str) -> frozenset[str]:
    """Under any part of speech. A word that the dictionary lacks may still be a regular plural."""
    import lemminflect

    known = [lemma for own in lemminflect.getAllLemmas(word).values() for lemma in own]
    return frozenset([word, *(known or [word.removesuffix("s"), word.removesuffix("es")])])


def produced(text: str, units: str, prefix: str | None, last_word: str | None) -> tuple[int, bool | None]:
    """The number of new units, and whether they end in the last word."""
    new = without_echo(text.partition("##")[0], prefix or "")
    return COUNTERS[units](new), None if last_word is None else list(map(plain, words(new)[-1:])) == [plain(last_word)]
