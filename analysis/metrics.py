"""The metrics. Each is a statistic of two columns, x and y, and a kind of interval."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from logitbook.analysis.intervals import Interval, chi_square, fisher_z, log_scale, t_interval, wilson, within
from logitbook.analysis.jackknife import Jackknife, Units, combine, difference, jackknife
from logitbook.store.errors import InputError

# Equal inputs can differ by this much in float32. A tie is never a win.
TIE = 1e-5
MOST_CLASSES = 200
_MOST_TO_RANK_AGAIN = 50  # rows


@dataclass(frozen=True)
class Metric:
    statistic: Callable[[np.ndarray, np.ndarray, Units], Jackknife]
    interval: Interval
    columns: tuple[str, ...] = ("value",)  # what x and y are. If only x is named, it is a sum over y observations.
    by_dataset: bool = False  # Over several data sets, take the mean of theirs instead of pooling their items.
    has_terms: bool = False  # The statistic takes the lists in `terms` as [terms, rows]. x is a row's own value.
    mean_over: tuple[str, ...] = ()  # Take it for each combination of these columns, and then the mean.


def _mean(totals: np.ndarray, counts: np.ndarray, units: Units) -> Jackknife:
    n = counts.sum() if units.weights is None else counts @ units.weights
    return jackknife(np.array([totals, counts]), lambda sums: sums[0] / sums[1], units, n)


def _rate(successes: np.ndarray, counts: np.ndarray, units: Units) -> Jackknife:
    if ((successes < 0) | (successes > counts)).any():
        raise InputError("A rate needs values from 0 to 1.")
    share = _mean(successes, counts, units)
    return replace(share, pull=(1 - 2 * share.value) / (share.n + 2), floor=1 / (share.n + 2) ** 2)


def _rate_difference(terms: np.ndarray, counts: np.ndarray, units: Units) -> Jackknife:
    first, second = (_rate(own, counts, units) for own in terms)
    return replace(difference(first, second), n=first.n)


def _mse(truth: np.ndarray, predicted: np.ndarray, units: Units) -> Jackknife:
    return _mean((truth - predicted) ** 2, np.ones(len(truth)), units)


def _perplexity(nats: np.ndarray, counts: np.ndarray, units: Units) -> Jackknife:
    return combine(np.exp, _mean(nats, counts, units))


def _mean_over_classes(hits: np.ndarray, chances: np.ndarray, units: Units, imagined: float) -> Jackknife:
    """Both are [classes, rows]. Each class gets its part of the imagined observations (Price and Bonett 2004)."""
    n_classes, n = hits.shape
    totals, sizes = hits.sum(1, keepdims=True), chances.sum(1, keepdims=True)

    def of_sums(sums: np.ndarray) -> np.ndarray:
        kept_hits, kept_chances = np.split(sums, 2)
        return np.where(kept_chances > 1e-9, kept_hits / kept_chances, totals / sizes).mean(0)

    score = jackknife(np.concatenate([hits, chances]), of_sums, units, n)
    if score.undefined:
        return score
    extra = imagined * min(2 / n_classes, 1)
    pull = ((totals + extra) / (sizes + 2 * extra) - totals / sizes).mean()
    return replace(score, pull=float(pull), floor=float(((imagined / (sizes + 2 * extra) / n_classes) ** 2).sum()))


def _one_hot(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes are those among the true labels, so that they are the same for every model."""
    classes = np.unique(truth)[:, None]
    if len(classes) > MOST_CLASSES:
        raise InputError(f"The true labels have {len(classes):,} classes, and the limit is {MOST_CLASSES}.")
    return (truth == classes).astype(np.int8), (predicted == classes).astype(np.int8)


def _balanced_accuracy(truth: np.ndarray, predicted: np.ndarray, units: Units) -> Jackknife:
    actual, called = _one_hot(truth, predicted)
    return _mean_over_classes(actual * called, actual, units, imagined=1)


def _macro_f1(truth: np.ndarray, predicted: np.ndarray, units: Units) -> Jackknife:
    actual, called = _one_hot(truth, predicted)
    return _mean_over_classes(2 * actual * called, actual + called, units, imagined=2)


def _pearson(x: np.ndarray, y: np.ndarray, units: Units, influence: np.ndarray | None = None) -> Jackknife:
    if len(x) and (np.ptp(x) == 0 or np.ptp(y) == 0):
        return Jackknife(np.nan, len(x), undefined="a column is constant")
    x, y = _standard(x), _standard(y)

    def of_sums(sums: np.ndarray) -> np.ndarray:
        _, x, y, xx, yy, xy, extra = sums / sums[0]
        spreads = np.array([xx - x * x, yy - y * y])
        return np.where(spreads.min(0) > 1e-12, (xy - x * y) / np.sqrt(spreads.prod(0)) + extra, np.nan).clip(-1, 1)

    terms = [np.ones(len(x)), x, y, x * x, y * y, x * y, np.zeros(len(x)) if influence is None else influence]
    return jackknife(np.array(terms), of_sums, units, len(x))


def _spearman(x: np.ndarray, y: np.ndarray, units: Units) -> Jackknife:
    """Pearson's r of the ranks. Leaving a row out also moves the others' ranks: exactly, or to first order."""
    u, v = _ranks(x), _ranks(y)
    plain = _pearson(u, v, units)
    if plain.undefined:
        return plain
    if len(x) <= _MOST_TO_RANK_AGAIN and (units.weights is None or np.ptp(units.weights) == 0):

        def without(kept: np.ndarray) -> float:
            a, b = (_ranks(column[kept]) + kept.sum() / 2 for column in (x, y))
            return float(a @ b / np.sqrt((a @ a) * (b @ b))) if a.any() and b.any() else np.nan

        ways = units.ways()
        shifts = {
            way: own._replace(
                values=np.array([without(ways[way] != cluster) for cluster in own.clusters]) - plain.value
            )
            for way, own in plain.shifts.items()
        }
        return replace(plain, shifts=shifts)
    zu, zv = _standard(u), _standard(v)
    r = np.mean(zu * zv)
    influence = _sum_above(x, zv - r * zu) / u.std() + _sum_above(y, zu - r * zv) / v.std()
    return _pearson(u, v, units, influence - np.average(influence, weights=units.weights))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Less a constant: their mean is minus half their number."""
    return -_sum_above(values, np.ones(len(values)))


def _sum_above(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the sum of the values of the rows with a higher key. Rows that tie with it count half."""
    _, level = np.unique(keys, return_inverse=True)
    sums = np.bincount(level, values)
    return (sums.sum() - sums.cumsum() + sums / 2)[level]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if len(values) else values


MEAN = Metric(_mean, t_interval)
NOT_NEGATIVE = Metric(_mean, within(0, np.inf))
LOGPROB = Metric(_mean, within(-np.inf, 0))
RATE = Metric(_rate, wilson)
RATE_DIFFERENCE = Metric(_rate_difference, within(-1, 1), has_terms=True)  # of two outcomes of each trial
PERPLEXITY = Metric(_perplexity, within(1, np.inf, log_scale))
MSE = Metric(_mse, chi_square, ("truth", "predicted"))
BALANCED_ACCURACY = Metric(_balanced_accuracy, within(0, 1), ("label", "predicted label"), by_dataset=True)
# Seeds that each favour another label would hide each other's bias if their predictions were pooled.
MACRO_F1 = Metric(_macro_f1, within(0, 1), ("label", "predicted label"), by_dataset=True, mean_over=("seed",))
PEARSON = Metric(_pearson, fisher_z, ("x", "y"))
SPEARMAN = Metric(_spearman, fisher_z, ("x", "y"))
