import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from interval_coverage import CASES
from pytest import approx
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

from logitbook import InputError, analysis, compare
from logitbook.analysis import mean, rate


def limits(found):
    return found.ci_low, found.ci_high


def refitted_error(statistic, clusters):
    """The jackknife, the slow way."""
    levels = np.unique(clusters)
    shifts = [statistic(clusters != level) - statistic(clusters == clusters) for level in levels]
    return np.sqrt(np.sum(np.square(shifts)) * (len(levels) - 1) / len(levels))


@pytest.mark.parametrize(("k", "n"), [(20, 20), (0, 20), (7, 20), (1, 2)])
def test_a_plain_rate_has_wilsons_interval(k, n):
    assert limits(rate([1] * k + [0] * (n - k))) == approx(tuple(stats.binomtest(k, n).proportion_ci(method="wilson")))


def test_a_mean_matches_scipy_and_clustered_regression():
    values, clusters = np.random.default_rng(0).normal(size=60), np.arange(60) // 6
    assert limits(mean(values)) == approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    fit = sm.OLS(values, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    found = mean(pd.Series(values), pl.Series(clusters))
    assert limits(found) == approx(tuple(fit.conf_int()[0]))
    assert (found.n, found.n_clusters) == (60, 10)


def test_with_crossed_seeds_the_error_is_that_of_a_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(30, 1)) + rng.normal(size=5) + rng.normal(size=(30, 5))
    by_item, by_seed = scores.mean(1, keepdims=True), scores.mean(0)
    residual = ((scores - by_item - by_seed + scores.mean()) ** 2).sum() / (29 * 4)
    item, seed = np.divmod(np.arange(150), 5)
    expected = by_item.var(ddof=1) / 30 + by_seed.var(ddof=1) / 5 - residual / 150
    assert mean(scores.ravel(), {"item": item, "seed": seed}).se ** 2 == approx(expected)


@pytest.mark.parametrize(
    ("estimator", "peer", "is_discrete"),
    [
        (analysis.balanced_accuracy, metrics.balanced_accuracy_score, True),
        (analysis.macro_f1, lambda x, y: metrics.f1_score(x, y, average="macro"), True),
        (analysis.mse, metrics.mean_squared_error, False),
        (analysis.pearson, lambda x, y: stats.pearsonr(x, y)[0], False),
        (analysis.spearman, lambda x, y: stats.spearmanr(x, y)[0], False),
    ],
)
def test_a_metric_and_its_error_match_a_peer_refitted_without_each_cluster(estimator, peer, is_discrete):
    rng = np.random.default_rng(0)
    x, clusters = rng.normal(size=400).round(1), rng.integers(80, size=400)
    y = (x + rng.normal(size=400)).round(1)
    if is_discrete:
        x, y = np.digitize(x, [0, 1]), np.digitize(y, [0, 1])
    found = estimator(x, y, clusters)
    assert found.estimate == approx(peer(x, y))
    tolerance = 0.02 if estimator is analysis.spearman else 1e-6  # Ranks move to first order only.
    assert found.se == approx(refitted_error(lambda kept: peer(x[kept], y[kept]), clusters), rel=tolerance)


def test_a_difference_of_correlations_allows_for_their_shared_column():
    covariance = [[1, 0.7, 0.6], [0.7, 1, 0.9], [0.6, 0.9, 1]]
    x, a, b = np.random.default_rng(0).multivariate_normal([0] * 3, covariance, 500).T

    def difference(x, a, b):
        return np.corrcoef(x, a)[0, 1] - np.corrcoef(x, b)[0, 1]

    found = analysis.correlation_difference(x, a, b)
    resampled = stats.bootstrap((x, a, b), difference, paired=True, n_resamples=2000, rng=0)
    assert found.estimate == approx(difference(x, a, b))
    assert limits(found) == approx(tuple(resampled.confidence_interval), abs=0.004)


