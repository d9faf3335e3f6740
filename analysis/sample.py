"""The trials of a run that an analysis may use, and their way to observations."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from logitbook.analysis.runs import Run
from logitbook.analysis.served import SCORE
from logitbook.store.errors import InputError, require_known
from logitbook.store.factors import typed_factor
from logitbook.store.keys import KEY_BYTES, digest
from logitbook.store.quoting import literal
from logitbook.store.records import GIVEN

TRIAL = ["model", "trial_id"]  # the columns that name one
MASKED = "model IN (SELECT model FROM models WHERE kind = 'masked') AS masked"  # SQL for that column


class Sample:
    """A run's complete trials, by default only those that all its models share, with some of their factors."""

    def __init__(
        self, run: Run, factors: Sequence[str], shared: bool, levels: Mapping[str, Any], metrics: Sequence[str] | None
    ) -> None:
        """`levels` has the factors that the question names, with the levels that it keeps or None for all."""
        self.run = run
        self.columns = {factor: f"by{index}" for index, factor in enumerate(factors)}
        self.keys = [*TRIAL, "dataset", "item", *self.columns.values()]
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

    def texts(self) -> pl.DataFrame:
        """Hashes of what each trial's texts say, wherever the trial stands in the run."""
        right_answer = "if(decoding IS NULL, NULL, coalesce(factors['references'], factors['reference']))"
        return self.run.connection.sql(f"""
            SELECT model, trial_id, bit_xor(DISTINCT hash(context, messages)) AS contexts,
                bit_xor(DISTINCT hash(trim(coalesce({right_answer}, continuation)))) AS continuations
            FROM named_requests WHERE run = {literal(self.run.name)} GROUP BY ALL
        """).pl()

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
        trials = trials.sort(TRIAL)  # A group of a large run is then copied from one place.
        if trials.select(pl.col("trial_id").n_unique().over("model") < pl.len().over("model")).to_series().any():
            raise InputError(self._varies_within(trials))
        return trials

    def _varies_within(self, trials: pl.DataFrame) -> str:
        levels = trials.group_by(TRIAL).agg(pl.col(*self.keys[len(TRIAL) :]).n_unique())
        name = next((name for name, key in self.columns.items() if (levels[key] > 1).any()), "dataset")
        view, value = ("words", "surprisal_bits") if name in self.run.word_factor_types else ("scores", "logprob")
        return (
            f"Run {self.run.name}: {name!r} differs between the texts of one trial, and this study's metrics need "
            "factors that are constant within a trial. For the texts' own scores, give the query "
            f'"FROM {view} WHERE run = {literal(self.run.name)}" in place of the run, with --value {value}.'
        )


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


def by_metric_prefix(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """A `masked` model sees both sides of a token, so its figures do not compare with the others'."""
    return {"": rows.filter(masked=False), "pseudo_": rows.filter(masked=True)}


def lead(score: pl.Expr, is_right: pl.Expr) -> pl.Expr:
    """Within a trial, by how much the best right option beats the best wrong one."""
    return score.filter(is_right).max() - score.filter(~is_right).max()


def observed_difference(rows: pl.DataFrame, keys: Sequence[str], metric: str, *terms: str) -> pl.DataFrame:
    """For a metric of several outcomes of each trial, whose own value is the first less the second."""
    outcomes = [pl.col(name).cast(pl.Float64) for name in terms]
    own = observed(rows, keys, metric, outcomes[0] - outcomes[1])
    return own.with_columns(terms=rows.select(pl.concat_list(outcomes)).to_series())


def observed(
    rows: pl.DataFrame, keys: Sequence[str], metric: str, x: pl.Expr, y: pl.Expr | None = None
) -> pl.DataFrame:
    """One metric's observations. Undefined ones are left out."""
    y = pl.lit(1) if y is None else y
    return rows.select(*keys, metric=pl.lit(metric), x=x.cast(pl.Float64), y=y.cast(pl.Float64)).drop_nulls(["x", "y"])
