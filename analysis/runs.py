"""A stored run, and the trials of it that an analysis may use."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import duckdb
import polars as pl

from logitbook.analysis.metrics import Metric
from logitbook.analysis.observations import Observations, Summary
from logitbook.analysis.served import SCORE, Serving
from logitbook.store.errors import InputError, require_known, unknown
from logitbook.store.factors import typed_factor
from logitbook.store.keys import KEY_BYTES, digest
from logitbook.store.quoting import literal
from logitbook.store.records import GIVEN


@dataclass(frozen=True)
class Run:
    connection: duckdb.DuckDBPyConnection
    name: str
    study: str
    superseded: bool
    notes: dict[str, Any]
    factor_types: dict[str, str]
    word_factor_types: dict[str, str]
    notes_by_model: dict[str, dict[str, Any]]  # Imported texts have their own.

    @property
    def factors(self) -> dict[str, str]:
        return self.factor_types | self.word_factor_types | self.notes.get("step_factor_types", {})

    @cached_property
    def serving(self) -> Serving:
        return Serving(self.connection, self.name)

    def factor(self, name: str, *also: str) -> str:
        """The run's own spelling of a factor."""
        known = {factor.lower(): factor for factor in (*self.factors, *also)}
        if name.strip().lower() not in known:
            raise InputError(f"Run {self.name}: {unknown('factor', name, known.values())}")
        return known[name.strip().lower()]


def stored_runs(connection: duckdb.DuckDBPyConnection) -> list[Run]:
    rows = connection.execute("""
        SELECT run, model, study, superseded, notes, factor_types, word_factor_types
        FROM named_runs ORDER BY run, family != 'imported', n_requests, model DESC
    """).fetchall()
    runs: dict[str, Run] = {}
    for name, model, study, old, stored, types, word_types in rows:  # Given texts have fewer factors than a model's.
        before, notes = runs.get(name, Run(connection, name, study, old, {}, {}, {}, {})), json.loads(stored)
        merged = {"notes": before.notes | notes, "factor_types": before.factor_types | types}
        by_model = before.notes_by_model | {model: notes}
        runs[name] = replace(before, **merged, word_factor_types=word_types, notes_by_model=by_model)
    return list(runs.values())


def runs_named(connection: duckdb.DuckDBPyConnection, name: str) -> list[Run]:
    """`name` is a run, or a study for all of its current runs."""
    runs = stored_runs(connection)
    chosen = [run for run in runs if run.name == name or (run.study == name and not run.superseded)]
    if not chosen:
        known = dict.fromkeys([*(run.name for run in runs), *(run.study for run in runs)])
        raise InputError(unknown("stored run or study", name, known))
    return chosen


def run_of_models(connection: duckdb.DuckDBPyConnection, names: Sequence[Any]) -> str | None:
    """If these are models and no runs, the one run that has them all."""
    rows = connection.execute("SELECT run, list(model) FROM named_runs WHERE NOT superseded GROUP BY run ORDER BY run")
    models = dict(rows.fetchall())
    if any(name in models for name in names) or not (runs := [run for run in models if set(names) <= set(models[run])]):
        return None
    if len(runs) > 1:
        raise InputError(f"These models share the runs {', '.join(runs)}. Name one, and the models with --levels.")
    return str(runs[0])


