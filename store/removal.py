"""Deleting runs. DuckDB gives no space back for deleted rows, so what stays is copied and the files are swapped."""

import shutil
from collections.abc import Sequence

import duckdb

from logitbook.store.errors import require_known
from logitbook.store.store import PATIENCE_SECONDS, Store
from logitbook.store.transfer import transfer
from logitbook.store.views import create_views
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


def chosen_runs(connection: duckdb.DuckDBPyConnection, runs: Sequence[str], models: Sequence[str]) -> list[tuple]:
    """(Run, model, requests) of these runs, for all their models or only these."""
    rows = connection.execute("SELECT run, model, n_requests FROM named_runs ORDER BY ALL").fetchall()
    require_known("run", runs, {run for run, _, _ in rows})
    rows = [row for row in rows if row[0] in runs]
    require_known("model in that run called", models, {model for _, model, _ in rows})
    return [row for row in rows if not models or row[1] in models]


def remove(store: Store, chosen: Sequence[tuple]) -> None:
    """Until the swap, which is one rename, the store is as it was."""
    with store.alone(PATIENCE_SECONDS) as connection, store.spool.scratch() as folder:
        create_views(connection, temporary=True, only=())
        named = "FROM named_runs WHERE list_contains(?, [run, model])"
        connection.execute(f"CREATE TEMPORARY TABLE doomed AS {named}", [[list(row[:2]) for row in chosen]])
        connection.execute(_KEPT)
        smaller = Store(folder / store.path.name)
        smaller.create()
        with Writer(smaller) as writer:
            transfer(connection, writer, "kept")
        with smaller.alone(PATIENCE_SECONDS):  # All of it is in its one file after this.
            pass
        shutil.copymode(store.path, smaller.path)
        connection.execute("USE memory; DETACH book")  # Windows does not replace an open file.
        smaller.path.replace(store.path)
