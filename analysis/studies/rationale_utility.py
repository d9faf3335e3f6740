"""A reader's accuracy with and without each rationale, overall and in the subsets that could flatter it."""

import re
import unicodedata
from functools import cache

import polars as pl

from logitbook.analysis.metrics import NOT_NEGATIVE, RATE, RATE_DIFFERENCE, TIE
from logitbook.analysis.sample import TRIAL, Sample, lead, observed_difference
from logitbook.analysis.served import SCORE
from logitbook.analysis.study import Analysis
from logitbook.analysis.text.constraints import UNSPACED
from logitbook.analysis.text.outputs import COUNTED, Outputs, read_outputs
from logitbook.store.text.units import is_mark, one_line

SUBSETS = {
    "all": pl.lit(True),
    "states the answer": pl.col("leaks"),
    "does not state it": ~pl.col("leaks"),
    "seen": pl.col("asked_seen") == "true",
    "unseen": pl.col("asked_seen") == "false",
}
_PLAIN_SIGNS = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2011\u2013", "'''\"\"---")
_QUOTES = "\"' "
_STOPS = ".,;:!?\u2026\u3002\uff01\uff1f\u0964\u061f"  # also in Chinese, Hindi and Arabic


def states(rationale: str, answer: str) -> bool:
    """As whole words, whatever their case and the answer's last stop: "no" is not in "know"."""
    text, whole = (
        unicodedata.normalize("NFC", one_line(part.lower())).translate(_PLAIN_SIGNS) for part in (rationale, answer)
    )
    text, wanted = f" {text} ", whole.lstrip(_QUOTES).rstrip(_QUOTES + _STOPS) or whole
    beside = (match.groups() for match in re.finditer(rf"(?=(.){re.escape(wanted)}(.))", text))
    return any(
        not (_are_one_word(before, wanted[0]) or _are_one_word(after, wanted[-1]) or is_mark(after))
        for before, after in beside
    )


def _are_one_word(neighbour: str, edge: str) -> bool:
    """In a script with no spaces, a word may end at any letter."""
    return (neighbour.isalnum() or is_mark(neighbour)) and not (_is_unspaced(neighbour) or _is_unspaced(edge))


@cache
def _is_unspaced(character: str) -> bool:
    return pl.Series([character]).str.contains(f"[{UNSPACED}]").item()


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
