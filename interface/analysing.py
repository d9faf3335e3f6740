"""The verbs that turn a store, or a table from elsewhere, into estimates."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any

import polars as pl

from logitbook.analysis import comparison
from logitbook.analysis.estimates import Question, analysis_of, observe, observe_scores, results
from logitbook.analysis.frames import as_frame, find, with_gaps
from logitbook.analysis.observations import Observations, stack_tables
from logitbook.analysis.pairing import Comparison
from logitbook.analysis.plain_tables import count_sideless, observe_table, require_rows_alike
from logitbook.analysis.runs import run_of_models, runs_named
from logitbook.analysis.stacking import stack
from logitbook.analysis.study import Analysis
from logitbook.analysis.variance import variance_components
from logitbook.extract.data.text_file import AUTO
from logitbook.extract.keywords import checked, understood
from logitbook.own_tables import is_file_name, names_in, own_table
from logitbook.querying import sql
from logitbook.store import DEFAULT_STORE, InputError, Store
from logitbook.store.errors import require_known

Names = str | Sequence[str] | None  # a list, or one text with commas

_USUAL_SOURCES = ("template", "seed")


@checked
def analyze(source: Any, *, table: str = "estimates", **options: Any) -> pl.DataFrame:
    """The estimates of a run, or of all runs of a study, one a row. `table` names another of the study's tables.

    `by` names the factors to split by, and `cluster` the independent units (default: items, seeds, and a
    plain table's participants).
    `where={factor: level}` and `metric` narrow the result. `items="own"` judges each model on all its items instead of
    the shared ones. With `value`, the source is a plain table (a frame, file, view or query) and `value` its column,
    or the two that the metric takes. With `data`, the source is a study and `data` its scores from elsewhere.
    `encoding` and `sheet` say how to read a file.
    """
    asked = _Options.of(options)
    found = asked.observe([source], asked.question())
    return stack_tables([results(observations, analysis, table) for observations, analysis in found])


@checked
def compare(
    *sources: Any,
    between: str | None = None,
    levels: Any = None,
    baseline: Any = None,
    adjust: str = "holm",
    margin: float | None = None,
    detect: float | None = None,
    same_ids: bool = False,
    disagreements: bool = False,
    **options: Any,
) -> pl.DataFrame:
    """Paired differences between a run's models, between several runs, or `between` the levels of any factor.

    Conditions that have no item in common are compared unpaired, and `ci_method` says so.
    Each pair of `levels` is compared, or each against a `baseline`. `margin` adds an equivalence test, and `detect` the
    number of items that would detect such a difference. `disagreements` lists the items on which the sides differ.
    `same_ids` pairs the items of different data sets by their ids. The other keywords are those of `analyze`.
    """
    asked = _Options.of(options)
    if len(sources) > 1 and between is None and asked.reads_runs:
        with Store(asked.store).read() as connection:
            if run := run_of_models(connection, sources):
                sources, levels = (run,), sources
    between = between or ("run" if len(sources) > 1 else "model")
    sides = Comparison(between, _names(levels), baseline, adjust, margin, detect, same_ids)
    observations = _headlines(asked.observe(sources, sides.question(asked.question()), sides), asked)
    if asked.value:
        count_sideless(observations, between)
    return (comparison.disagreements if disagreements else comparison.compare)(observations, sides)


@checked
def variance(source: Any, *, of: Names = None, seed: int = 0, **options: Any) -> pl.DataFrame:
    """How much of a score's variance is due to each factor in `of` (default: item, template, seed) and their pairs.

    The other keywords are those of `analyze`.
    """
    asked, factors = _Options.of(options), _names(of)
    question = asked.question()
    question = replace(question, by=question.by or [], also=factors or (), if_present=() if factors else _USUAL_SOURCES)
    if asked.value and not question.cluster:  # Clusters play no part here, so participants must not stand in for items.
        question = replace(question, cluster=["item"])
    observations = _headlines(asked.observe([source], question), asked)
    present = [name for name in observations.others if name.lower() in _USUAL_SOURCES]
    return variance_components(observations, factors or ["item", *present], _not_negative(seed))


@checked
def regress(
    formula: str,
    source: Any = None,
    *,
    family: str = "linear",
    cluster: Names = None,
    by: Names = None,
    baseline: str | None = None,
    seed: int = 0,
    store: str | PathLike[str] = DEFAULT_STORE,
    tables: Mapping[str, Any] | None = None,
    encoding: str = AUTO,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Fit a formula to a frame, file, view or query, and give one row for each term.

    The default source is the view `scores`, or `words` if the formula names a surprisal. `family` is linear or
    logistic. `cluster` names the independent units. With a `baseline` formula, the held-out gain over it is added.
    """
    from logitbook.analysis.regression.regress import regress as fit

    baseline = understood("formula", baseline)
    if source is None:
        source = "words" if re.search(r"surprisal(_corrected)?_bits", formula) else "scores"
    table = _Options(store=store, tables=tables, encoding=encoding, sheet=sheet).table(source, names_in(formula))
    return fit(formula, table, family, _names(cluster), _names(by) or (), baseline, _not_negative(seed))


@dataclass(frozen=True)
class _Options:
    """The keywords that `analyze`, `compare` and `variance` share."""

    by: Names = None
    cluster: Names = None
    where: Mapping[str, Any] | None = None
    metric: Names = None
    items: str = "shared"
    value: Names = None
    item: str | None = None
    data: Any = None
    store: str | PathLike[str] = DEFAULT_STORE
    tables: Mapping[str, Any] | None = None
    encoding: str = AUTO
    sheet: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> _Options:
        known = [option.name for option in fields(cls)]
        require_known("option", options, known)
        return cls(**options)

    @property
    def reads_runs(self) -> bool:
        return self.value is None and self.data is None

    def question(self) -> Question:
        return Question(_names(self.by), _names(self.cluster), self.where or {}, _names(self.metric), self.items)

    def table(self, source: Any, expected: Collection[str]) -> pl.DataFrame:
        """A text file has only NA for a missing value, and a query may have joined such a file."""
        if isinstance(source, str) and not is_file_name(source):
            query = f"FROM {source}" if source.strip().isidentifier() else source
            rows = sql(query, store=self.store, tables=self.tables, encoding=self.encoding, sheet=self.sheet)
            return with_gaps(rows) if any(map(_lacks_nulls, (self.tables or {}).values())) else rows
        if not is_file_name(source):
            return as_frame(source)
        table = as_frame(own_table(source, expected, encoding=self.encoding, sheet=self.sheet))
        return with_gaps(table) if _lacks_nulls(source) else table

    def observe(
        self, sources: Sequence[Any], question: Question, sides: Comparison | None = None
    ) -> list[tuple[Observations, Analysis | None]]:
        if not sources or (self.data is not None and len(sources) > 1):
            raise InputError("Name a run, a study or a table.")
        if self.data is not None:
            scores = self.table(self.data, ["logprob"])
            return [(observe_scores(sources[0], scores, question), analysis_of(sources[0]))]
        if value := _names(self.value):
            tables = [self.table(source, value) for source in sources]
            if len(tables) > 1:
                if sides and sides.is_of_models and not self.item:
                    require_rows_alike(tables, question)
                labels = [str(s) if isinstance(s, str | PathLike) else str(n) for n, s in enumerate(sources, 1)]
                tables = [_labelled(table, label) for table, label in zip(tables, labels, strict=True)]
            return [(observe_table(table, value, self.item, question), None) for table in tables]
        if self.tables or any(not isinstance(source, str) or is_file_name(source) for source in sources):
            raise InputError("For a plain table or a query, name the column to analyse with --value.")
        with Store(self.store).read() as connection:
            runs = {run.name: run for source in sources for run in runs_named(connection, source)}
            if sides and sides.trusts_ids:  # One run's models have the same items, and reading texts takes time.
                question = replace(question, with_texts=len(runs) > 1 or sides.same_ids)
            return [(observe(run, question), analysis_of(run.study)) for run in runs.values()]


def _labelled(table: pl.DataFrame, label: str) -> pl.DataFrame:
    return table if find(table, "run") else table.with_columns(run=pl.lit(label))


def _headlines(found: list[tuple[Observations, Analysis | None]], asked: _Options) -> Observations:
    """As one set of observations, of the studies' main metrics unless others were asked for."""
    return stack([one.only(analysis.headline) if analysis and not asked.metric else one for one, analysis in found])


def _not_negative(seed: int) -> int:
    if seed and seed < 0:
        raise InputError(f"seed should be 0 or more, not {seed}.")
    return seed


def _lacks_nulls(source: Any) -> bool:
    return is_file_name(source) and not str(source).lower().endswith(".parquet")


def _names(given: Any) -> list[Any] | None:
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return None if given is None else list(given)
