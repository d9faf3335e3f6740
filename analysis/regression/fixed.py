"""Linear and logistic regression, with errors that are robust, and clustered one or two ways."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.jackknife import Jackknife, Shifts, Units
from logitbook.analysis.regression.design import Design
from logitbook.store.errors import InputError


@dataclass(frozen=True)
class Fit:
    """Coefficients with their standard errors and degrees of freedom, and what else the model estimates."""

    coefficients: np.ndarray
    errors: np.ndarray
    dfs: np.ndarray
    n_clusters: int
    method: str
    failure: str | None = None  # why the estimates cannot be used
    remark: str | None = None
    others: tuple[tuple[str, float], ...] = ()


def fit_by_family(outcome: np.ndarray, predictors: np.ndarray, family: str) -> tuple[Any, str | None]:
    """(statsmodels' result, why it cannot be used)"""
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.regression.linear_model import OLS

    if family == "linear":
        return OLS(outcome, predictors, hasconst=False).fit(), None
    if not np.isin(outcome, [0, 1]).all():
        raise InputError("A logistic regression needs a response of 0 and 1, or true and false.")
    failure = "did not converge: the predictors may separate the outcomes perfectly"
    try:
        with warnings.catch_warnings(action="ignore"):
            result = Logit(outcome, predictors, check_rank=False, hasconst=False).fit(disp=False)
    except np.linalg.LinAlgError:
        return None, failure
    return result, None if result.mle_retvals["converged"] else failure


def fit_fixed(design: Design, family: str, clusters: list[pl.Series]) -> Fit:
    """The errors are the jackknife's (CR3; HC3 with no clusters). For a logistic model it takes one Newton step."""
    result, failure = fit_by_family(design.outcome, design.predictors, family)
    n, n_terms = design.predictors.shape
    ordered = sorted(clusters, key=lambda ids: -ids.n_unique()) or [pl.int_range(n, eager=True)]
    n_clusters = min(ids.n_unique() for ids in ordered)
    method = "jackknife t, " + ("clustered by " + " and ".join(ids.name for ids in clusters) if clusters else "by row")
    unknown = np.full(n_terms, np.nan)
    if failure:
        return Fit(unknown, unknown, unknown, n_clusters, method, failure)

    fitted = result.predict()
    root = np.ones(n) if family == "linear" else np.sqrt(fitted * (1 - fitted)).clip(1e-12)
    weighted = design.predictors * root[:, None]
    basis, triangle = np.linalg.qr(weighted)
    shifts = {}
    for way, ids in Units.of(ordered).ways().items():
        levels, members = np.unique(ids, return_inverse=True)
        steps = _steps_without(basis, (design.outcome - fitted) / root, members)
        shifts[way] = levels, np.linalg.inv(triangle) @ steps.T
    statistics = [
        Jackknife(value, n, {way: Shifts(levels, steps[term]) for way, (levels, steps) in shifts.items()})
        for term, value in enumerate(result.params)
    ]
    errors, dfs = np.array([(np.nan, np.nan) if one.no_interval else one.spread()[:2] for one in statistics]).T
    remark = next((one.no_interval for one in statistics if one.no_interval), None)
    return Fit(result.params, np.sqrt(errors), dfs, n_clusters, method, remark=remark)


def _steps_without(basis: np.ndarray, residuals: np.ndarray, members: np.ndarray) -> np.ndarray:
    """[clusters, terms]: how leaving each cluster out moves the coefficients of an orthonormal design."""
    order, sizes = np.argsort(members, kind="stable"), np.bincount(members)
    starts, n_terms = sizes.cumsum() - sizes, basis.shape[1]
    steps = np.empty((len(sizes), n_terms))
    for size in np.unique(sizes):  # Clusters of one size are solved together, in the smaller of two equal forms.
        same = np.flatnonzero(sizes == size)
        for chosen in np.array_split(same, -(-len(same) * size * n_terms // 4_000_000)):
            rows = order[starts[chosen, None] + np.arange(size)]
            x, e = basis[rows], residuals[rows, None]
            xt = x.transpose(0, 2, 1)
            # The small ridge stands in where one cluster alone determines a term, as with its own intercept.
            if size < n_terms:
                steps[chosen] = -(xt @ np.linalg.solve(np.eye(size) * (1 + 1e-9) - x @ xt, e))[..., 0]
            else:
                steps[chosen] = -np.linalg.solve(np.eye(n_terms) * (1 + 1e-9) - xt @ x, xt @ e)[..., 0]
    return steps
