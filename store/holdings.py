"""What the store already has of a planned run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from logitbook.store.records import IMPORTED, Detail, RunRecord

log = logging.getLogger(__name__)

# A server may write something else when asked again, and other runs and their judges rely on what it wrote.
_IS_FINAL = "text IS NOT NULL AND scorer IN (SELECT scorer FROM raw_scorers WHERE endpoint IS NOT NULL)"


@dataclass(frozen=True)
class Holdings:
    parts: frozenset[int] = frozenset()  # of the design
    n_requests: int = 0  # by the run's record, if it has this name as its latest meaning
    is_complete: bool = False
    has_scorer: bool = False
    vocabularies: frozenset[str] = frozenset()
    displaced: Sequence[str] = ()  # models whose results would lose the run's name


def holdings(connection: duckdb.DuckDBPyConnection, run: RunRecord, detail: Detail) -> Holdings:
    def column(query: str, *parameters: object) -> list:
        return [value for (value,) in connection.execute(query, parameters).fetchall()]

    current = "FROM named_runs WHERE run = ?"
    if run.parent:
        latest = "FROM raw_runs WHERE (parent, purpose) = (?, ?) ORDER BY started_at DESC LIMIT 1"
        query, names = f"FROM ({latest}) WHERE true", [run.parent, run.purpose]
    else:
        query, names = current, [run.name]
    recorded = connection.execute(
        f"SELECT n_requests, model_info {query} AND (model, scorer, design, family) = (?, ?, ?, ?)",
        [*names, run.model, run.scorer, run.design, run.family],
    ).fetchall()
    displaced = column(
        f"""SELECT model {current} AND (
            study != ? OR (family != ? AND NOT list_contains([family, ?], '{IMPORTED}')) OR (model = ? AND scorer != ?)
        )""",
        *(run.name, run.study, run.family, run.family, run.model, run.scorer),
    )
    n_requests = next((count for count, info in recorded if run.model_info in ({}, info)), 0)
    served = "FROM raw_results WHERE scorer = ? AND top_k >= ? AND has_logits >= ?"
    counting = f"SELECT count(*) FROM raw_requests SEMI JOIN ({served}) USING (input) WHERE design = ?"
    return Holdings(
        parts=frozenset(column("SELECT DISTINCT part FROM raw_requests WHERE design = ?", run.design)),
        n_requests=n_requests,
        is_complete=n_requests > 0
        and _knows_scorer(connection, run.scorer)
        and [n_requests] == column(counting, run.scorer, detail.top_k, detail.logits, run.design),
        has_scorer=bool(column("SELECT 1 FROM raw_scorers WHERE scorer = ?", run.scorer)),
        vocabularies=frozenset(column("SELECT DISTINCT vocabulary FROM raw_vocabularies")),
        displaced=() if run.parent else displaced,
    )


def recorded_run(connection: duckdb.DuckDBPyConnection, name: str) -> tuple[str, str, str] | None:
    """Its study, and its settings and notes as JSON."""
    query = (
        f"SELECT study, settings, notes FROM named_runs WHERE run = ? ORDER BY family = '{IMPORTED}', started_at DESC"
    )
    return connection.execute(query, [name]).fetchone()


def served_ids(connection: duckdb.DuckDBPyConnection, scorer: str) -> set[str]:
    """What a server has called its model so far."""
    query = "SELECT DISTINCT served_model FROM raw_results WHERE scorer = ? AND served_model IS NOT NULL"
    return {name for (name,) in connection.execute(query, [scorer]).fetchall()}


def served(
    connection: duckdb.DuckDBPyConnection, scorer: str, inputs: pa.Table, detail: Detail
) -> tuple[pa.Array, Detail]:
    """(The input keys that need no computing, what to compute the others at so that no stored detail is lost)"""
    connection.register("wanted", inputs)
    connection.execute(
        f"""CREATE TEMPORARY TABLE held AS
        SELECT input, top_k, has_logits, top_k >= ? AND has_logits >= ? AS serves, {_IS_FINAL} AS is_final
        FROM raw_results SEMI JOIN wanted USING (input) WHERE scorer = ?""",
        [detail.top_k, detail.logits, scorer],
    )
    poorer = "SELECT max(top_k), max(has_logits), count(*) FILTER (is_final) FROM held WHERE NOT serves"
    [(top_k, logits, n_final)] = connection.execute(poorer).fetchall()
    if n_final:
        log.warning(
            "%s stored replies have fewer alternatives, and are kept. To ask again, give a new tag: openai:NAME@TAG.",
            f"{n_final:,}",
        )
    keys = connection.sql("SELECT input FROM held WHERE serves OR is_final").to_arrow_table()["input"].combine_chunks()
    if not _knows_scorer(connection, scorer):  # One result is computed again, and brings the rest with it.
        keys = keys[1:]
    return keys, Detail(max(detail.top_k, top_k or 0), detail.logits or bool(logits))


def _knows_scorer(connection: duckdb.DuckDBPyConnection, scorer: str) -> bool:
    """Results outlive their scorer's record or its vocabulary if one of those was in a damaged spool file."""
    spelled = "vocabulary IS NULL OR vocabulary IN (SELECT vocabulary FROM raw_vocabularies)"
    return bool(connection.execute(f"FROM raw_scorers WHERE scorer = ? AND ({spelled})", [scorer]).fetchall())