class Sample:
    """A run's complete trials, by default only those that all its models share, with some of their factors."""

    def __init__(
        self, run: Run, factors: Sequence[str], shared: bool, levels: Mapping[str, Any], metrics: Sequence[str] | None
    ) -> None:
        """`levels` has the factors that the question names, with the levels that it keeps or None for all."""
        self.run = run
        self.columns = {factor: f"by{index}" for index, factor in enumerate(factors)}
        self.keys = ["model", "trial_id", "dataset", "item", *self.columns.values()]
        self._levels = levels
        self._metrics = metrics
        trials = _trials(run)
        # A sweep may shorten a trial for one model and not for another. Then they do not share it. A generation's
        # prompt is worded for each model, and is the same trial. Given texts follow the models' items, where a
        # model has their data set. A choice that is put in words is the same trial too, by its key's first part.
        run.connection.execute(f"""
            CREATE OR REPLACE TEMPORARY TABLE sampled AS
            WITH complete AS NOT MATERIALIZED (FROM {trials} WHERE is_complete AND NOT is_given),
            of_all AS (
                SELECT trial_id, version FROM complete GROUP BY ALL
                HAVING count(*) = (SELECT count(DISTINCT model) FROM complete)
            ), computed AS NOT MATERIALIZED (FROM complete {"SEMI JOIN of_all USING (trial_id, version)" * shared})
            FROM computed UNION ALL FROM {trials} WHERE is_complete AND is_given AND (
                NOT {shared} OR dataset NOT IN (SELECT dataset FROM computed)
                OR (dataset, item) IN (SELECT (dataset, item) FROM computed)
            )
        """)
        counts = f"SELECT count(*) = (SELECT count(*) FROM {trials}) FROM sampled"
        [(self._is_whole,)] = run.connection.execute(counts).fetchall()

    def wanted(self, factor: str, levels: Sequence[str], default: Sequence[str] = ()) -> list[str]:
        """Which levels of a choice in the analysis to compute. Unless the question names it, only the first."""
        if factor not in self._levels:
            return list(default or levels[:1])
        named: Any = self._levels[factor] or levels
        asked = list(map(str, named if isinstance(named, list | tuple) else [named]))
        require_known(factor, asked, levels)
        return asked

    def wants(self, metrics: Iterable[str]) -> bool:
        """Whether the question asks for any of these. Some take long to compute."""
        return self._metrics is None or not set(metrics).isdisjoint(self._metrics)

    def versions(self) -> pl.DataFrame:
        """A hash of each trial's texts."""
        return self.run.connection.sql("SELECT model, trial_id, version FROM sampled").pl()

    @property
    def splits_texts(self) -> bool:
        """Whether a factor differs between the words of one text."""
        return any(factor not in self.run.factor_types for factor in self.columns)

    def models(self) -> pl.DataFrame:
        """Each model's dtype and size, and the share of its requests that is used."""
        return self.run.connection.sql(f"""
            SELECT model, dtype, parameters, coalesce(used / n_requests, 0) AS coverage
            FROM named_runs LEFT JOIN raw_scorers USING (scorer)
            LEFT JOIN (SELECT model, sum(n_requests) AS used FROM sampled GROUP BY model) USING (model)
            WHERE run = {literal(self.run.name)} ORDER BY model
        """).pl()

    def select(self, view: str, columns: str) -> pl.DataFrame:
        """The keys and these SQL columns, from a view's rows in the sample."""
        factors = "".join(
            f"{typed_factor('factors', [name], self.run.factors[name])} AS {key}, "
            for name, key in self.columns.items()
        )
        return self.run.connection.sql(f"""
            SELECT model, trial_id, factors['dataset'] AS dataset, item, {factors} {columns}
            FROM {view} {"" if self._is_whole else "SEMI JOIN sampled USING (model, trial_id)"}
            WHERE run = {literal(self.run.name)}
        """).pl()

    def options(self, columns: str) -> pl.DataFrame:
        """Scored options, with `logprob`, `n_tokens` and `in_text`. A reply in text stands in for their scores."""
        return self.select("named_requests", f"{columns}, {SCORE} AS logprob, n_tokens, text IS NOT NULL AS in_text")

    def per_trial(self, rows: pl.DataFrame, *columns: pl.Expr, **named: pl.Expr) -> pl.DataFrame:
        trials = rows.lazy().group_by(self.keys).agg(*columns, **named).collect(engine="streaming")
        trials = trials.sort("model", "trial_id")  # A group of a large run is then copied from one place.
        if trials.select(pl.col("trial_id").n_unique().over("model") < pl.len().over("model")).to_series().any():
            raise InputError(f"Run {self.run.name}: an analysis needs factors that are constant within a trial.")
        return trials


def _trials(run: Run) -> str:
    """The name of a table of the run's trials. A connection sees one state of the store, so it is made once."""
    table, name = f"trials_{digest(run.name)}", literal(run.name)
    results = f"FROM raw_results SEMI JOIN (FROM named_runs WHERE run = {name}) USING (scorer)"
    has_given = run.connection.execute(f"{results} WHERE finish_reason = '{GIVEN}' LIMIT 1").fetchall()
    given = (
        f"min(finish_reason) IS NOT DISTINCT FROM '{GIVEN}', min(factors['dataset']), min(item)"
        if has_given
        else "false, '', ''"
    )
    run.connection.execute(f"""
        CREATE TEMPORARY TABLE IF NOT EXISTS {table}
            (model, trial_id, version, n_requests, is_complete, is_given, dataset, item) AS
        SELECT model, trial_id, bit_xor(hash(request_id, if(decoding IS NULL, input[:{KEY_BYTES}], NULL))), count(*),
            count(result_id) = count(*) AND (model, trial_id) NOT IN (
                SELECT (model, trial_id) FROM ({run.serving.unscored_trials})
            ), {given}
        FROM named_requests WHERE run = {name} GROUP BY model, trial_id
    """)
    return table


def observed(
    rows: pl.DataFrame, keys: Sequence[str], metric: str, x: pl.Expr, y: pl.Expr | None = None
) -> pl.DataFrame:
    """One metric's observations. Undefined ones are left out."""
    y = pl.lit(1) if y is None else y
    return rows.select(*keys, metric=pl.lit(metric), x=x.cast(pl.Float64), y=y.cast(pl.Float64)).drop_nulls(["x", "y"])


@dataclass(frozen=True)
class Analysis:
    """What a study's analysis consists of."""

    observe: Callable[[Sample], pl.DataFrame]  # gives the sample's keys, the own factors, `metric`, `x` and `y`
    metrics: dict[str, Metric]
    headline: tuple[str, ...]  # the metrics that a comparison takes by default, as far as a run has them
    own_factors: tuple[str, ...] = ()  # estimates are always split by these
    partial_factors: tuple[str, ...] = ()  # those that do not apply to every trial
    noted: tuple[str, ...] = ()  # columns of the observations whose mean stands beside each estimate
    counted: tuple[str, ...] = ()  # those whose sum does
    summaries: Sequence[Summary] = ()
    tables: Mapping[str, Callable[[Observations], pl.DataFrame]] = field(default_factory=dict)  # further results
    from_scores: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # observes a table of scores from elsewhere
