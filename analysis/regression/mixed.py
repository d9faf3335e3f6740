"""The linear mixed models that statsmodels fits well, by REML."""

import warnings
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.regression.design import Design, matrix
from logitbook.analysis.regression.fixed import Fit
from logitbook.analysis.regression.formula import Random, spelled
from logitbook.store.errors import InputError

MOST_GROUPS = 5000
MOST_INNER_LEVELS = 500
MOST_INNER_CELLS = 5_000_000
_ADVICE = "For other designs, leave the random terms out and use --cluster, as in --cluster participant,item."


def fit_mixed(design: Design, random: list[Random], table: pl.DataFrame, ids: dict[str, pl.Series]) -> Fit:
    """Slopes and an intercept for one group, with intercepts nested in it. Or only intercepts, which may be crossed."""
    codes = {
        effect: pl.DataFrame({name: ids[name] for name in effect.group}).to_struct().rank("dense").to_numpy() - 1
        for effect in random
    }
    for effect, own in codes.items():
        if not 2 <= own.max() + 1 < len(table):
            raise InputError(f"{_name(effect)} needs at least two levels, and fewer levels than there are rows.")
    outer, *inner = sorted(codes, key=lambda effect: (codes[effect].max(), effect.terms == "1"))
    nested = all(
        len(np.unique(np.c_[codes[outer], codes[effect]], axis=0)) == codes[effect].max() + 1 for effect in inner
    )
    intercepts = inner if nested else [outer, *inner]
    if any(effect.terms != "1" for effect in intercepts):
        raise InputError(f"Random slopes can be fitted for one group, in which all the others are nested. {_ADVICE}")
    groups = codes[outer] if nested else np.zeros(len(table), int)
    slopes = matrix(outer.terms, table) if nested else None

    # The optimisers stop early unless the columns are of similar size.
    scales = np.ones(1) if slopes is None else np.sqrt((slopes.to_numpy(float) ** 2).mean(0))
    components = _components(groups, {_name(effect): codes[effect] for effect in intercepts})
    result = _best_fit(design, groups, None if slopes is None else slopes.to_numpy(float) / scales, components)
    n_clusters, method = int(codes[outer].max() + 1), "REML, t on between-within df"
    unknown = np.full(len(design.terms), np.nan)
    if result is None:
        return Fit(unknown, unknown, unknown, n_clusters, method, "did not converge: try simpler random terms")

    others = [(f"sd(Intercept | {name})", np.sqrt(v)) for name, v in zip(components.names, result.vcomp, strict=True)]
    singular = (result.vcomp < 1e-4 * result.scale).any()
    terms = [] if slopes is None else list(map(spelled, slopes.columns))
    if slopes is not None:
        others[:0] = _covariances(result.cov_re / np.outer(scales, scales), terms, _name(outer))
        singular |= np.linalg.eigvalsh(result.cov_re).min() < 1e-4 * result.scale
    dfs = _degrees_of_freedom(design, codes, {outer: terms})
    remark = "singular fit: a random effect has no variance of its own" if singular else None
    others.append(("sd(residual)", np.sqrt(result.scale)))
    errors = np.sqrt(_fixed_covariance(result).diagonal())
    return Fit(result.fe_params, errors, dfs, n_clusters, method, None, remark, tuple(others))


def _name(effect: Random) -> str:
    return ":".join(effect.group)


def _components(groups: np.ndarray, intercepts: dict[str, np.ndarray]) -> Any:
    from statsmodels.regression.mixed_linear_model import VCSpec

    if groups.max() >= MOST_GROUPS:
        raise InputError(f"A mixed model may have at most {MOST_GROUPS:,} groups. {_ADVICE}")
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    levels = [[np.unique(codes[rows]) for rows in members] for codes in intercepts.values()]
    widths = np.array([[len(own) for own in effect] for effect in levels]).reshape(-1, len(members)).sum(0)
    if widths.max() > MOST_INNER_LEVELS or widths @ np.bincount(groups) > MOST_INNER_CELLS:
        raise InputError(
            f"Crossed or nested intercepts may have {MOST_INNER_LEVELS} levels in all, and rows times levels may be "
            f"{MOST_INNER_CELLS:,}. {_ADVICE}"
        )
    matrices = [
        [(codes[rows, None] == own).astype(float) for rows, own in zip(members, effect, strict=True)]
        for codes, effect in zip(intercepts.values(), levels, strict=True)
    ]
    return VCSpec(list(intercepts), [[list(map(str, own)) for own in effect] for effect in levels], matrices)


def _best_fit(design: Design, groups: np.ndarray, slopes: np.ndarray | None, components: Any) -> Any:
    """An optimiser can report convergence short of the optimum, so the better of two that converge is taken."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    fits = []
    for optimiser in ("bfgs", "powell", "nm"):
        model = MixedLM(design.outcome, design.predictors, groups, slopes, components if components.names else None)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = model.fit(method=optimiser, maxiter=1000)
        except np.linalg.LinAlgError:
            continue
        fits += [result] if result.converged and np.isfinite(result.llf) else []
        if len(fits) == 2:
            break
    return max(fits, key=lambda result: result.llf, default=None)


def _fixed_covariance(result: Any) -> np.ndarray:
    """As lme4 gives it, with the variances taken as known. statsmodels' own breaks down where one of them is 0."""
    model, information = result.model, 0
    values, vectors = np.linalg.eigh(np.asarray(result.cov_re))
    for index, predictors in enumerate(model.exog_li):
        blocks = [model.exog_re_li[index] @ (vectors * np.sqrt(values.clip(0)))] if model.k_re else []
        blocks += [matrices[index] * np.sqrt(v) for matrices, v in zip(model.exog_vc.mats, result.vcomp, strict=True)]
        z = np.hstack(blocks)
        shared = z.T @ predictors
        inner = z.T @ z + result.scale * np.eye(z.shape[1])
        information += predictors.T @ predictors - shared.T @ np.linalg.solve(inner, shared)
    return result.scale * np.linalg.inv(information)


def _covariances(covariance: np.ndarray, terms: list[str], group: str) -> Iterator[tuple[str, float]]:
    sds = np.sqrt(covariance.diagonal())
    yield from ((f"sd({term} | {group})", sd) for term, sd in zip(terms, sds, strict=True))
    for first, second in combinations(np.flatnonzero(sds), 2):
        yield f"cor({terms[first]}, {terms[second]} | {group})", covariance[first, second] / sds[first] / sds[second]


def _degrees_of_freedom(design: Design, codes: dict[Random, np.ndarray], slopes: dict[Random, list[str]]) -> np.ndarray:
    """A term that is constant within a group's levels, or has a slope for each, is known only from those levels."""
    n, n_terms = design.predictors.shape
    dfs = np.full(n_terms, max(n - n_terms - sum(int(own.max()) for own in codes.values()), 1))
    for effect, own in codes.items():
        firsts = np.unique(own, return_index=True)[1]
        between = (design.predictors == design.predictors[firsts][own]).all(0)
        limited = between | np.isin(design.terms, slopes.get(effect, []))
        most = max(len(firsts) - int(between.sum()), 1)
        dfs[limited & (dfs > most)] = most
    return dfs
