"""A run's outputs, with what their metrics need of the trials and the steps."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from logitbook.analysis.sample import TRIAL, Sample, observed
from logitbook.analysis.text.imported import of_the_same_items
from logitbook.analysis.text.overlap import treebank_words
from logitbook.analysis.text.patterns import answers
from logitbook.analysis.text.repeats import STANDS_FOR, one_for_each_output
from logitbook.store.errors import InputError
from logitbook.store.quoting import identifier, literal
from logitbook.store.records import GIVEN, PATTERNS, PROMPT
from logitbook.store.text.units import without_echo

log = logging.getLogger(__name__)

COUNTED = ("truncated", "empty")
_ASKED = (
    *("reference", "references", "source", "keywords", "label", "count", "units", "prefix", "last_word"),
    *("output_parse", "reference_parse", "exemplar_parse", "answer", "seen"),
)


def read_outputs(sample: Sample, conditions: Sequence[str]) -> list[Outputs]:
    """One for each set of writers that are measured alike. There is always at least one."""
    columns = [
        *(f"factors[{literal(name)}] AS asked_{name}" for name in _ASKED),
        *(f"factors[{literal(name)}] AS {identifier(name)}" for name in conditions),
        f"finish_reason = '{GIVEN}' AS is_given, finish_reason = 'length' AS truncated, text, input",
        f"{PROMPT} AS prompt",
    ]
    rows = of_the_same_items(sample.select("named_requests", ", ".join(columns)).sort("model", "trial_id"), sample.run)
    keys = [*sample.keys, *conditions, "is_given", *COUNTED]
    if sample.run.notes.get("are_repeats"):
        rows, keys = one_for_each_output(rows, conditions), [*keys, STANDS_FOR]
    if sample.run.notes.get("drops_echo"):
        rows = rows.with_columns(
            text=pl.Series(list(map(without_echo, rows["text"], rows["asked_prefix"])), dtype=pl.String)
        )
    rows = rows.with_columns(pl.col("text").str.strip_chars()).with_columns(empty=pl.col("text") == "")
    rows = rows.with_columns(pl.col("shots").cast(pl.Int64, strict=False)) if "shots" in conditions else rows
    alike = defaultdict(list)
    # Beside models, an import is read with their patterns as they are now.
    current = {} if rows["is_given"].all() else {name: sample.run.notes.get(name) for name in PATTERNS}
    for model, notes in sample.run.notes_by_model.items():
        alike[json.dumps(notes | current, sort_keys=True)].append(model)
    return [
        Outputs(sample, json.loads(notes), keys, rows.filter(pl.col("model").is_in(own)))
        for notes, own in alike.items()
    ]


class Outputs:
    """`rows` has the keys, `text`, `answer`, and `asked_NAME` for each factor that some metric reads."""

    def __init__(self, sample: Sample, notes: dict[str, Any], keys: list[str], rows: pl.DataFrame) -> None:
        self.sample = sample
        self.notes = notes
        self.keys = keys
        # An accent may be stored with its letter or after it, and no metric should tell the two apart.
        measured = rows["text"], answers(notes.get("pattern"), rows["text"])
        self.rows = rows.with_columns(texts.str.normalize("NFC") for texts in measured)

    def having(self, *factors: str) -> pl.DataFrame:
        return self.rows.drop_nulls([f"asked_{name}" for name in factors])

    def observed(self, rows: pl.DataFrame, metric: str, x: object, y: object = 1) -> pl.DataFrame:
        """`x` and `y` are expressions, arrays or numbers."""
        x, y = (value if isinstance(value, pl.Expr) else pl.lit(value) for value in (x, y))
        return observed(rows, self.keys, metric, x, y)

    def with_terms(self, rows: pl.DataFrame, metric: str, own: np.ndarray, terms: np.ndarray) -> pl.DataFrame:
        return self.observed(rows, metric, own).with_columns(terms=pl.Series(terms.T).arr.to_list())

    @cached_property
    def referenced(self) -> tuple[pl.DataFrame, pl.Series, np.ndarray]:
        """The rows with a reference, all their references, and the row that each of those belongs to."""
        several = pl.col("asked_references").str.json_decode(pl.List(pl.String))
        rows = self.rows.with_columns(all=pl.coalesce(several, pl.concat_list("asked_reference")).list.drop_nulls())
        rows = rows.filter(pl.col("all").list.len() > 0)
        whole = rows["all"].explode()
        references = answers(self.notes.get("reference_pattern"), whole).fill_null(whole).str.normalize("NFC")
        return rows, references, np.repeat(np.arange(len(rows)), rows["all"].list.len())

    @cached_property
    def tokenised(self) -> tuple[pl.Series, pl.Series]:
        rows, references, _ = self.referenced
        return treebank_words(rows["answer"].fill_null("")), treebank_words(references)

    def step(
        self, ending: str, columns: str, *, having: Sequence[str] = (), takes_empty: bool = False
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The outputs of the models whose steps with this ending are finished, and those steps' results.

        The steps are for the outputs `having` these factors.
        """
        run, rows = self.sample.run, self.having(*having) if having else self.rows
        chosen = f"run = {literal(run.name)} AND ends_with(step, {literal(ending)})"
        mixed = f"SELECT step FROM named_steps WHERE {chosen} GROUP BY step HAVING count(DISTINCT scorer) > 1"
        if run.connection.sql(mixed).fetchall():
            raise InputError(f"Run {run.name}: its outputs' {ending} comes from different models. Repeat its commands.")
        results = run.connection.sql(f"SELECT model, trial_id, {columns} FROM steps WHERE {chosen}").pl()
        expected = run.connection.sql(
            f"SELECT model, sum(n_requests) AS n FROM named_steps WHERE {chosen} GROUP BY ALL"
        )
        counts = results.group_by("model").len().join(expected.pl(), "model", how="right").fill_null(0)
        unmeasured = rows.filter(~pl.col("empty") | takes_empty).join(results, TRIAL, how="anti")
        if unfinished := sorted({*counts.filter(pl.col("len") < pl.col("n"))["model"], *unmeasured["model"]}):
            log.warning(
                "%s: the step %s is unfinished for %s. Repeat the command.", run.name, ending, ", ".join(unfinished)
            )
        return rows.filter(~pl.col("model").is_in(unfinished)), results
