"""The first page: what each run found, and which models and runs the store has."""

from collections.abc import Iterator, Sequence

import duckdb

from logitbook.reports.parts import Findings, Note, Part, Result, Table
from logitbook.reports.subject import NATURAL_ORDER

_RUNS = """SELECT run, model, study, n_requests AS requests, n_stored AS stored, coverage, n_tokens AS tokens,
    dtype, start_token, superseded
FROM runs ORDER BY superseded, run, model"""
_MODELS = "SELECT * EXCLUDE (info, fingerprint) FROM models ORDER BY parameters, step, model"


def overview_parts(
    connection: duckdb.DuckDBPyConnection, summaries: Sequence[Findings], pages: dict[str, str]
) -> Iterator[Part]:
    runs, models = _result(connection, _RUNS, "superseded", "run"), _result(connection, _MODELS, "parameters", "step")
    if runs.frame.is_empty():
        yield Note("", ["The store has no runs yet."])
        return
    yield from summaries
    coverage = "Coverage is the share of a run's requests that is stored. The same command completes a partial run."
    yield Table("Runs", runs, coverage, links=pages)
    yield Table("Models", models)
    if len((usage := _result(connection, "FROM usage")).frame):
        yield Table("Served models", usage, "The tokens that the stored results cost, as their servers counted them.")


def _result(connection: duckdb.DuckDBPyConnection, query: str, *first_by: str) -> Result:
    frame = connection.sql(query).pl().sort(*first_by, NATURAL_ORDER, nulls_last=True, maintain_order=True)
    return Result(frame, f'logitbook.sql("""{query}""")')
