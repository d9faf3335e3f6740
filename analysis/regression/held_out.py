"""How much better a regression predicts unseen rows than its baseline does."""

import numpy as np
import polars as pl
from scipy import special

from logitbook.analysis.estimators import mean
from logitbook.analysis.intervals import Estimate
from logitbook.analysis.regression.design import Design
from logitbook.analysis.regression.fixed import fit_by_family
from logitbook.store.errors import InputError

FOLDS = 10


def held_out_gain(full: Design, baseline: Design, family: str, clusters: list[pl.Series], seed: int) -> Estimate:
    """The mean gain in log-likelihood a row, in nats. Folds keep the levels of the first cluster whole."""
    n = len(full.outcome)
    if not np.array_equal(full.outcome, baseline.outcome):
        raise InputError("The baseline should have the same response as the formula.")
    levels = (clusters[0].rank("dense") - 1).to_numpy() if clusters else np.arange(n)
    folds = (np.random.default_rng(seed).permutation(levels.max() + 1) % FOLDS)[levels]
    if folds.max() == 0:
        return Estimate(None, None, None, None, n, 1, None, "holding out needs at least two clusters")
    gains = np.empty(n)
    for held in (folds == fold for fold in range(folds.max() + 1)):
        with_all, without = (_held_out_loglik(design, family, held) for design in (full, baseline))
        if with_all is None or without is None:
            return Estimate(None, None, None, None, n, 0, None, "a fold did not converge")
        gains[held] = with_all - without
    return mean(gains, pl.DataFrame(clusters) if clusters else None)


def _held_out_loglik(design: Design, family: str, held: np.ndarray) -> np.ndarray | None:
    result, failure = fit_by_family(design.outcome[~held], design.predictors[~held], family)
    if failure or (family == "linear" and result.ssr == 0):
        return None
    outcome, linear = design.outcome[held], design.predictors[held] @ result.params
    if family == "logistic":
        return special.log_expit(np.where(outcome == 1, linear, -linear))
    variance = result.ssr / result.nobs
    return -((outcome - linear) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
