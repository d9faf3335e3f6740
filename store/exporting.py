"""The views as Parquet or CSV files, written in batches."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow.csv
import pyarrow.parquet

from logitbook.store.atomic import atomic_write
from logitbook.store.errors import InputError, require_known
from logitbook.store.quoting import identifier, literal
from logitbook.store.store import has_logits
from logitbook.store.views import PUBLIC_VIEWS

_WRITERS = {"parquet": pyarrow.parquet.ParquetWriter, "csv": pyarrow.csv.CSVWriter}
_DERIVED = ("top_tokens", "words", "requests")  # large, and only on request
_OF_NO_RUN = ("training", "usage")
_ROWS_A_BATCH = 100_000
_ROWS_A_BATCH_OF_LOGITS = 256


def export(
    connection: duckdb.DuckDBPyConnection, folder: Path, kind: str, views: Sequence[str], runs: Sequence[str]
) -> list[dict[str, object]]:
    """With no `views` named, those that have rows. The files appear together, so a failed export can be repeated."""
    stored = [run for (run,) in connection.execute("SELECT DISTINCT run FROM named_runs").fetchall()]
    for what, names, known in [("format", [kind], _WRITERS), ("view", views, PUBLIC_VIEWS), ("run", runs, stored)]:
        require_known(what, names, known)
    usual = [view for view in PUBLIC_VIEWS if view not in _DERIVED and not (runs and view in _OF_NO_RUN)]
    queries = {view: _query(connection, view, kind, runs) for view in views or usual}
    files = {
        view: folder / f"{view}.{kind}"
        for view, query in queries.items()
        if views or connection.execute(f"{query} LIMIT 1").fetchall()
    }
    for existing in filter(Path.exists, files.values()):
        raise InputError(f"{existing} exists. Delete it, or give another --out.")
    written: list[dict[str, object]] = []
    with ExitStack() as unfinished:
        for view, path in files.items():
            size = _ROWS_A_BATCH_OF_LOGITS if view == "tokens" and has_logits(connection) else _ROWS_A_BATCH
            batches, n_rows = connection.sql(queries[view]).to_arrow_reader(size), 0
            with _WRITERS[kind](unfinished.enter_context(atomic_write(path)), batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
                    n_rows += len(batch)
            written.append({"view": view, "rows": n_rows, "file": str(path)})
    return written


def _query(connection: duckdb.DuckDBPyConnection, view: str, kind: str, runs: Sequence[str]) -> str:
    """In CSV, lists and maps are JSON."""
    types = {name: sql_type for name, sql_type, *_ in connection.execute(f"DESCRIBE {view}").fetchall()}
    columns = [
        f"to_json({identifier(name)})::VARCHAR AS {identifier(name)}"
        if sql_type == "JSON" or (kind == "csv" and sql_type.endswith(("]", ")")))
        else identifier(name)
        for name, sql_type in types.items()
    ]
    chosen = f"WHERE run IN ({', '.join(map(literal, runs))})" if runs else ""
    if runs and "run" not in types:
        chosen = f"WHERE model IN (SELECT model FROM named_runs {chosen})" if "model" in types else ""
    return f"SELECT {', '.join(columns)} FROM {view} {chosen}"
