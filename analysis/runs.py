"""The stored runs, by their names."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import duckdb

from logitbook.analysis.served import Serving
from logitbook.store.errors import InputError, unknown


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

    def factors_beside(self, fixed: Collection[str]) -> dict[str, str]:
        """The stored factors, by the names that reach them. One with a `fixed` name is factor_NAME, as in the views."""
        taken, named = {name.lower() for name in self.factors}, {}
        for stored in self.factors:
            name = stored
            while name.lower() in fixed or (name != stored and name.lower() in taken):
                name = f"factor_{name}"
            named[name] = stored
        return named

    def spelling(self, name: str, factors: Iterable[str]) -> str:
        """Of a factor among these. Of two that differ only in case, the later counts."""
        known = {factor.lower(): factor for factor in factors}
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
