"""How often each default 95% interval covers a known truth: python benchmarks/interval_coverage.py"""

import argparse
import logging
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import planted
import polars as pl
from scipy import special
from tabulate import tabulate

import logitbook
from logitbook import analysis
from logitbook.analysis.random_effects import random_effects

Limits = tuple[float, float, float]  # low, high, truth


@dataclass(frozen=True)
class Case:
    estimator: str
    data: str
    trial: Callable[[np.random.Generator], Limits]
    is_discrete: bool = False  # Counts allow only some coverages, so these may exceed 97%.
    cost: int = 1  # Slow cases get this many times fewer repeats.

    def coverage(self, repeats: int) -> float:
        rng = np.random.default_rng(zlib.crc32((self.estimator + self.data).encode()))
        trials = (self.trial(rng) for _ in range(repeats))
        return sum(low is not None and low <= truth <= high for low, high, truth in trials) / repeats


def limits(found, truth: float) -> Limits:
    if isinstance(found, pl.DataFrame):
        return found["ci_low"].item(), found["ci_high"].item(), truth
    return found.ci_low, found.ci_high, truth


def grid(items: int, repeats: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's item, and its number within the item."""
    return np.divmod(np.arange(items * repeats), repeats)


def crossed(rng, items: int, seeds: int, seed_sd: float) -> tuple[np.ndarray, dict]:
    """Noise with a mean of 0, from items, seeds and rows."""
    item, seed = grid(items, seeds)
    noise = rng.normal(size=items)[item] + rng.normal(0, seed_sd, seeds)[seed] + rng.normal(size=len(item))
    return noise, {"item": item, "seed": seed}


def above(noise: np.ndarray, variance: float, share: float) -> np.ndarray:
    return noise < special.ndtri(share) * math.sqrt(variance)


def plain_mean(rng, n):
    return limits(analysis.mean(rng.normal(size=n)), 0)


def skewed_mean(rng):
    return limits(analysis.mean(rng.gamma(2, size=200)), 2)


def clustered_mean(rng):
    cluster = np.repeat(np.arange(20), rng.integers(1, 20, 20))
    return limits(analysis.mean(rng.normal(size=20)[cluster] + rng.normal(size=len(cluster)), cluster), 0)


def seeded_mean(rng, seed_sd):
    return limits(analysis.mean(*crossed(rng, 100, 5, seed_sd)), 0)


def plain_rate(rng, n, lowest, highest):
    share = rng.uniform(lowest, highest)
    return limits(analysis.rate(rng.random(n) < share), share)


def clustered_rate(rng, share):
    item, _ = grid(20, 10)
    return limits(analysis.rate(above(rng.normal(size=20)[item] + rng.normal(size=200), 2, share), item), share)


def seeded_rate(rng):
    noise, clusters = crossed(rng, 100, 5, 0.4)
    return limits(analysis.rate(above(noise, 2.16, 0.75), clusters), 0.75)


def classes(rng, estimator, items, repeats):
    shares, confusion = np.array([0.6, 0.25, 0.15]), np.array([[0.9, 0.05, 0.05], [0.2, 0.7, 0.1], [0.3, 0.1, 0.6]])
    item, _ = grid(items, repeats)
    labels = rng.choice(3, items, p=shares)[item]
    draws = special.ndtr((rng.normal(size=items)[item] + rng.normal(size=len(item))) / math.sqrt(2))
    predicted = (draws[:, None] > confusion.cumsum(1)[labels]).sum(1)
    joint = shares[:, None] * confusion
    f1 = 2 * joint.diagonal() / (joint.sum(0) + joint.sum(1))
    truth = (f1 if estimator is analysis.macro_f1 else confusion.diagonal()).mean()
    return limits(estimator(labels, predicted, item), truth)


def biased_seeds(rng, seed_sd):
    """Each seed favours one of two labels. Either way lowers its F1, so the seeds' scores are skewed."""
    noise, clusters = crossed(rng, 100, 5, seed_sd)
    labels = (rng.random(100) < 0.5)[clusters["item"]]
    biases, weights = np.polynomial.hermite_e.hermegauss(100)
    recall = special.ndtr((1.5 + seed_sd * biases) / math.sqrt(2))  # Reversed, it is the other label's.
    truth = np.average(2 * recall / (2 + recall - recall[::-1]), weights=weights)
    return limits(analysis.macro_f1(labels, np.where(labels, 1.5, -1.5) + noise > 0, clusters), truth)


def squared_error(rng, items, repeats):
    noise, clusters = crossed(rng, items, repeats, 0)
    return limits(analysis.mse(noise, np.zeros(len(noise)), clusters["item"]), 2)


def correlation(rng, estimator, items, repeats):
    (x, clusters), (other, _) = crossed(rng, items, repeats, 0), crossed(rng, items, repeats, 0)
    truth = 0.6 if estimator is analysis.pearson else 6 / math.pi * math.asin(0.6 / 2)
    return limits(estimator(x, 0.6 * x + 0.8 * other, clusters["item"]), truth)


def two_correlations(rng):
    x, first, second = rng.multivariate_normal([0] * 3, [[1, 0.7, 0.4], [0.7, 1, 0.5], [0.4, 0.5, 1]], 100).T
    return limits(analysis.correlation_difference(x, first, second), 0.3)


def calibration(rng, estimator, overconfidence):
    confidence = rng.uniform(0.3, 1, 500)
    correct = rng.random(500) < confidence - overconfidence
    brier = 0.65 - (0.65**2 + 0.7**2 / 12) + overconfidence * 0.3
    return limits(estimator(confidence, correct), brier if estimator is analysis.brier else overconfidence)


def paired(rng, items, seeds, shares=None):
    (common, clusters), (a, _), (b, _) = (crossed(rng, items, seeds, 0.3 * (seeds > 1)) for _ in range(3))
    sides, truth = [common + a + 0.2, common + b], 0.2
    if shares:
        variance = 4 + 0.18 * (seeds > 1)
        sides, truth = (
            [above(common + a, variance, shares[0]), above(common + b, variance, shares[1])],
            -np.diff(shares)[0],
        )
    table = pl.concat(pl.DataFrame({**clusters, "score": side}).with_columns(model=n) for n, side in enumerate(sides))
    return limits(logitbook.compare(table, value="score"), truth)


def variance_share(rng):
    noise, clusters = crossed(rng, 40, 5, 0.5)
    shares = logitbook.variance(pl.DataFrame({**clusters, "score": noise}), value="score")
    return limits(shares.filter(source="seed"), 0.25 / 2.25)


def regression(rng, family, participants, formula="y ~ x"):
    """The predictor belongs to the item, and participants differ in its slope."""
    item, participant = grid(40, participants)
    x = rng.normal(size=40)[item]
    slope = 0.5 + (rng.normal(0, 0.3, participants)[participant] if participants > 1 else 0)
    y = slope * x + rng.normal(0, 0.5, participants)[participant] + rng.normal(size=len(x)) * (0.5 + abs(x) / 2)
    if "|" not in formula:
        y += rng.normal(0, 0.5, 40)[item]
    if family == "logistic":  # Whatever the clusters share, each row's noise is logistic, so the slope stays 0.5.
        shared = rng.normal(size=40)[item] + rng.normal(size=participants)[participant] + rng.normal(size=len(x))
        y = 0.5 * x + special.logit(special.ndtr(shared / math.sqrt(3))) > 0
    table = pl.DataFrame({"y": y, "x": x, "item": item, "participant": participant})
    return limits(logitbook.regress(formula, table, family=family).filter(term="x"), 0.5)


def sensitivity(rng, metric):
    found = analysis.sensitivity(planted.label_scores(rng, 0.3, 0.5)).filter(metric=metric)
    return limits(found, {"sensitivity": 0.3, "intercept": 0.45}[metric])


def gler(rng, zero_shot):
    """Declining to bound the ratio excludes nothing, and so counts as covering it."""
    low, high, truth = limits(
        analysis.gler(planted.label_scores(rng, 0.3, zero_shot))[0], planted.true_gler(0.3, zero_shot)
    )
    return (-math.inf, math.inf, truth) if low is None else (low, high, truth)


def between_datasets(rng, quantity):
    """Each data set's error is itself estimated, from five seeds."""
    errors = rng.uniform(0.03, 0.08, 16)
    slopes = rng.normal(0.3, 0.1, 16) + rng.normal(0, errors)
    found = random_effects(slopes, errors * np.sqrt(rng.chisquare(4, 16) / 4))
    return (found["tau_low"], found["tau_high"], 0.1) if quantity == "tau" else (found["ci_low"], found["ci_high"], 0.3)


def learning(rng, metric, truth, where):
    return limits(planted.learner(rng, 0.1, 0.05, 0.04).where(where).only([metric]).estimates(), truth)


CASES = [
    Case("mean", "8 items", partial(plain_mean, n=8)),
    Case("mean", "200 skewed items", skewed_mean),
    Case("mean", "20 clusters of 1 to 19", clustered_mean),
    Case("mean", "100 items x 5 seeds that differ much", partial(seeded_mean, seed_sd=1)),
    Case("mean", "100 items x 5 seeds that do not differ", partial(seeded_mean, seed_sd=0)),
    Case("mean", "100 items x 5 seeds that differ a little", partial(seeded_mean, seed_sd=0.25)),
    Case("rate", "10 items, truth from 0 to 1", partial(plain_rate, n=10, lowest=0, highest=1), True),
    Case("rate", "50 items, truth from 0.95 to 1", partial(plain_rate, n=50, lowest=0.95, highest=1), True),
    Case("rate", "20 clusters of 10, truth 0.7", partial(clustered_rate, share=0.7), True),
    Case("rate", "20 clusters of 10, truth 0.98", partial(clustered_rate, share=0.98), True),
    Case("rate", "100 items x 5 seeds", seeded_rate, True),
    *(
        Case(estimator.__name__, data, partial(classes, estimator=estimator, items=items, repeats=repeats), True)
        for estimator in (analysis.balanced_accuracy, analysis.macro_f1)
        for data, items, repeats in [("40 items, 3 unequal classes", 40, 1), ("100 clusters of 5", 100, 5)]
    ),
    Case("macro_f1", "100 items x 5 seeds that favour a label", partial(biased_seeds, seed_sd=0.7), True, 4),
    Case("mse", "50 items", partial(squared_error, items=50, repeats=1)),
    Case("mse", "40 clusters of 5", partial(squared_error, items=40, repeats=5)),
    *(
        Case(estimator.__name__, data, partial(correlation, estimator=estimator, items=items, repeats=repeats))
        for estimator in (analysis.pearson, analysis.spearman)
        for data, items, repeats in [("20 items", 20, 1), ("40 clusters of 5", 40, 5)]
    ),
    Case("correlation_difference", "100 items", two_correlations),
    Case("brier", "500 items", partial(calibration, estimator=analysis.brier, overconfidence=0.1)),
    Case("ece", "500 items, truth 0.15", partial(calibration, estimator=analysis.ece, overconfidence=0.15), True),
    Case("ece", "500 items, truth 0.04", partial(calibration, estimator=analysis.ece, overconfidence=0.04), True),
    Case("ece", "500 items, truth 0", partial(calibration, estimator=analysis.ece, overconfidence=0), True),
    Case("compare means", "30 items", partial(paired, items=30, seeds=1), cost=2),
    Case("compare means", "100 items x 5 seeds", partial(paired, items=100, seeds=5), cost=2),
    Case("compare rates", "30 items, 0.97 and 0.9", partial(paired, items=30, seeds=1, shares=(0.97, 0.9)), True, 2),
    Case("compare rates", "100 items x 5 seeds", partial(paired, items=100, seeds=5, shares=(0.8, 0.7)), True, 2),
    Case("variance share", "of 5 seeds, beside 40 items", variance_share, cost=2),
    Case("linear slope", "40 rows of unequal variance", partial(regression, family="linear", participants=1), cost=2),
    Case("linear slope", "40 items x 20 participants", partial(regression, family="linear", participants=20), cost=2),
    Case(
        "logistic slope", "40 items x 20 participants", partial(regression, family="logistic", participants=20), True, 2
    ),
    Case(
        "mixed model's slope",
        "12 participants with their own",
        partial(regression, family="linear", participants=12, formula="y ~ x + (x | participant)"),
        cost=8,
    ),
    *(
        Case(metric, "100 items x 5 seeds", partial(sensitivity, metric=metric), True, 4)
        for metric in ("sensitivity", "intercept")
    ),
    Case("gler", "100 items x 5 seeds, gain 0.35", partial(gler, zero_shot=0.4), True, 4),
    Case("gler", "100 items x 5 seeds, gain 0.05", partial(gler, zero_shot=0.7), True, 4),
    Case("random-effects mean", "16 data sets", partial(between_datasets, quantity="mean")),
    Case("tau", "16 data sets", partial(between_datasets, quantity="tau")),
    *(
        Case(metric, "100 items", partial(learning, metric=metric, truth=truth, where=where), True, 4)
        for metric, truth, where in [
            ("recognition", 0.1, {"model": 1e9, "k": 8}),
            ("slope_in_k", 0.05, {"model": 1e9, "condition": "abstract"}),
            ("slope_in_size", 0.04, {"k": 16, "condition": "abstract"}),
        ]
    ),
]
# These are shown, and known to miss the goal.
SHORT = [Case("macro_f1", "100 items x 5 seeds that do so strongly", partial(biased_seeds, seed_sd=1.5), True, 4)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4000)
    parser.add_argument("--only", default="", help="the estimators whose name contains this")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = []
    for case in (case for case in CASES + SHORT if arguments.only in case.estimator):
        coverage = case.coverage(repeats := arguments.repeats // case.cost)
        is_met = coverage >= 0.93 and (coverage <= 0.97 or case.is_discrete)
        remark = "" if is_met else " (short)" if case in SHORT else " (missed)"
        rows.append([case.estimator, case.data, repeats, f"{coverage:.1%}{remark}"])
    print(tabulate(rows, ["Interval", "Data", "Repeats", "Coverage"], "github"))
    return any("missed" in row[-1] for row in rows)


if __name__ == "__main__":
    raise SystemExit(main())
