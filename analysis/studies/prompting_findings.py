"""Each prompt's alignment with Direct, and the tests of Hu and Levy's four findings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import polars as pl

from logitbook.analysis.intervals import ESTIMATE, Interval, StudentT, of_difference, within
from logitbook.analysis.jackknife import ALPHA, Jackknife, average, difference, slope_weights, weighted
from logitbook.analysis.metrics import PEARSON, Metric
from logitbook.analysis.observations import POOLED, Observations
from logitbook.analysis.studies.prompting_published import METHODS
from logitbook.analysis.testing import adjust

DIRECT = METHODS[0]
CLOSE_ALIGNMENT = 0.9  # From this correlation on, a prompt is taken to measure what Direct does.
OWN_FACTORS = ("experiment", "method")
DISTANCES = {"1": 0, "2": 1, "3a": 2, "3b": 2}  # from reading off the next word's probability
# The sign of a contrast, less its null value, that the paper found.
_SIGN = pl.col("finding").replace_strict({"distinct": -1, "direct_better": 1, "pairs_help": 1, "alignment_falls": -1})


def _pooled(observations: Observations) -> Observations:
    return observations.pooling(*(name for name in observations.by if name not in ("run", "model", *OWN_FACTORS)))


def alignment(observations: Observations) -> pl.DataFrame:
    """The paper's Figure 3: the mean r over the data sets, for each model, and over the models too."""
    pooled = _pooled(observations)
    found = [(levels, pooled.statistic(rows)) for levels, rows in pooled.only(["pearson"]).groups()]
    cells = defaultdict(list)
    for levels, r in found:
        cells[tuple((levels | {"model": POOLED}).items())].append(r)
    found += [(dict(levels), average(each)) for levels, each in cells.items() if len(each) > 1]
    return pooled.table((levels, {"metric": "pearson", **asdict(PEARSON.interval(r))}) for levels, r in found)


def findings(observations: Observations) -> pl.DataFrame:
    """For each model, the contrasts behind the four findings. Each takes the mean over the prompts."""
    pooled = _pooled(observations)
    statistics: dict[str, dict[tuple[str, str], dict[str, Jackknife]]] = defaultdict(lambda: defaultdict(dict))
    for levels, rows in pooled.only(["logprob", "accuracy", "pearson"]).groups():
        statistics[levels["model"]][rows["metric"][0], levels["experiment"]][levels["method"]] = pooled.statistic(rows)

    results = []
    for model, own in statistics.items():
        levels = {"model": model, "run": pooled.rows["run"][0] if "run" in pooled.by else None}
        for finding, experiment, contrast, null, interval in _contrasts(own, pooled.metrics):
            p = None if contrast.no_interval else StudentT.of(contrast).p(null)
            side = np.sign(contrast.value - null) if p is not None else None
            row = {"finding": finding, "experiment": experiment, "p": p, "side": side}
            results.append((levels, row | asdict(interval(contrast))))
    schema = {"finding": pl.String, "experiment": pl.String, **ESTIMATE, "p": pl.Float64, "side": pl.Float64}
    table = pooled.pooling(*OWN_FACTORS).table(results, schema)
    families = table.partition_by("model", "finding")
    table = pl.concat(
        [family.with_columns(adjust(family["p"])) for family in families] or [table.with_columns(p_adjusted="p")]
    )
    return table.with_columns(supports=pl.when(pl.col("p_adjusted") < ALPHA).then(_SIGN * pl.col("side") > 0)).drop(
        "side"
    )


def _contrasts(
    statistics: dict[tuple[str, str], dict[str, Jackknife]], metrics: dict[str, Metric]
) -> Iterator[tuple[str, str, Jackknife, float, Interval]]:
    """(Finding, experiments, contrast, its value if there is nothing to find, its interval)"""
    prompted = {
        key: average(prompts)
        for key, methods in statistics.items()
        if (prompts := [statistic for method, statistic in methods.items() if method != DIRECT])
    }
    alignments = {experiment: value for (metric, experiment), value in prompted.items() if metric == "pearson"}
    if alignments:
        yield "distinct", ", ".join(alignments), average(list(alignments.values())), CLOSE_ALIGNMENT, within(-1, 1)
    for (metric, experiment), value in prompted.items():
        if metric != "pearson" and DIRECT in statistics[metric, experiment]:
            lead = difference(statistics[metric, experiment][DIRECT], value)
            yield "direct_better", experiment, lead, 0, of_difference(metrics[metric].interval)
    if {("accuracy", "3a"), ("accuracy", "3b")} <= prompted.keys():
        gain = difference(prompted["accuracy", "3b"], prompted["accuracy", "3a"])
        yield "pairs_help", "3a, 3b", gain, 0, within(-1, 1)
    if len(set(distances := [DISTANCES[experiment] for experiment in alignments])) > 1:
        weights = slope_weights(distances)
        slope, steepest = weighted(weights, list(alignments.values())), np.abs(weights).sum()
        yield "alignment_falls", ", ".join(alignments), slope, 0, within(-steepest, steepest)
