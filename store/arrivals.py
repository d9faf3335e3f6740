"""Which spooled rows the store lacks. Folding inserts them; a reader lays them over the stored tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb

from logitbook.store.keys import KEY_BYTES
from logitbook.store.schema import absent_columns

if TYPE_CHECKING:
    from pyarrow import RecordBatchReader
    from pyarrow.dataset import Dataset


@dataclass(frozen=True)
class _Identity:
    key: str
    # Of rows with one key, the row that is greatest in this expression is kept, so their order does not matter.
    # None: all rows of a key come together, in one file named after it.
    better: str | None = None


_TABLES = {
    "vocabularies": _Identity("vocabulary"),
    "requests": _Identity("design, part"),
    "scorers": _Identity("scorer", better="(device, engine, versions)"),
    "runs": _Identity("name, model, scorer, design, family, parent, purpose", better="started_at"),
    "training": _Identity("training, folder, step, metric", better="value"),
    # The options of one question, which have the longer keys, must all come from the same reply.
    "results": _Identity(
        "scorer, input",
        better=f"(has_logits, top_k, if(octet_length(input) > {KEY_BYTES}, text, NULL), logprob, value, text)",
    ),
}
STORED_TABLES = [*_TABLES, "tokens"]


def insert_arrivals(connection: duckdb.DuckDBPyConnection, catalog: str, spooled: dict[str, Dataset]) -> None:
    if "requests" in spooled:
        spooled = spooled | {"requests": _streamed(spooled["requests"])}
    for table, replaced in _define_arrivals(connection, catalog, spooled, _numbered_in_memory).items():
        if replaced:
            connection.execute(f"DELETE FROM {catalog}.raw_{table} WHERE {replaced}")
        connection.execute(f"INSERT INTO {catalog}.raw_{table} BY NAME FROM new_{table}")


def overlay_arrivals(
    connection: duckdb.DuckDBPyConnection, catalog: str, version: int, spooled: dict[str, Dataset]
) -> None:
    arrivals = _define_arrivals(connection, catalog, spooled, _numbered_as_scanned)
    for table in STORED_TABLES:
        rows = f"SELECT * {absent_columns(version, f'raw_{table}')} FROM {catalog}.raw_{table}"
        if arrivals.get(table):
            rows += f" WHERE NOT ({arrivals[table]})"
        if table in arrivals:
            rows += f" UNION ALL BY NAME FROM new_{table}"
        connection.execute(f"CREATE TEMPORARY VIEW raw_{table} WITH (DEFER_BINDING) AS {rows}")


def _streamed(rows: Dataset) -> RecordBatchReader:
    """For one scan only. A data set's own scanner reads ahead without limit, and a run's requests are one file."""
    import pyarrow as pa

    def batches() -> Iterator[pa.RecordBatch]:
        for file in rows.files:
            with pa.OSFile(file) as source:
                reader = pa.ipc.open_file(source)
                for number in range(reader.num_record_batches):
                    yield reader.get_batch(number).cast(rows.schema)

    return pa.RecordBatchReader.from_batches(rows.schema, batches())


def _numbered_in_memory(connection: duckdb.DuckDBPyConnection, results: Dataset, first: int) -> None:
    """For a fold, which is of bounded size and whose threads scan in any order."""
    import numpy as np

    rows = results.to_table()
    connection.register("numbered_results", rows.append_column("result_id", [np.arange(first, first + len(rows))]))


def _numbered_as_scanned(connection: duckdb.DuckDBPyConnection, results: Dataset, first: int) -> None:
    """For a reader, whose spool may be of any size. Its connection scans in the same order each time."""
    numbered = f"SELECT *, {first - 1} + row_number() OVER () AS result_id FROM spooled_results"
    connection.execute(f"CREATE TEMPORARY VIEW numbered_results AS {numbered}")


def _define_arrivals(
    connection: duckdb.DuckDBPyConnection, catalog: str, spooled: dict[str, Dataset], number: Callable[..., None]
) -> dict[str, str | None]:
    """Define new_TABLE for each table that gains rows. Returns the condition on the stored rows that they replace."""
    replaced: dict[str, str | None] = {}
    for table, identity in _TABLES.items():
        if table not in spooled:
            continue
        connection.register(f"spooled_{table}", spooled[table])
        stored, key, better = f"{catalog}.raw_{table}", identity.key, identity.better
        if better is None:
            absent = f"FROM spooled_{table} ANTI JOIN (SELECT DISTINCT {key} FROM {stored}) USING ({key})"
            connection.execute(f"CREATE TEMPORARY VIEW new_{table} AS {absent}")
            replaced[table] = None
            continue

        rows, rivals = f"spooled_{table}", stored
        if table == "results":
            # The small columns are chosen once, and their tokens are found again by the results' ids.
            [(last_id,)] = connection.execute(f"SELECT coalesce(max(result_id), 0) FROM {stored}").fetchall()
            number(connection, spooled[table], int(last_id) + 1)
            connection.execute(f"""
                CREATE TEMPORARY TABLE offered_results AS SELECT * EXCLUDE (tokens) FROM numbered_results;
                CREATE TEMPORARY TABLE rival_ids AS
                SELECT result_id FROM {stored} SEMI JOIN offered_results USING ({key})
            """)
            rows, rivals = "offered_results", f"(FROM {stored} SEMI JOIN rival_ids USING (result_id))"
        connection.execute(f"""
            CREATE TEMPORARY TABLE new_{table} AS
            SELECT * EXCLUDE (to_beat)
            FROM {rows} LEFT JOIN (SELECT {key}, {better} AS to_beat FROM {rivals}) USING ({key})
            WHERE to_beat IS NULL OR {better} > to_beat
            QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {better} DESC) = 1
        """)
        replaced[table] = f"({key}) IN (SELECT ({key}) FROM new_{table})"
        if table == "results":
            replaced[table] = replaced["tokens"] = _define_tokens(connection, rivals)
    return replaced


def _define_tokens(connection: duckdb.DuckDBPyConnection, rivals: str) -> str | None:
    [(are_all_new,)] = connection.execute(
        "SELECT count(*) = (SELECT count(*) FROM new_results) FROM offered_results"
    ).fetchall()
    # Without the join, which is the rule, tokens stream through and are never all in DuckDB's memory.
    chosen = "" if are_all_new else "SEMI JOIN new_results USING (result_id) ORDER BY result_id"
    connection.execute(f"""
        CREATE TEMPORARY VIEW new_tokens AS
        SELECT result_id, unnest(tokens, recursive := true) FROM (FROM numbered_results {chosen});

        CREATE TEMPORARY TABLE poorer_results AS
        SELECT result_id FROM {rivals} SEMI JOIN new_results USING (scorer, input)
    """)
    # Usually there are none, and the stored tokens need not be looked at.
    any_poorer = connection.execute("FROM poorer_results LIMIT 1").fetchall()
    return "result_id IN (FROM poorer_results)" if any_poorer else None
