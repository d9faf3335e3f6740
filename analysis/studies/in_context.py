"""What the in-context learning studies share: from each label's score to a prediction."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from logitbook.analysis.metrics import MACRO_F1, RATE, TIE
from logitbook.analysis.sample import Sample, observed

METRICS = {
    "accuracy": replace(RATE, by_dataset=True),
    "macro_f1": replace(MACRO_F1, mean_over=("replicate", "k", "share", "alphabet")),
}
NOTED = ("real_k", "chance")
SCORINGS = {
    "sum": pl.col("logprob"),
    "per-token": pl.col("logprob") / pl.when("in_text").then(1).otherwise("n_tokens"),
}


def candidates(sample: Sample, **factors: str) -> pl.DataFrame:
    """A row for each label of each trial, with these factors as these SQL types."""
    wanted = {"label": "VARCHAR", "candidate": "VARCHAR", "real_k": "BIGINT", "k": "BIGINT", **factors}
    columns = ", ".join(f"factors['{name}']::{kind} AS {name}" for name, kind in wanted.items())
    replicate = "if(factors['seed'] IS NULL, NULL, hash(factors['template'], factors['seed']))"
    return sample.options(f"{columns}, {replicate} AS replicate")


def judged(sample: Sample, rows: pl.DataFrame, kept: list[str], labels: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """The label with the highest `score` is the prediction. A tie predicts nothing."""
    classes = pl.Enum(sorted({name for names in sample.run.notes["classes"].values() for name in names}))
    score, label, candidate = (
        pl.col("score"),
        *(pl.col(name).cast(classes).to_physical() + 1 for name in ("label", "candidate")),
    )
    trials = sample.per_trial(
        rows.with_columns(truth=label, called=candidate),
        pl.col(*kept, "k", "real_k", "replicate", "truth").first(),
        predicted=pl.col("called").get(score.arg_max()),
        margin=score.max() - score.top_k(2).min(),
        chance=1 / pl.len(),
    ).with_columns(**labels)
    predicted = pl.when(pl.col("margin") > TIE).then("predicted").otherwise(0)
    keys = list(dict.fromkeys([*sample.keys, *kept, "k", "replicate", *labels, *NOTED]))
    outcomes = {"accuracy": (predicted == pl.col("truth"),), "macro_f1": (pl.col("truth"), predicted)}
    return pl.concat(observed(trials, keys, metric, *columns) for metric, columns in outcomes.items())
