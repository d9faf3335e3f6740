"""Rows out of one store and into another, through its spool, so that a kill loses nothing and a repeat adds nothing."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from logitbook.store.records import REQUESTS, RESULTS, SPELLED_TOKEN, Record, RunRecord, ScorerRecord, TrainingRecord
from logitbook.store.writer import Writer

_VALUES_A_CHUNK = 8_000_000  # numbers, at about 30 a token


def transfer(source: duckdb.DuckDBPyConnection, writer: Writer, prefix: str = "raw") -> None:
    """`prefix` names the tables or views to take, but for the tokens. Runs go last, after all that they need."""

    def rows(table: str, schema: pa.Schema, condition: str = "true", *parameters: object) -> pa.Table:
        found = source.sql(f"FROM {prefix}_{table} WHERE {condition}", params=parameters).to_arrow_table()
        return found.select(schema.names).cast(schema)

    def records(kind: type[Record]) -> list[Record]:
        return [kind(**row) for row in rows(kind.table, kind.schema()).to_pylist(maps_as_pydicts="strict")]

    words = pa.schema({"token_id": pa.int32(), "token": pa.string(), "starts_word": pa.bool_()})
    for (key,) in source.execute(f"SELECT DISTINCT vocabulary FROM {prefix}_vocabularies").fetchall():
        writer.add_vocabulary(key, rows("vocabularies", words, "vocabulary = ?", key))
    writer.add(*records(ScorerRecord))
    for design, part in source.execute(f"SELECT DISTINCT design, part FROM {prefix}_requests").fetchall():
        requests = rows("requests", REQUESTS, "design = ? AND part = ? ORDER BY request_id", design, part)
        writer.add_requests(design, part, requests.to_batches())
    for results in _results(source, prefix):
        writer.add_results(results)
    writer.add(*records(TrainingRecord))
    writer.add(*records(RunRecord))


def _results(source: duckdb.DuckDBPyConnection, prefix: str) -> Iterator[pa.Table]:
    """With their tokens, in chunks of bounded size."""
    ranges = source.execute(f"""
        SELECT min(result_id), max(result_id) FROM (
            SELECT result_id, sum((coalesce(n_tokens, 0) + 1) * (10 + 2 * top_k + 100_000 * has_logits::INTEGER))
                OVER (ORDER BY result_id) // {_VALUES_A_CHUNK} AS chunk
            FROM {prefix}_results
        ) GROUP BY chunk ORDER BY chunk
    """).fetchall()
    for first, last in ranges:
        within = f"result_id BETWEEN {int(first)} AND {int(last)}"
        results = source.sql(f"FROM {prefix}_results WHERE {within} ORDER BY result_id").to_arrow_table()
        tokens = source.sql(f"""
            FROM (FROM raw_tokens WHERE {within}) SEMI JOIN (FROM {prefix}_results WHERE {within}) USING (result_id)
            ORDER BY result_id, position
        """).to_arrow_table()
        bounds = np.searchsorted(tokens["result_id"].to_numpy(), [*results["result_id"].to_numpy(), last + 1])
        columns = tokens.select([field.name for field in SPELLED_TOKEN]).cast(pa.schema(SPELLED_TOKEN))
        nested = columns.to_struct_array().combine_chunks() if len(tokens) else pa.array([], SPELLED_TOKEN)
        lists = pa.ListArray.from_arrays(bounds.astype(np.int32), nested)
        yield results.append_column("tokens", lists).select(RESULTS.names).cast(RESULTS)
