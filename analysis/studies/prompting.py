"""Performance under each method, each prompt's alignment with Direct, and Hu and Levy's four findings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from logitbook.analysis import frames
from logitbook.analysis.intervals import ESTIMATE, StudentT, t_interval
from logitbook.analysis.jackknife import ALPHA, Jackknife, average, difference, slope_weights, weighted
from logitbook.analysis.metrics import MEAN, PEARSON, RATE, SPEARMAN, TIE
from logitbook.analysis.observations import POOLED, Observations
from logitbook.analysis.runs import Analysis, Sample, observed
from logitbook.analysis.studies.prompting_published import METHODS, beside_published
from logitbook.analysis.testing import adjust
from logitbook.store.errors import InputError, require_known
from logitbook.store.text.names import ITEM_COLUMNS

DIRECT = METHODS[0]
CLOSE_ALIGNMENT = 0.9  # From this correlation on, a prompt is taken to measure what Direct does.

_OWN = ("experiment", "method")
_DISTANCES = {"1": 0, "2": 1, "3a": 2, "3b": 2}  # from reading off the next word's probability
_QUANTITIES = [
    *(f"{member}_continuation" for member in ("gold", "good", "bad")),
    *(f"{answer}{member}_sentence" for answer in ("", "yes_", "no_") for member in ("good", "bad")),
]


def observe(sample: Sample) -> pl.DataFrame:
    labels = ", ".join(f"factors['{name}'] AS {name}" for name in (*_OWN, "option_order", "quantity"))
    scores = sample.select("scores", f"{labels}, logprob")
    trials = sample.per_trial(scores, *(pl.col(name).first() for name in (*_OWN, "option_order")), *_by_quantity())
    of_order = [column for factor, column in sample.columns.items() if factor == "option_order"]
    as_published = pl.col("dataset").is_in(sample.run.notes.get("as_published", []))
    return _observe(trials, sample.keys, of_order).with_columns(as_published=as_published)


def from_scores(table: pl.DataFrame) -> pl.DataFrame:
    """One score a row, with this study's factors as columns. Direct's sentence scores serve 3a and 3b alike."""
    names = ["model", "dataset", *_OWN, "option_order", "quantity"]
    scores = pl.DataFrame({name: frames.column(table, name).cast(pl.String) for name in names}).with_columns(
        item=frames.column(table, *ITEM_COLUMNS).cast(pl.String),
        logprob=frames.numbers(frames.column(table, "logprob")),
    )
    keys = [name for name in scores.columns if name not in ("quantity", "logprob")]
    if (repeated := scores.drop("logprob").is_duplicated()).any():
        raise InputError(f"Row {repeated.arg_true()[0] + 1} of the scores has the same factors and item as another.")
    for name, known in {"quantity": _QUANTITIES, "experiment": list(_DISTANCES)}.items():
        require_known(name, scores[name].unique(maintain_order=True), known)
    sentences = scores.filter(pl.col("experiment").str.starts_with("3"), method=DIRECT)
    copies = [sentences.with_columns(experiment=pl.lit(name)) for name in {"3a", "3b"} & set(scores["experiment"])]
    trials = pl.concat([scores, *copies]).group_by(keys).agg(_by_quantity()).sort(keys)
    trials = trials.with_columns(trial_id=pl.struct(keys[1:]).rank("dense"), dtype=pl.lit(None, pl.String))
    return _observe(trials, ["model", "trial_id", "dataset", "item", "dtype"], [])


def _by_quantity() -> list[pl.Expr]:
    return [pl.col("logprob").filter(pl.col("quantity") == name).first().alias(name) for name in _QUANTITIES]


def _observe(trials: pl.DataFrame, keys: list[str], of_order: list[str]) -> pl.DataFrame:
    def minus(first: str, second: str) -> pl.Expr:
        return pl.col(first) - pl.col(second)

    methods = pl.Enum([*METHODS, *sorted(set(trials["method"]) - set(METHODS))])
    margin = pl.coalesce(minus("good_continuation", "bad_continuation"), minus("good_sentence", "bad_sentence"))
    value = pl.coalesce("gold_continuation", margin, minus("yes_good_sentence", "yes_bad_sentence"))
    trials = trials.with_columns(pl.col("method").cast(methods), value=value)
    yes_to_good, yes_to_bad = (minus(f"yes_{member}_sentence", f"no_{member}_sentence") for member in ("good", "bad"))
    order, keys = pl.col("option_order"), [*keys, *_OWN]
    outcomes = [
        ("logprob", pl.col("gold_continuation")),
        ("accuracy", margin > TIE),
        # As many sentences are good as bad, so in 3a this is the balanced accuracy.
        ("accuracy", yes_to_good > TIE),
        ("accuracy", yes_to_bad < -TIE),
        ("accuracy_good_first", pl.when(order == "goodFirst").then(margin > TIE)),
        ("accuracy_bad_first", pl.when(order == "badFirst").then(margin > TIE)),
        (
            "first_option_rate",
            pl.when(order.is_not_null()).then(pl.when(order == "goodFirst").then(margin).otherwise(-margin) > TIE),
        ),
        ("yes_rate", yes_to_good > TIE),
        ("yes_rate", yes_to_bad > TIE),
    ]
    aligned = _beside_direct(trials, keys, of_order)
    return pl.concat(
        [
            *(observed(trials, keys, metric, outcome) for metric, outcome in outcomes),
            *(observed(aligned, keys, metric, pl.col("direct"), pl.col("value")) for metric in ("pearson", "spearman")),
        ]
    )


def _beside_direct(trials: pl.DataFrame, keys: list[str], of_order: list[str]) -> pl.DataFrame:
    """Each item's value under a prompt, as the mean of both orders, and its value under Direct."""
    cell = [key for key in keys if key != "trial_id"]
    complete = pl.col("option_order").n_unique() == 2 - len(of_order)
    values = trials.group_by(cell).agg(
        pl.col("trial_id").min(),
        value=pl.when(complete | pl.col("option_order").is_null().all()).then(pl.col("value").mean()),
    )
    item = [key for key in cell if key not in ("method", *of_order)]
    direct = values.filter(pl.col("method") == DIRECT).select(*item, direct="value")
    return values.filter(pl.col("method") != DIRECT).join(direct, item, nulls_equal=True)


