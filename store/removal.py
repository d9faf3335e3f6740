"""Deleting runs. DuckDB gives no space back for deleted rows, so what stays is copied and the files are swapped."""

import shutil
from collections.abc import Sequence

import duckdb

from logitbook.store.arrivals import STORED_TABLES
from logitbook.store.errors import require_known
from logitbook.store.store import PATIENCE_SECONDS, Store
from logitbook.store.transfer import transfer
from logitbook.store.views import OWN_VIEWS, create_views
from logitbook.store.writer import Writer

# A run goes with its smaller limits and its steps. A result goes if only those use it.
_KEPT = """
    CREATE TEMPORARY TABLE gone AS FROM raw_runs SEMI JOIN doomed USING (name, family, model, scorer) WHERE parent = '';
    CREATE TEMPORARY TABLE staying AS FROM raw_runs WHERE parent = '' EXCEPT FROM gone;
    CREATE TEMPORARY TABLE kept_runs AS FROM staying UNION ALL FROM raw_runs WHERE parent != '' AND (
        parent NOT IN (SELECT design || '/' || scorer FROM gone)
        OR parent IN (SELECT design || '/' || scorer FROM staying)
    );
    CREATE TEMPORARY VIEW kept_requests AS FROM raw_requests SEMI JOIN kept_runs USING (design);
    CREATE TEMPORARY TABLE used AS
    SELECT result_id FROM raw_results SEMI JOIN (FROM kept_runs JOIN raw_requests USING (design)) USING (scorer, input);
    CREATE TEMPORARY VIEW kept_results AS FROM raw_results SEMI JOIN used USING (result_id);
    CREATE TEMPORARY VIEW kept_scorers AS FROM raw_scorers SEMI JOIN kept_runs USING (scorer);
    CREATE TEMPORARY VIEW kept_vocabularies AS FROM raw_vocabularies SEMI JOIN kept_scorers USING (vocabulary);
    CREATE TEMPORARY VIEW kept_training AS FROM raw_training
"""
_DELETION = """
    BEGIN;
    DELETE FROM raw_tokens WHERE result_id NOT IN (FROM used);
    DELETE FROM raw_results WHERE result_id NOT IN (FROM used);
    DELETE FROM raw_requests WHERE design NOT IN (SELECT design FROM kept_runs);
    DELETE FROM raw_scorers WHERE scorer NOT IN (SELECT scorer FROM kept_runs);
    DELETE FROM raw_vocabularies WHERE NOT EXISTS (FROM raw_scorers WHERE vocabulary = raw_vocabularies.vocabulary);
    DELETE FROM raw_runs;
    INSERT INTO raw_runs FROM kept_runs;
    COMMIT;
    CHECKPOINT
"""
_CONTENTS = """
    SELECT schema_name || '.' || table_name FROM (
        SELECT database_name, internal, schema_name, table_name FROM duckdb_tables()
        UNION ALL SELECT database_name, internal, schema_name, view_name FROM duckdb_views()
        UNION ALL SELECT database_name, internal, schema_name, function_name FROM duckdb_functions()
        UNION ALL SELECT database_name, internal, schema_name, type_name FROM duckdb_types()
        UNION ALL SELECT database_name, false, schema_name, sequence_name FROM duckdb_sequences()
    ) WHERE database_name = 'book' AND NOT internal
"""


def chosen_runs(connection: duckdb.DuckDBPyConnection, runs: Sequence[str], models: Sequence[str]) -> list[tuple]:
    """(Run, model, requests) of these runs, for all their models or only these."""
    rows = connection.execute("SELECT run, model, n_requests FROM named_runs ORDER BY ALL").fetchall()
    require_known("run", runs, {run for run, _, _ in rows})
    rows = [row for row in rows if row[0] in runs]
    require_known("model in that run called", models, {model for _, model, _ in rows})
    return [row for row in rows if not models or row[1] in models]


def remove(store: Store, chosen: Sequence[tuple]) -> None:
    """Until one rename or one commit, the store is as it was."""
    with store.alone(PATIENCE_SECONDS) as connection, store.spool.scratch() as folder:
        create_views(connection, temporary=True, only=())
        named = "FROM named_runs WHERE list_contains(?, [run, model])"
        connection.execute(f"CREATE TEMPORARY TABLE doomed AS {named}", [[list(row[:2]) for row in chosen]])
        connection.execute(_KEPT)
        if _has_users_work(connection):  # A copy would lack it.
            connection.execute(_DELETION)
            return
        smaller = Store(folder / store.path.name)
        smaller.create()
        with Writer(smaller) as writer:
            transfer(connection, writer, "kept")
        with smaller.alone(PATIENCE_SECONDS):  # All of it is in its one file after this.
            pass
        shutil.copymode(store.path, smaller.path)
        connection.execute("USE memory; DETACH book")  # Windows does not replace an open file.
        smaller.path.replace(store.path)


def _has_users_work(connection: duckdb.DuckDBPyConnection) -> bool:
    own = [*OWN_VIEWS, "raw_format", *(f"raw_{table}" for table in STORED_TABLES)]
    return bool({name for (name,) in connection.execute(_CONTENTS).fetchall()} - {f"main.{name}" for name in own})
