"""N-grams of many texts at once, as hashes, and the metrics that count them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from logitbook.analysis.intervals import within
from logitbook.analysis.jackknife import Jackknife, Units, jackknife
from logitbook.analysis.metrics import Metric

BLEU_ORDERS = (1, 2, 3, 4)
REPETITION_ORDERS = (2, 3, 4)


def ngrams(texts: pl.Series, longest: int) -> Iterator[pl.DataFrame]:
    """For n = 1, 2...: `row`, `gram` and `count` for each distinct n-gram of each list of words."""
    words = pl.DataFrame({"word": texts}).with_row_index("row").explode("word").drop_nulls()
    words = words.select("row", word=pl.col("word").hash(), gram=pl.col("word").hash())
    for shift in range(longest):
        if shift:
            words = words.with_columns(gram=pl.struct("gram", pl.col("word").shift(-shift)).hash())
        yield words.filter(pl.col("row").shift(-shift) == pl.col("row")).group_by("row", "gram").len("count")


def per_row(rows: pl.Series, values: pl.Series | None, n_rows: int) -> np.ndarray:
    return np.bincount(rows.to_numpy(), None if values is None else values.to_numpy(), n_rows).astype(float)


def totals(texts: pl.Series, n: int) -> np.ndarray:
    return np.maximum(texts.list.len().to_numpy().astype(float) - n + 1, 0)


def repetitions(texts: pl.Series) -> np.ndarray:
    """[repeated 2-, 3- and 4-grams and then all of them, rows]. Words are split at white space, and keep their case."""
    words = texts.str.extract_all(r"\S+")
    _, *counts = ngrams(words, max(REPETITION_ORDERS))
    distinct = [per_row(own["row"], None, len(texts)) for own in counts]
    every = np.array([totals(words, n) for n in REPETITION_ORDERS])
    return np.concatenate([every - distinct, every])


def diversity(sums: np.ndarray) -> np.ndarray:
    """The product of the shares of distinct n-grams (Su et al. 2022)."""
    repeated, every = np.split(sums, 2)
    return (1 - repeated / every).prod(0)


def matches(outputs: pl.Series, references: pl.Series, owners: np.ndarray, longest: int) -> np.ndarray:
    """[orders, outputs]: the n-grams that some reference has too. Reference i is of the output owners[i]."""
    found, of_reference = [], pl.Series(owners, dtype=pl.UInt32)
    for own, theirs in zip(ngrams(outputs, longest), ngrams(references, longest), strict=True):
        most = theirs.with_columns(row=of_reference.gather(theirs["row"])).group_by("row", "gram").max()
        both = own.join(most, ["row", "gram"]).select("row", count=pl.min_horizontal("count", "count_right"))
        found.append(per_row(both["row"], both["count"], len(outputs)))
    return np.array(found)


def bleu_terms(outputs: pl.Series, references: pl.Series, owners: np.ndarray) -> np.ndarray:
    """[matches of each order, n-grams of each order, the nearest reference's words and 4-grams; outputs]"""
    lengths = totals(references, 1)
    order = np.lexsort([lengths, abs(lengths - totals(outputs, 1)[owners]), owners])
    nearest = lengths[order[np.unique(owners[order], return_index=True)[1]]]
    every = [totals(outputs, n) for n in BLEU_ORDERS]
    return np.array(
        [*matches(outputs, references, owners, len(BLEU_ORDERS)), *every, nearest, np.maximum(nearest - 3, 0)]
    )


def bleu(sums: np.ndarray) -> np.ndarray:
    """Papineni et al. (2002), from 0 to 100. An order with no match gets sacreBLEU's smoothing, `exp`."""
    matched, every, reference_length = sums[:4], sums[4:8], sums[8]
    with np.errstate(all="ignore"):
        precisions = np.where(matched > 0, matched, 0.5 ** (matched <= 0).cumsum(0)) / every
        score = 100 * np.exp(np.minimum(1 - reference_length / every[0], 0) + np.log(precisions).mean(0))
    could_score = (every[-1] > 0) | (sums[9] > 0)  # Else even an exact copy would get 0.
    return np.where(could_score, np.where((matched[0] > 0) & (every[-1] > 0), score, 0), np.nan)


def _of_sums(function: Callable[[np.ndarray], np.ndarray], highest: float) -> Metric:
    def statistic(terms: np.ndarray, _: np.ndarray, units: Units) -> Jackknife:
        found = jackknife(terms, function, units, terms.shape[1])
        return replace(found, undefined="the outputs have no 4-grams") if found.undefined and found.n else found

    return Metric(statistic, within(0, highest), has_terms=True)


BLEU = _of_sums(bleu, 100)
DIVERSITY = _of_sums(diversity, 1)
