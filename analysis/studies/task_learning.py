"""Accuracy under each kind of label. Recognition is RANDOM over chance, and learning is ABSTRACT's slopes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from logitbook.analysis.intervals import t_interval, within
from logitbook.analysis.jackknife import Jackknife, combine, slope_weights, weighted
from logitbook.analysis.observations import Observations, Summary, mean_over_datasets
from logitbook.analysis.replicates import on_shared_trials
from logitbook.analysis.sample import Sample
from logitbook.analysis.studies.in_context import METRICS, NOTED, SCORINGS, candidates, judged
from logitbook.analysis.study import Analysis

_ORDERS = {"condition": ["gold", "random", "abstract"], "alphabet": ["numbers", "letters", "symbols"]}


def observe(sample: Sample) -> pl.DataFrame:
    rows = candidates(sample, condition="VARCHAR", alphabet="VARCHAR").cast({n: pl.Enum(o) for n, o in _ORDERS.items()})
    return pl.concat(
        judged(sample, rows.with_columns(score=SCORINGS[name]), list(_ORDERS), {"scoring": pl.lit(name)})
        for name in sample.wanted("scoring", list(SCORINGS))
    )


def _recognition(observations: Observations, rows: pl.DataFrame) -> dict[str, Jackknife]:
    chance = mean_over_datasets(rows, "chance")
    return {"recognition": combine(lambda accuracy: accuracy - chance, observations.statistic(rows))}


def _slope(name: str, over: str, across: list[str], position: Callable[[pl.DataFrame], float]) -> Summary:
    """On the trials that every level has."""

    def regroup(observations: Observations) -> Observations:
        rows = observations.rows.drop_nulls(over)  # A served model's size is not known.
        pooled = replace(observations, rows=rows if rows[over].n_unique() > 1 else rows.clear())
        return replace(pooled.pooling(*across), noted=[])

    def slope(observations: Observations, rows: pl.DataFrame) -> dict[str, Jackknife]:
        levels = [level for level in on_shared_trials(rows.partition_by(over)) if len(level)]
        positions = list(map(position, levels))
        if len(levels) < 2 or not np.ptp(positions) > 0.1:
            return {name: Jackknife(np.nan, len(rows), undefined=f"no items have levels of {over} that really differ")}
        return {name: weighted(slope_weights(positions), list(map(observations.statistic, levels)))}

    return Summary("accuracy", {name: t_interval}, regroup, slope)


ANALYSIS = Analysis(
    observe,
    METRICS,
    headline=("accuracy",),
    own_factors=("scoring", "condition", "alphabet", "k"),
    partial_factors=("alphabet",),
    noted=NOTED,
    summaries=[
        Summary(
            "accuracy",
            {"recognition": within(-1, 1)},
            lambda observations: replace(observations, rows=observations.rows.filter(condition="random")),
            _recognition,
        ),
        # For each doubling of the demonstrations that were really shown, and for ten times the parameters.
        _slope("slope_in_k", "k", ["k"], lambda rows: np.log2(max(mean_over_datasets(rows, "real_k") or 0, 0.5))),
        _slope("slope_in_size", "parameters", ["model"], lambda rows: np.log10(rows["parameters"][0])),
    ],
)
