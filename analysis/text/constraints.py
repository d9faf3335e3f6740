"""Whether an output does what it was asked: has the keywords, the number of units, the last word."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import polars as pl

from logitbook.store.text.units import COUNTERS, plain, without_echo, words

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\x{30FC}"  # The last is ー.
_LETTER = rf"[\p{{L}}\p{{N}}--[{UNSPACED}]]"
_TOKEN = "|".join(
    [
        r"[a-z](?:\+\+|[+#]\B)",  # Neither C++ nor C# is C.
        rf"{_LETTER}(?:{_LETTER}|\p{{M}})*",
        r"[\p{L}\p{N}]\p{M}*",  # With no spaces between words, a keyword may start at any letter.
        r"[\p{Sm}\p{Sc}\p{So}#%&@]",
    ]
)
_LONGEST_WORD = 50
_IRREGULAR_NEGATIONS = {"won't": "will not", "can't": "can not", "shan't": "shall not"}
# The ending of a regular form, and what its lemma may have there. One short syllable doubles its last consonant.
_REGULAR = [
    (re.compile(form), lemma)
    for form, lemma in [
        (r"(.+)s", r"\1"),
        (r"(.+(?:[sxzo]|[cs]h))es", r"\1"),
        (r"(.{2,})ie[sd]", r"\1y"),
        (r"(?![^aeiou]*[aeiou][^aeiouwxy](?:ed|ing)$)(.*[aeiouy].*)(?:ed|ing)", r"\1"),
        (r"(.*[aeiouy].*)(?:ed|ing)", r"\1e"),
        (r"(.*[aeiou]([^aeiou]))\2(?:ed|ing)", r"\1"),
    ]
]


def coverage(texts: pl.Series, keywords: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """How many of its JSON list of keywords each text has in any inflection, and of how many."""
    wanted = keywords.str.json_decode(pl.List(pl.String))
    distinct = wanted.explode().drop_nulls().unique()
    parts = {keyword: list(map(_lemmas, own)) for keyword, own in zip(distinct, _tokens(distinct), strict=True)}

    def count(text: str, tokens: list[str], own: list[str]) -> int:
        present = list(map(_lemmas, tokens))
        anywhere = frozenset().union(*present)
        return sum(_has(parts[keyword], present, anywhere) if parts[keyword] else keyword in text for keyword in own)

    return np.array(list(map(count, texts, _tokens(texts), wanted.to_list()))), wanted.list.len().to_numpy()


def _tokens(texts: pl.Series) -> list[list[str]]:
    """Negations are spelled out, or "won't" would hold a form of "win"."""
    texts = texts.str.normalize("NFC").str.to_lowercase().str.replace_all("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    texts = texts.str.replace_many(_IRREGULAR_NEGATIONS).str.replace_all(r"n't\b", " not")
    return texts.str.extract_all(_TOKEN).to_list()


def _has(parts: list[frozenset[str]], present: list[frozenset[str]], anywhere: frozenset[str]) -> bool:
    if len(parts) == 1:
        return not parts[0].isdisjoint(anywhere)
    # Of the signs, only the keyword's own count: "Apple™ Watch" has "Apple Watch".
    present = [token for token in present if token in parts or any(word[:1].isalnum() for word in token)]
    starts = range(len(present) - len(parts) + 1)
    return any(all(part & present[start + at] for at, part in enumerate(parts)) for start in starts)


@lru_cache(maxsize=1 << 18)
def _lemmas(word: str) -> frozenset[str]:
    """Under any part of speech. A word that the dictionary lacks may still be a regular form."""
    import lemminflect

    known = [lemma for own in lemminflect.getAllLemmas(word).values() for lemma in own]
    guessed = (match.expand(lemma) for form, lemma in _REGULAR if (match := form.fullmatch(word)))
    return frozenset([word, *(known or guessed if len(word) <= _LONGEST_WORD else ())])


def produced(text: str, units: str, prefix: str | None, last_word: str | None) -> tuple[int, bool | None]:
    """The number of new units, and whether they end in the last word."""
    new = without_echo(text.partition("##")[0], prefix or "")
    return COUNTERS[units](new), None if last_word is None else any(_is(word, last_word) for word in words(new)[-1:])


def _is(word: str, asked: str) -> bool:
    """Punctuation does not count, but "C" is no "C++" and "5" no "$5"."""
    signs = (sign for sign in asked if sign in "#%&@" or unicodedata.category(sign) in ("Sm", "Sc", "So"))
    return plain(word) == plain(asked) and all(sign in word for sign in signs)
