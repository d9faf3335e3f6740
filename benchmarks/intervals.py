"""A clustered interval beside SciPy's bootstrap of the same statistic, on 10,000 items with five rows each."""

import numpy as np
from scipy import stats
from scoring import timed
from tabulate import tabulate

from logitbook import analysis

N_ITEMS, N_REPEATS, N_RESAMPLES = 10_000, 5, 10_000


def bootstrap(sums, statistic):
    """At its best: on each item's sums, vectorised, and by percentiles."""
    options = {"paired": True, "n_resamples": N_RESAMPLES, "batch": 50, "method": "percentile", "rng": 0}
    return stats.bootstrap(sums, statistic, **options).confidence_interval


def correlation(x, y, xx, yy, xy, axis):
    x, y, xx, yy, xy = (moment.mean(axis) for moment in (x, y, xx, yy, xy))
    return (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))


if __name__ == "__main__":
    rng, items = np.random.default_rng(0), np.arange(N_ITEMS).repeat(N_REPEATS)
    x, y = rng.normal(size=N_ITEMS)[items] + rng.normal(size=(2, len(items)))
    moments = [column.reshape(N_ITEMS, -1).mean(1) for column in (x, y, x * x, y * y, x * y)]
    cases = {
        "mean": (analysis.mean, [x], moments[:1], np.mean),
        "pearson": (analysis.pearson, [x, y], moments, correlation),
    }
    rows = []
    for name, (estimator, columns, sums, statistic) in cases.items():
        (seconds, ours), (peer_seconds, theirs) = timed(estimator, *columns, items), timed(bootstrap, sums, statistic)
        rows.append([name, peer_seconds, seconds, *theirs, ours.ci_low, ours.ci_high])
    print(tabulate(rows, ["statistic", "SciPy s", "ours s", "its low", "high", "our low", "high"], "github", ".4f"))
