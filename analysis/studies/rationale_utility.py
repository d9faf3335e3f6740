"""A reader's accuracy with and without each rationale, overall and in the subsets that could flatter it."""

import re
import unicodedata

import polars as pl

from logitbook.analysis.metrics import NOT_NEGATIVE, RATE, RATE_DIFFERENCE, TIE
from logitbook.analysis.sample import TRIAL, Sample, lead, observed_difference
from logitbook.analysis.served import SCORE
from logitbook.analysis.study import Analysis
from logitbook.analysis.text.outputs import COUNTED, Outputs, read_outputs
from logitbook.store.text.units import is_mark, one_line

SUBSETS = {
    "all": pl.lit(True),
    "states the answer": pl.col("leaks"),
    "does not state it": ~pl.col("leaks"),
    "seen": pl.col("asked_seen") == "true",
    "unseen": pl.col("asked_seen") == "false",
}


def states(rationale: str, answer: str) -> bool:
    """As whole words, whatever their case: "no" is not in "know"."""
    text, wanted = (unicodedata.normalize("NFC", one_line(part.lower())) for part in (rationale, answer))
    found = re.finditer(rf"(?<!\w)(?=({re.escape(wanted)})(?!\w))", text)
    beside = (text[: match.start()][-1:] + text[match.end(1) :][:1] for match in found)
    return any(not any(map(is_mark, neighbours)) for neighbours in beside)


def observe(sample: Sample) -> pl.DataFrame:
    return pl.concat(map(_observe, read_outputs(sample, ["leakage", "decoder"])), how="diagonal_relaxed")


def _observe(outputs: Outputs) -> pl.DataFrame:
    columns = f"factors['given'] AS given, factors['option'] AS option, {SCORE} AS score"
    rows, scores = outputs.step("reader", columns, takes_empty=True)
    is_right = lead(pl.col("score"), pl.col("option") == pl.col("asked_answer")) > TIE
    verdicts = scores.join(rows.select(*TRIAL, "asked_answer"), TRIAL).group_by(*TRIAL, "given").agg(right=is_right)
    for given, name in {"rationale": "helped", "question": "alone"}.items():
        rows = rows.join(verdicts.filter(given=given).select(*TRIAL, pl.col("right").alias(name)), TRIAL)
    leaks = pl.Series(list(map(states, rows["text"], rows["asked_answer"])), dtype=pl.Boolean)
    rows, tables = rows.with_columns(leaks=leaks), []
    for subset, holds in SUBSETS.items():
        own = rows.filter(holds)
        found = [
            outputs.observed(own, "accuracy", pl.col("helped")),
            outputs.observed(own, "accuracy_without", pl.col("alone")),
            observed_difference(own, outputs.keys, "gain", "helped", "alone"),
        ]
        if subset == "all":
            words = pl.col("text").str.count_matches(r"\S+")
            found += [outputs.observed(own, "leak_rate", pl.col("leaks")), outputs.observed(own, "words", words)]
        tables.append(pl.concat(found, how="diagonal").with_columns(subset=pl.lit(subset, pl.Enum(list(SUBSETS)))))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    {"accuracy": RATE, "accuracy_without": RATE, "gain": RATE_DIFFERENCE, "leak_rate": RATE, "words": NOT_NEGATIVE},
    headline=("accuracy",),
    own_factors=("leakage", "decoder", "subset"),
    partial_factors=("leakage", "decoder"),
    counted=COUNTED,
)
