"""Scores at each share of right labels under four methods, and from them sensitivity and GLER."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.intervals import StudentT, within
from logitbook.analysis.label_effects import label_effects
from logitbook.analysis.observations import Observations
from logitbook.analysis.random_effects import SPREAD, random_effects
from logitbook.analysis.sample import Sample
from logitbook.analysis.studies.in_context import METRICS, NOTED, SCORINGS, candidates, judged
from logitbook.analysis.study import Analysis

METHODS = ("direct", "channel", "calibrated", "direct++")
_PROMPT = ["model", "dataset", "template", "k", "real_k", "drawn_by", "condition", "share"]


def observe(sample: Sample) -> pl.DataFrame:
    texts = dict.fromkeys(["template", "method", "condition", "filler"], "VARCHAR")
    rows = candidates(sample, **texts, share="DOUBLE", real_share="DOUBLE", seed="BIGINT").rename({"seed": "drawn_by"})
    rows = rows.cast({"condition": pl.Enum(["share", "uniform", "zero-shot"])}).with_columns(
        pl.col("k").replace(0, None)
    )
    methods = sample.wanted("method", METHODS, default=METHODS)
    return pl.concat(
        judged(
            sample,
            scored,
            ["template", "condition", "share", "real_share"],
            {"method": pl.lit(method, pl.Enum(METHODS)), "scoring": pl.lit(scoring)},
        )
        for scoring in sample.wanted("scoring", list(SCORINGS))
        for method, scored in _by_method(rows.with_columns(score=SCORINGS[scoring]))
        if method in methods
    )


def _by_method(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    queries, empty = rows.filter(pl.col("filler").is_null()), rows.drop_nulls(["filler", "score"])
    direct, score = queries.filter(method="direct"), pl.col("score")
    yield "direct", direct
    yield "channel", queries.filter(method="channel")
    # Dividing by the labels' total, as Zhao et al. (2021) do, changes no prediction.
    biases = {
        "calibrated": score.max() + (score - score.max()).exp().mean().log(),
        "direct++": score.filter(pl.col("filler") == "N/A").first(),  # Min et al. (2022)
    }
    for method, bias in biases.items():
        known = empty.sort("filler").group_by(*_PROMPT, "candidate").agg(bias=bias)
        yield (
            method,
            direct.join(known, [*_PROMPT, "candidate"], nulls_equal=True).with_columns(score=score - pl.col("bias")),
        )


def spread(observations: Observations) -> pl.DataFrame:
    """Sensitivity and GLER with the data sets taken as a sample of tasks."""
    [each] = observations.splitting("dataset").only(["sensitivity", "gler"]).kinds()
    pooled = replace(each.pooling("dataset"), noted=())
    bounded: dict[tuple[tuple[Any, ...], str], list[tuple[float, float]]] = {}
    for levels, rows in each.groups():
        for metric, (statistic, _) in each.statistics(rows).items():
            own = bounded.setdefault((tuple(levels[name] for name in pooled.by), metric), [])
            # The scale has a floor, or a model that gives one answer to all of a data set would seem certain.
            own += [] if statistic.no_interval else [(statistic.value, StudentT.of(statistic).scale)]
    results = (
        (dict(zip(pooled.by, levels, strict=True)), {"metric": metric, **random_effects(*np.reshape(own, (-1, 2)).T)})
        for (levels, metric), own in bounded.items()
    )
    return pooled.table(results, {"metric": pl.String, **SPREAD})


ANALYSIS = Analysis(
    observe,
    METRICS,
    headline=("accuracy",),
    own_factors=("template", "method", "scoring", "k", "condition", "share"),
    partial_factors=("k", "seed", "share"),
    noted=NOTED,
    summaries=[label_effects("accuracy", gain_over_chance=within(-1, 1)), label_effects("macro_f1", "_f1")],
    tables={"spread": spread},
)