def alignment(observations: Observations) -> pl.DataFrame:
    """The paper's Figure 3: the mean r over the data sets, for each model, and over the models too."""
    pooled = observations.pooling(*(name for name in observations.by if name not in ("run", "model", *_OWN)))
    found = [(levels, pooled.statistic(rows)) for levels, rows in pooled.only(["pearson"]).groups()]
    cells = defaultdict(list)
    for levels, r in found:
        cells[tuple((levels | {"model": POOLED}).items())].append(r)
    found += [(dict(levels), average(each)) for levels, each in cells.items() if len(each) > 1]
    return pooled.table((levels, {"metric": "pearson", **asdict(PEARSON.interval(r))}) for levels, r in found)


def published(observations: Observations) -> pl.DataFrame:
    """Of the data sets that ran whole and under the paper's protocol."""
    rows = observations.rows.filter(observations.rows.get_column("as_published", default=False))
    by = {name: name for name in ("model", "dataset", *_OWN)}
    return beside_published(
        replace(observations, rows=rows, by=by).only(["logprob", "accuracy", "pearson"]).estimates()
    )


def findings(observations: Observations) -> pl.DataFrame:
    """For each model, the contrasts behind the four findings. Each takes the mean over the prompts."""
    pooled = observations.pooling(*(name for name in observations.by if name not in ("run", "model", *_OWN)))
    statistics: dict[str, dict[tuple[str, str], dict[str, Jackknife]]] = defaultdict(lambda: defaultdict(dict))
    for levels, rows in pooled.only(["logprob", "accuracy", "pearson"]).groups():
        kind = "alignment" if rows["metric"][0] == "pearson" else "performance"
        statistics[levels["model"]][kind, levels["experiment"]][levels["method"]] = pooled.statistic(rows)

    results = []
    for model, own in statistics.items():
        levels = {"model": model, "run": pooled.rows["run"][0] if "run" in pooled.by else None}
        for finding, experiment, contrast, null in _contrasts(own):
            p = None if contrast.no_interval else StudentT.of(contrast).p(null)
            side = np.sign(contrast.value - null) if p is not None else None
            row = {"finding": finding, "experiment": experiment, "p": p, "side": side}
            results.append((levels, row | asdict(t_interval(contrast))))
    schema = {"finding": pl.String, "experiment": pl.String, **ESTIMATE, "p": pl.Float64, "side": pl.Float64}
    table = pooled.pooling(*_OWN).table(results, schema)
    families = table.partition_by("model", "finding")
    table = pl.concat(
        [family.with_columns(adjust(family["p"])) for family in families] or [table.with_columns(p_adjusted="p")]
    )
    return table.with_columns(supports=pl.when(pl.col("p_adjusted") < ALPHA).then(_SIGN * pl.col("side") > 0)).drop(
        "side"
    )


# The sign of a contrast, less its null value, that the paper found.
_SIGN = pl.col("finding").replace_strict({"distinct": -1, "direct_better": 1, "pairs_help": 1, "alignment_falls": -1})


def _contrasts(statistics: dict[tuple[str, str], dict[str, Jackknife]]) -> Iterator[tuple[str, str, Jackknife, float]]:
    """(Finding, experiments, contrast, its value if there is nothing to find)"""
    prompted = {
        key: average(prompts)
        for key, methods in statistics.items()
        if (prompts := [statistic for method, statistic in methods.items() if method != DIRECT])
    }
    alignments = {experiment: value for (kind, experiment), value in prompted.items() if kind == "alignment"}
    if alignments:
        yield "distinct", ", ".join(alignments), average(list(alignments.values())), CLOSE_ALIGNMENT
    for (kind, experiment), value in prompted.items():
        if kind == "performance" and DIRECT in statistics[kind, experiment]:
            yield "direct_better", experiment, difference(statistics[kind, experiment][DIRECT], value), 0
    if {("performance", "3a"), ("performance", "3b")} <= prompted.keys():
        yield "pairs_help", "3a, 3b", difference(prompted["performance", "3b"], prompted["performance", "3a"]), 0
    if len(set(distances := [_DISTANCES[experiment] for experiment in alignments])) > 1:
        yield "alignment_falls", ", ".join(alignments), weighted(slope_weights(distances), list(alignments.values())), 0


_RATES = ("accuracy", "accuracy_good_first", "accuracy_bad_first", "first_option_rate", "yes_rate")
ANALYSIS = Analysis(
    observe,
    metrics={
        "logprob": MEAN,
        **dict.fromkeys(_RATES, RATE),
        "pearson": replace(PEARSON, by_dataset=True),
        "spearman": replace(SPEARMAN, by_dataset=True),
    },
    headline=("logprob", "accuracy"),
    own_factors=_OWN,
    tables={"findings": findings, "alignment": alignment, "published": published},
    from_scores=from_scores,
)
