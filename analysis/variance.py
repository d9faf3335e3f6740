"""How much of a score's variance is due to items, templates, seeds and their interactions.

Henderson's (1953) first method: each effect's sum of squares is set equal to its expectation. It needs one pass over
the rows and no balance, and in a balanced design it is the usual analysis of variance.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.intervals import ESTIMATE
from logitbook.analysis.jackknife import ALPHA
from logitbook.analysis.observations import Observations
from logitbook.store.errors import InputError

MOST_FACTORS = 5
_DRAWS = 4000
_COLUMNS = {
    **dict.fromkeys(["metric", "source"], pl.String),
    "levels": pl.Int64,
    **dict.fromkeys(["variance", "share", "ci_low", "ci_high"], pl.Float64),
    **{name: ESTIMATE[name] for name in ("n", "ci_method", "reason")},
}


def variance_components(observations: Observations, factors: Sequence[str], seed: int = 0) -> pl.DataFrame:
    """One row for each source. The interval is for its share of the total."""
    if len(factors) > MOST_FACTORS:
        raise InputError(f"The variance can be split between at most {MOST_FACTORS} factors.")
    columns = {factor: observations.column(factor) for factor in factors}
    rest = observations.require_plain().pooling(
        *(name for name, column in observations.by.items() if column in columns.values())
    )
    results = []
    for levels, group in rest.groups():
        metric, rows = group["metric"][0], group.filter(pl.col("x").is_not_nan())  # A short text has no BLEU.
        if rows.is_empty():
            results.append((levels, {"metric": metric, "source": "residual", "n": 0, "reason": "no trial has a score"}))
            continue
        scores, effects = (rows["x"] / rows["y"]).to_numpy(), _effects(rows, columns)
        for result in _components(scores, effects, np.random.default_rng(seed)):
            results.append((levels, {"metric": metric, "n": len(rows), **result}))
    return rest.table(results, _COLUMNS)


def _effects(rows: pl.DataFrame, columns: dict[str, str]) -> dict[str, np.ndarray]:
    """Each way of grouping the rows, as codes from 0: the factors, their pairs, and the single rows."""
    groupings = {
        " x ".join(names): rows.select(pl.struct(list({columns[name] for name in names})).rank("dense") - 1)
        for size in (1, 2)
        for names in combinations(columns, size)
    }
    codes = {name: grouping.to_series().to_numpy().astype(np.int64) for name, grouping in groupings.items()}
    return {name: own for name, own in codes.items() if own.max() + 1 < len(rows)} | {"residual": np.arange(len(rows))}


def _components(
    scores: np.ndarray, effects: dict[str, np.ndarray], rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    names = sorted(effects, key=lambda name: effects[name].max())
    squares, dfs, expectations = _sums_of_squares(scores - scores.mean(), [effects[name] for name in names])
    kept = np.flatnonzero(dfs > 0)  # The others are constant, or cannot be told from a coarser effect.
    if len(kept) == 0 or np.ptp(scores) == 0:
        yield {"source": "residual", "reason": "the scores do not vary"}
        return
    squares, dfs, solve = squares[kept], dfs[kept], np.linalg.pinv(expectations[np.ix_(kept, kept)])
    variances = (solve @ squares).clip(0)
    # Generalised pivots (Weerahandi 1993): what each expectation may be, given its sum of squares.
    draws = ((squares * dfs / rng.chisquare(dfs, (_DRAWS, len(dfs)))) @ solve.T).clip(0)
    limits = np.quantile(draws / draws.sum(1, keepdims=True), [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    found = {names[index]: position for position, index in enumerate(kept)}
    for name in (name for name in effects if name in found):
        share, (low, high) = variances[found[name]] / variances.sum(), limits[:, found[name]]
        interval = {"ci_low": min(low, share), "ci_high": max(high, share), "ci_method": "generalised pivot"}
        yield {
            "source": name,
            "levels": effects[name].max() + 1,
            "variance": variances[found[name]],
            "share": share,
        } | (interval if high - low > 1e-12 else {"reason": "the scores leave no spread to form an interval from"})


def _sums_of_squares(centred: np.ndarray, effects: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For effects from coarse to fine: their squares, degrees of freedom, and the variances' weights in each square."""
    sizes = [np.bincount(codes) for codes in effects]
    rows: list[np.ndarray] = []
    for codes, size in zip(effects, sizes, strict=True):
        weights, coarser = [], []
        for index, (other, other_size) in enumerate(zip(effects, sizes, strict=True)):
            cells, counts = np.unique(codes * len(other_size) + other, return_counts=True)
            weights.append((counts**2 / size[cells // len(other_size)]).sum() - (other_size**2).sum() / len(centred))
            if index < len(rows) and len(cells) == len(size):
                coarser.append(rows[index])
        own = np.array([(np.bincount(codes, centred) ** 2 / size).sum(), len(size) - 1, *weights])
        rows.append(own - sum(coarser))
    table = np.array(rows)
    return table[:, 0], table[:, 1], table[:, 2:]