def test_calibration_matches_scikit_learn():
    rng = np.random.default_rng(0)
    confidence = rng.random(500)
    correct = rng.random(500) < confidence**2
    accuracy, confident = calibration_curve(correct, confidence, n_bins=10, strategy="uniform")
    shares = np.histogram(confidence, 10, (0, 1))[0] / 500
    assert analysis.ece(confidence, correct).estimate == approx(shares @ np.abs(accuracy - confident))
    assert analysis.brier(confidence, correct).estimate == approx(metrics.brier_score_loss(correct, confidence))


def test_repeating_rows_does_not_narrow_an_interval():
    for outcomes in ([1] * 14 + [0] * 6, [1] * 20):
        once, repeated = rate(outcomes), rate(np.repeat(outcomes, 50), np.repeat(range(20), 50))
        assert once.ci_low - 0.03 < repeated.ci_low <= once.ci_low + 0.005


@pytest.mark.parametrize("estimator", [analysis.balanced_accuracy, analysis.macro_f1])
def test_a_perfect_score_on_few_items_is_not_certain(estimator):
    found = estimator(list("aabbb") * 4, list("aabbb") * 4)
    assert (found.estimate, found.ci_high) == (1, 1)
    assert 0.7 < found.ci_low < 0.9


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.estimator}: {case.data}")
def test_intervals_cover_a_known_truth(case):
    repeats = 400 // case.cost
    chance = 2.5 * np.sqrt(0.95 * 0.05 / repeats)
    assert 0.93 - chance <= case.coverage(repeats) <= (1 if case.is_discrete else 0.97 + chance)


@pytest.mark.parametrize("estimator", [mean, rate])
def test_undefined_is_none_with_a_reason(estimator):
    alone = estimator([1, 0, 1], ["a"] * 3)
    assert alone.estimate == approx(2 / 3)
    assert (alone.ci_low, alone.reason) == (None, "an interval needs at least two clusters")
    assert estimator([]).estimate is None
    with pytest.raises(InputError, match="Value 2"):
        estimator([1, float("nan")])


@pytest.mark.parametrize("estimator", [analysis.pearson, analysis.spearman])
def test_a_constant_column_has_no_correlation(estimator):
    found = estimator([1, 2, 3], [0.1] * 3)
    assert (found.estimate, found.reason) == (None, "a column is constant")


def test_adjusted_p_values_by_arithmetic_and_against_statsmodels():
    p = [0.01, None, 0.04, 0.03]
    assert analysis.adjust(p).to_list() == approx([0.03, None, 0.06, 0.06])
    assert analysis.adjust(p, "bh").to_list() == approx([0.03, None, 0.04, 0.04])
    many = np.random.default_rng(0).random(50) ** 4
    for ours, theirs in {"holm": "holm", "bh": "fdr_bh"}.items():
        assert analysis.adjust(many, ours).to_list() == approx(multipletests(many, method=theirs)[1].tolist())


def test_the_items_needed_match_statsmodels():
    assert analysis.items_needed(0.1, 0.5) == np.ceil(TTestPower().solve_power(0.2, power=0.8, alpha=0.05))
    assert analysis.items_needed(0.1, 0.5, fixed_variance=0.01) is None


def test_no_interval_has_no_width():
    same = [0.1, 0.7, 0.3, 0.9]
    for found in (mean([0.1] * 7), mean([0, 0]), analysis.pearson(same, same), analysis.mse(same, same)):
        assert (found.ci_low, found.ci_high, found.reason) == (None, None, "the value is the same in every cluster")


def test_limits_of_scores_and_their_differences_stay_in_range():
    assert analysis.brier([0.9, 0.2, 0.1], [0, 0, 0]).ci_high == 1
    rows = {"model": [*"aaabbb"], "item": [1, 2, 3] * 2, "label": [*"xyxxyx"], "called": [*"xyxyxx"]}
    found = compare(rows, value="label,called", metric="macro_f1")
    assert -1 <= found["ci_low"][0] < found["ci_high"][0] == 1
