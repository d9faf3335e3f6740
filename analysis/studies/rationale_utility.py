"""A reader's accuracy with and without each rationale, overall and in the subsets that could flatter it."""

import re

import polars as pl

from logitbook.analysis.metrics import MEAN, RATE, RATE_DIFFERENCE, TIE
from logitbook.analysis.runs import Analysis, Sample
from logitbook.analysis.served import SCORE
from logitbook.analysis.text.outputs import COUNTED, Outputs, read_outputs
from logitbook.store.text.units import one_line

SUBSETS = {
    "all": pl.lit(True),
    "states the answer": pl.col("leaks"),
    "does not state it": ~pl.col("leaks"),
    "seen": pl.col("asked_seen") == "true",
    "unseen": pl.col("asked_seen") == "false",
}
_TRIAL = ["model", "trial_id"]


def states(rationale: str, answer: str) -> bool:
    """As whole words, whatever their case: "no" is not in "know"."""
    return bool(re.search(rf"(?<!\w){re.escape(answer.lower())}(?!\w)", one_line(rationale.lower())))


def observe(sample: Sample) -> pl.DataFrame:
    return pl.concat(map(_observe, read_outputs(sample, ["leakage", "decoder"])), how="diagonal_relaxed")


def _observe(outputs: Outputs) -> pl.DataFrame:
    columns = f"factors['given'] AS given, factors['option'] AS option, {SCORE} AS score"
    rows, scores = outputs.step("reader", columns)
    score, is_right = pl.col("score"), pl.col("option") == pl.col("asked_answer")
    verdicts = (
        scores.join(rows.select(*_TRIAL, "asked_answer"), _TRIAL)
        .group_by(_TRIAL)
        .agg(
            (score.filter(is_right, given=given).max() - score.filter(~is_right, given=given).max() > TIE).alias(name)
            for given, name in {"rationale": "helped", "question": "alone"}.items()
        )
    )
    leaks = pl.Series(list(map(states, rows["text"], rows["asked_answer"])), dtype=pl.Boolean)
    rows = rows.with_columns(leaks=leaks).join(verdicts, _TRIAL)
    helped, alone, tables = pl.col("helped").cast(pl.Float64), pl.col("alone").cast(pl.Float64), []
    for subset, holds in SUBSETS.items():
        own = rows.filter(holds)
        found = [
            outputs.observed(own, "accuracy", helped),
            outputs.observed(own, "accuracy_without", alone),
            outputs.observed(own, "gain", helped - alone).with_columns(
                terms=own.select(pl.concat_list(helped, alone)).to_series()
            ),
        ]
        if subset == "all":
            words = pl.col("text").str.count_matches(r"\S+")
            found += [outputs.observed(own, "leak_rate", pl.col("leaks")), outputs.observed(own, "words", words)]
        tables.append(pl.concat(found, how="diagonal").with_columns(subset=pl.lit(subset, pl.Enum(list(SUBSETS)))))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    {"accuracy": RATE, "accuracy_without": RATE, "gain": RATE_DIFFERENCE, "leak_rate": RATE, "words": MEAN},
    headline=("accuracy",),
    own_factors=("leakage", "decoder", "subset"),
    partial_factors=("leakage", "decoder"),
    counted=COUNTED,
)
