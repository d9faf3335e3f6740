"""How a score depends on the demonstrations' labels: sensitivity and GLER (Yoo, Kim et al. 2022).

The rows have `condition` (share, uniform or zero-shot), `share` and `real_share`, and may have `k` and `chance`.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.intervals import Estimate, Interval, t_interval, within
from logitbook.analysis.jackknife import Jackknife, combine, difference, slope_weights, weighted
from logitbook.analysis.observations import Observations, Summary, mean_over_datasets
from logitbook.analysis.ratios import fieller, ratio
from logitbook.analysis.replicates import on_shared_trials

Key = tuple[Any, ...]  # a cell's condition and share

_RIGHT, _UNIFORM, _ZERO_SHOT = ("share", 1), ("uniform", None), ("zero-shot", None)
_NEEDED: dict[Key, str] = {_RIGHT: "a share of 1", _UNIFORM: "uniform labels", _ZERO_SHOT: "a zero-shot run"}
_GAIN = "the gain over zero-shot"


def _clipped(statistic: Jackknife) -> Estimate:
    """Where the ratio's interval is unbounded, anything from 0 to 1 is possible."""
    found = fieller(statistic)
    if found.ci_low is None or found.ci_high is None:
        return replace(found, ci_low=0.0, ci_high=1.0) if "unbounded" in str(found.reason) else found
    low, high = np.clip([found.ci_low, found.ci_high], 0, 1).tolist()
    return replace(found, ci_low=low, ci_high=high, se=None)


LINE: dict[str, Interval] = {"sensitivity": t_interval, "intercept": t_interval, "r_squared": within(0, 1)}
RATIO: dict[str, Interval] = {
    "gler": fieller,
    "gler_clipped": _clipped,
    "label_effect": within(-1, 1),
    "gain_over_zero_shot": within(-1, 1),
}


def _across_labels(observations: Observations) -> Observations:
    """Zero-shot trials serve every level of a factor that only demonstrations have, such as k."""
    pooled, is_zero_shot = observations.pooling("condition", "share"), pl.col("condition") == "zero-shot"
    shown, unshown = pooled.rows.filter(~is_zero_shot), pooled.rows.filter(is_zero_shot).with_columns(real_k=None)
    for name, column in pooled.by.items():
        levels = shown.select(column).unique().sort(column)
        is_apart = unshown[column].n_unique() == 1 and unshown[column][0] not in levels[column].to_list()
        if is_apart and name.lower() not in ("run", "model", "dataset"):
            unshown = unshown.drop(column).join(levels, how="cross")
    return replace(pooled, rows=pl.concat([shown, unshown], how="diagonal_relaxed"))


def _effects(observations: Observations, rows: pl.DataFrame) -> dict[str, Jackknife]:
    cells = rows.partition_by("condition", "share", as_dict=True)
    known: dict[tuple[Key, bytes], Jackknife] = {}

    def paired(*keys: Key) -> list[pl.DataFrame]:
        """A cell may lack items, as when its prompts were cut for one of the models."""
        return on_shared_trials([cells[key] for key in keys])

    def scores(*keys: Key) -> list[Jackknife]:
        if absent := [key for key in keys if key not in cells]:
            return [Jackknife(np.nan, 0, undefined=f"it needs {_NEEDED[absent[0]]}")] * len(keys)
        found = []
        for key, cell in zip(keys, paired(*keys), strict=True):
            if (trials := (key, cell["trial_id"].to_numpy().tobytes())) not in known:
                known[trials] = _score(observations, cell)
            found.append(known[trials])
        return found

    levels = sorted(key for key in cells if key[0] == "share")
    shares = [mean_over_datasets(cell, "real_share") for cell in paired(*levels)] if levels else []
    right, uniform, alone = scores(*_NEEDED)
    gler = ratio(difference(right, uniform), difference(right, alone), _GAIN)
    clipped = combine(lambda value: value.clip(0, 1), gler)
    effects = _line([share for share in shares if share is not None], scores(*levels) if levels else []) | {
        "gler": gler,
        "gler_clipped": replace(gler, value=clipped.value, shifts=clipped.shifts),
        "label_effect": difference(*scores(_RIGHT, _UNIFORM)),
        "gain_over_zero_shot": difference(*scores(_RIGHT, _ZERO_SHOT)),
    }
    if "chance" in rows:
        chance = mean_over_datasets(cells.get(_RIGHT, rows), "chance")
        effects["gain_over_chance"] = combine(lambda accuracy: accuracy - chance, *scores(_RIGHT))
    return effects


def _score(observations: Observations, cell: pl.DataFrame) -> Jackknife:
    """In a table of whole runs' scores, the one zero-shot run has no seed and nothing to vary with."""
    if cell.is_empty():
        return Jackknife(np.nan, 0, undefined="the levels have no item in common")
    score = observations.statistic(cell)
    is_fixed = cell["condition"][0] == "zero-shot" and observations.clusters[0] != "unit" and score.n_clusters == 1
    return replace(score, shifts={}) if is_fixed else score


def _line(shares: list[float], scores: list[Jackknife]) -> dict[str, Jackknife]:
    """Least squares through the levels' mean scores."""
    if len(set(shares)) < 2 or len(shares) < len(scores):
        return dict.fromkeys(LINE, Jackknife(np.nan, 0, undefined="a line needs two shares of right labels"))
    weights = slope_weights(shares)

    def explained(*values: np.ndarray) -> np.ndarray:
        spread = np.var(values, axis=0)
        return np.where(spread > 1e-20, (weights @ np.array(values)) ** 2 * np.var(shares) / spread, np.nan)

    r_squared = replace(combine(explained, *scores), pull=0, floor=0)
    return {
        "sensitivity": weighted(weights, scores),
        "intercept": weighted(1 / len(shares) - np.mean(shares) * weights, scores),
        "r_squared": replace(r_squared, undefined="the score is constant") if r_squared.undefined else r_squared,
    }


def label_effects(score: str, suffix: str = "", **more: Interval) -> Summary:
    """Of the metric `score`, under names that end in `suffix`."""
    return Summary(score, LINE | RATIO | more, _across_labels, _effects, suffix)
