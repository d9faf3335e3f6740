"""The verbs that ask a store in SQL."""

from __future__ import annotations  # `inspect.signature` would look for Polars otherwise.

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from logitbook.extract.keywords import checked
from logitbook.store import DEFAULT_STORE, InputError, LogitbookError, Store
from logitbook.store.errors import explained
from logitbook.store.instances import in_memory
from logitbook.store.quoting import identifier
from logitbook.store.views import views_for

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

_SECONDS_A_WAIT = 0.1  # An endless wait would miss Ctrl-C on Windows, or once polars is imported.

STATUS_QUERY = """
    SELECT run, model, study, n_requests AS requests, n_stored AS stored, n_requests - n_stored AS missing,
        n_tokens AS tokens, dtype, superseded
    FROM runs ORDER BY run, model
"""


@checked
def sql(
    query: str,
    parameters: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    store: str | PathLike[str] = DEFAULT_STORE,
    tables: Mapping[str, Any] | None = None,
    encoding: str = "auto",
    sheet: str | None = None,
) -> pl.DataFrame:
    """Run a read-only query. `tables` names your own files or frames to join, read by `encoding` and `sheet`."""
    return fetched(query, parameters, store, tables or {}, _as_polars, encoding=encoding, sheet=sheet)


def _as_polars(answer: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars has no calendar intervals. As durations, their months have 30 days, as in DuckDB's own fetchall."""
    import polars as pl

    kinds, intervals = answer.types, [at for at, kind in enumerate(answer.types) if kind == "INTERVAL"]
    if intervals:
        columns = (f"epoch_us(#{at + 1})" if at in intervals else f"#{at + 1}" for at in range(len(kinds)))
        named = (f"{column} AS {identifier(name)}" for column, name in zip(columns, answer.columns, strict=True))
        answer = answer.project(", ".join(named))
    try:
        rows = answer.pl()
    except pl.exceptions.ComputeError:
        raise InputError(
            "A polars frame cannot hold a UNION, or an INTERVAL inside a list, struct or map. "
            f"Cast that column, as in x::VARCHAR. The query gives: {', '.join(map(str, kinds))}."
        ) from None
    return rows.with_columns(pl.nth(intervals).cast(pl.Duration("us")))


def fetched[T](
    query: str,
    parameters: Any,
    store: str | PathLike[str],
    tables: Mapping[str, Any],
    fetch: Callable[[duckdb.DuckDBPyRelation], T],
    **reading: Any,
) -> T:
    """DuckDB can be deaf to Ctrl-C during a long query, so another thread runs it."""
    with _connection_for(query, store, tables, reading) as connection, ThreadPoolExecutor(1) as thread:
        rows = thread.submit(fetch, connection.sql(query, params=parameters))
        try:
            while wait([rows], _SECONDS_A_WAIT).not_done:
                pass
        finally:
            while wait([rows], _SECONDS_A_WAIT).not_done:
                connection.interrupt()
        return rows.result()


@contextmanager
def _connection_for(
    query: str, store: str | PathLike[str], tables: Mapping[str, Any], reading: Mapping[str, Any]
) -> Iterator[duckdb.DuckDBPyConnection]:
    own = {}
    if tables:
        from logitbook.own_tables import names_in, own_table

        own = {name: own_table(source, names_in(query), loosely=True, **reading) for name, source in tables.items()}
    needs_no_store = own and store == DEFAULT_STORE and not Path(store).exists()
    opened = in_memory() if needs_no_store else Store(store).read(views=None if own else views_for(query))
    with explained("query", Path(store)), opened as connection:
        try:
            for name, table in own.items():
                if connection.execute("FROM duckdb_views() WHERE lower(view_name) = lower(?)", [name]).fetchall():
                    raise InputError(f"The store has a view called {name}. Give your table another name.")
                connection.register(name, table)
            _require_reading(connection, query)
            connection.begin()  # Never committed, in case this is the user's own writable database.
            yield connection
        except duckdb.PermissionException:
            raise InputError("A query cannot open other files. To join one, add --with NAME=FILE.") from None
        except duckdb.Error as error:
            raise InputError(str(error)) from None


def _require_reading(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    kinds = [statement.type for statement in connection.extract_statements(query)]
    if kinds == [duckdb.StatementType.MULTI]:  # as a PIVOT is. If it only reads, it can be a subquery.
        connection.extract_statements(f"FROM ({query.strip().removesuffix(';')}\n)")
    elif kinds not in ([duckdb.StatementType.SELECT], [duckdb.StatementType.EXPLAIN]):
        raise InputError("Give one query that only reads, such as SELECT * FROM scores LIMIT 5.")


@checked
def status(*, store: str | PathLike[str] = DEFAULT_STORE) -> pl.DataFrame:
    """What is stored and what is missing, for each run and model. Spooled work is folded in if the store is free."""
    tidy(store)
    return sql(STATUS_QUERY, store=store)


def tidy(path: str | PathLike[str]) -> None:
    """Fold the spool in if the store is free, and say how large the store is."""
    store = Store(path)
    if store.path.is_file():
        try:
            if store.spool.files():
                store.fold()
        except LogitbookError as error:
            log.warning("%s %d files wait in %s.", error, len(store.spool.files()), store.spool.folder)
        log.info("%s: %.1f MB", store.path, store.path.stat().st_size / 1e6)
