"""How near an output is to a reference: its tokens, ROUGE and METEOR."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import polars as pl
from rapidfuzz.distance import LCSseq

from logitbook.analysis.text.ngrams import matches, totals
from logitbook.store.errors import explained
from logitbook.store.text.units import sentences

# A mark that touches a word, a plain quote or a contraction. The tokenizer would spoil a text that has had its turn.
_UNTOKENISED = r"""\w[^\w\s]+(\s|$)|(^|\s)[^\w\s']+\w|"|\wn't|\w'[^t]|\b(cannot|gimme|gonna|gotta|lemme|wanna)\b"""


def treebank_words(texts: pl.Series) -> pl.Series:
    """Lower-cased Penn Treebank tokens, as the paper's references are."""
    texts = texts.str.replace_all("[\u2018\u2019]", "'")
    raw = texts.filter(texts.str.to_lowercase().str.contains(_UNTOKENISED)).unique()
    spaced = pl.Series(list(map(_spaced, raw)), dtype=pl.String)
    return texts.replace(raw, spaced).str.to_lowercase().str.extract_all(r"\S+")


def _spaced(text: str) -> str:
    """Word by word, since words recur. A full stop is split off only at the end of a sentence."""
    tokens = []
    for sentence in sentences(text) if "." in text.rstrip()[:-1] else [text]:
        *inner, last = sentence.split()
        tokens += [*map(_within_a_sentence, inner), _at_the_end(last)]
    return " ".join(tokens)


@lru_cache(maxsize=1 << 18)
def _at_the_end(word: str) -> str:
    from nltk.tokenize import NLTKWordTokenizer

    return " ".join(NLTKWordTokenizer().tokenize(word))


@lru_cache(maxsize=1 << 18)
def _within_a_sentence(word: str) -> str:
    return _at_the_end(f"{word} x")[:-2]


def stems(texts: pl.Series) -> pl.Series:
    """As rouge-score makes them, but that letters outside ASCII count too."""
    words = texts.str.to_lowercase().str.extract_all(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
    long = [word for word in words.explode().drop_nulls().unique() if len(word) > 3]
    return words.list.eval(pl.element().replace(long, list(map(_stemmer().stem, long)))) if long else words


def rouge(outputs: pl.Series, references: pl.Series) -> dict[str, np.ndarray]:
    """F1 of unigrams, bigrams and the longest common subsequence (Lin 2004), for each pair of lists of words."""
    unigrams, bigrams = matches(outputs, references, np.arange(len(outputs)), 2)
    common = np.array(list(map(LCSseq.similarity, outputs.to_list(), references.to_list())))
    found = {"rouge_1": (unigrams, 1), "rouge_2": (bigrams, 2), "rouge_l": (common, 1)}
    return {
        name: 200 * shared / np.maximum(totals(outputs, n) + totals(references, n), 1)
        for name, (shared, n) in found.items()
    }


def meteor(outputs: Sequence[list[str]], references: Sequence[list[str]], *, synonyms: bool) -> np.ndarray:
    """NLTK's, from 0 to 100."""
    from nltk.translate.meteor_score import single_meteor_score

    with explained("read", "WordNet"):  # NLTK refuses files with a second hard link, for one.
        options = {"stemmer": _stemmer(), "wordnet": _Synonyms(synonyms)}
        return np.array([100 * single_meteor_score(r, o, **options) for o, r in zip(outputs, references, strict=True)])


class _Synonyms:
    def __init__(self, from_wordnet: bool) -> None:
        from nltk.corpus import wordnet

        self.synsets: Any = lru_cache(1 << 16)(wordnet.synsets) if from_wordnet else lambda word: []


@cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    stemmer = PorterStemmer()
    stemmer.stem = lru_cache(1 << 18)(stemmer.stem)
    return stemmer
