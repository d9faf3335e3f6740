"""Performance under each method, and each prompt's correlation with Direct."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from logitbook.analysis import frames
from logitbook.analysis.metrics import LOGPROB, PEARSON, RATE, SPEARMAN, TIE
from logitbook.analysis.observations import Observations
from logitbook.analysis.sample import TRIAL, Sample, observed
from logitbook.analysis.studies.prompting_findings import DIRECT, DISTANCES, OWN_FACTORS, alignment, findings
from logitbook.analysis.studies.prompting_published import METHODS, beside_published
from logitbook.analysis.study import Analysis
from logitbook.store.errors import InputError, require_known
from logitbook.store.quoting import literal
from logitbook.store.text.names import ITEM_COLUMNS

log = logging.getLogger(__name__)

_ORDERS = ("goodFirst", "badFirst")
_NO_ORDER = ["", "na", "n/a", "nan", "none", "null"]
_QUANTITIES = [
    *(f"{member}_continuation" for member in ("gold", "good", "bad")),
    *(f"{answer}{member}_sentence" for answer in ("", "yes_", "no_") for member in ("good", "bad")),
]


def observe(sample: Sample) -> pl.DataFrame:
    labels = ", ".join(f"factors['{name}'] AS {name}" for name in (*OWN_FACTORS, "option_order", "quantity"))
    scores = sample.select("scores", f"{labels}, logprob")
    trials = sample.per_trial(
        scores, *(pl.col(name).first() for name in (*OWN_FACTORS, "option_order")), *_by_quantity()
    )
    trials = trials.join(_source_rows(sample), TRIAL, how="left", maintain_order="left")
    of_order = [column for factor, column in sample.columns.items() if factor == "option_order"]
    as_published = pl.col("dataset").is_in(sample.run.notes.get("as_published", []))
    return _observe(trials, sample.keys, of_order).with_columns(as_published=as_published)


def _source_rows(sample: Sample) -> pl.DataFrame:
    """Rows of the data may share an item. Each one's trials begin with Direct's, whose number stands for the row."""
    return sample.run.connection.sql(f"""
        SELECT model, trial_id,
            max(if(is_direct, trial_id, NULL)) OVER (PARTITION BY model ORDER BY trial_id) AS source_row
        FROM (
            SELECT DISTINCT model, trial_id, factors['method'] = {literal(DIRECT)} AS is_direct
            FROM named_requests WHERE run = {literal(sample.run.name)}
        )
    """).pl()


def from_scores(table: pl.DataFrame) -> pl.DataFrame:
    """One score a row, with this study's factors as columns. Direct's sentence scores serve 3a and 3b alike."""
    names = ["model", "dataset", *OWN_FACTORS, "option_order", "quantity"]
    scores = pl.DataFrame({name: frames.column(table, name).cast(pl.String) for name in names}).with_columns(
        item=frames.column(table, *ITEM_COLUMNS).cast(pl.String),
        logprob=frames.numbers(frames.column(table, "logprob")),
    )
    scores = scores.with_columns(
        _spelled(scores["method"], METHODS, [""]), _spelled(scores["option_order"], _ORDERS, _NO_ORDER)
    )
    _check_labels(scores)
    keys = [name for name in scores.columns if name not in ("quantity", "logprob")]
    if (repeated := scores.drop("logprob").is_duplicated()).any():
        raise InputError(f"Row {repeated.arg_true()[0] + 1} of the scores has the same factors and item as another.")
    for name, known in {"quantity": _QUANTITIES, "experiment": list(DISTANCES)}.items():
        require_known(name, scores[name].unique(maintain_order=True), known)
    sentences = scores.filter(pl.col("experiment").str.starts_with("3"), method=DIRECT)
    copies = [sentences.with_columns(experiment=pl.lit(name)) for name in {"3a", "3b"} & set(scores["experiment"])]
    trials = pl.concat([scores, *copies]).group_by(keys).agg(_by_quantity()).sort(keys)
    trials = trials.with_columns(trial_id=pl.struct(keys[1:]).rank("dense"), dtype=pl.lit(None, pl.String))
    trials = trials.with_columns(source_row="item")
    return _observe(trials, ["model", "trial_id", "dataset", "item", "dtype"], [])


def _spelled(values: pl.Series, known: Sequence[str], absent: Sequence[str]) -> pl.Series:
    """`good_first` is goodFirst. Other names stay as they are."""
    gists = values.str.to_lowercase().str.replace_all(r"[\s_-]", "")
    spellings = {name.lower(): name for name in known} | dict.fromkeys(absent)
    return gists.replace_strict(spellings, default=values, return_dtype=pl.String)


def _check_labels(scores: pl.DataFrame) -> None:
    if (unnamed := scores["method"].is_null()).any():
        raise InputError(f"Row {unnamed.arg_true()[0] + 1} of the scores has no method.")
    if (unknown := ~scores["option_order"].is_in(_ORDERS)).any():
        row = unknown.arg_true()[0]
        raise InputError(
            f"Row {row + 1} of the scores has the option_order {scores['option_order'][row]!r}. "
            f"It should be {' or '.join(_ORDERS)}, or empty."
        )
    if DIRECT not in scores["method"]:
        log.warning("No method is called %s, so there are no correlations with it.", DIRECT)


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
    order, keys = pl.col("option_order"), [*keys, *OWN_FACTORS]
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
    """Each row's value under a prompt, as the mean of both orders, and its value under Direct."""
    cell = [*(key for key in keys if key != "trial_id"), "source_row"]
    complete = pl.col("option_order").n_unique() == 2 - len(of_order)
    values = trials.group_by(cell).agg(
        pl.col("trial_id").min(),
        value=pl.when(complete | pl.col("option_order").is_null().all()).then(pl.col("value").mean()),
    )
    item = [key for key in cell if key not in ("method", *of_order)]
    direct = values.filter(pl.col("method") == DIRECT).select(*item, direct="value")
    return values.filter(pl.col("method") != DIRECT).join(direct, item, nulls_equal=True)


def published(observations: Observations) -> pl.DataFrame:
    """Of the data sets that ran whole and under the paper's protocol."""
    rows = observations.rows.filter(observations.rows.get_column("as_published", default=False))
    by = {name: name for name in ("model", "dataset", *OWN_FACTORS)}
    return beside_published(
        replace(observations, rows=rows, by=by).only(["logprob", "accuracy", "pearson"]).estimates()
    )


_RATES = ("accuracy", "accuracy_good_first", "accuracy_bad_first", "first_option_rate", "yes_rate")
ANALYSIS = Analysis(
    observe,
    metrics={
        "logprob": LOGPROB,
        **dict.fromkeys(_RATES, RATE),
        "pearson": replace(PEARSON, by_dataset=True),
        "spearman": replace(SPEARMAN, by_dataset=True),
    },
    headline=("logprob", "accuracy"),
    own_factors=OWN_FACTORS,
    tables={"findings": findings, "alignment": alignment, "published": published},
    from_scores=from_scores,
)
