"""Other stores into this one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from logitbook.store.errors import InputError
from logitbook.store.store import Store
from logitbook.store.transfer import transfer
from logitbook.store.writer import Writer

log = logging.getLogger(__name__)

_ROUNDING = 0.01  # nats a token, or units of a value. Within this, two results are the same.


@dataclass(frozen=True)
class Merged:
    source: str
    results: int
    new: int
    conflicts: int  # results with one key and another text or value
    superseded: str  # runs that lost their name to later data, settings or weights


def merge(sources: Sequence[Store], target: Store) -> list[Merged]:
    """All the sources are opened once before the first is merged."""
    for source in sources:
        if source.path == target.path:
            raise InputError(f"{source.path} is the store itself. Name the one to merge into with --store.")
        if not source.path.is_file():
            raise InputError(f"There is no store at {source.path}.")
        with source.read(views=()):
            pass
    return [_merge(source, target) for source in sources]


def _merge(source: Store, target: Store) -> Merged:
    with source.read(views=()) as theirs:
        target.create()
        with target.read(copy_if_busy=True, views=()) as ours:
            n_results, n_new, n_conflicts = _compare(theirs, ours)
            known = _superseded(ours) | _superseded(theirs)
        with Writer(target) as writer:
            transfer(theirs, writer)
    with target.read(copy_if_busy=True, views=()) as ours:
        superseded = ", ".join(sorted(_superseded(ours) - known))
    if n_conflicts:
        log.warning(
            "%s results of %s differ from the store's under the same key, as they may on other hardware. Of each pair, "
            "the one with more detail is kept, and else the likelier. If they are generations with further steps, "
            "repeat their command.",
            *(f"{n_conflicts:,}", source.path),
        )
    return Merged(str(source.path), n_results, n_new, n_conflicts, superseded)


def _compare(theirs: duckdb.DuckDBPyConnection, ours: duckdb.DuckDBPyConnection) -> tuple[int, int, int]:
    columns = "scorer, input, logprob / nullif(n_tokens, 0) AS level, value, md5(text) AS text"
    incoming: pa.Table = theirs.sql(f"SELECT {columns} FROM raw_results").to_arrow_table()
    ours.register("incoming", incoming)
    [counts] = ours.execute(f"""
        SELECT count(*), count(*) - count(held.input), count(*) FILTER (
            abs(incoming.level - held.level) > {_ROUNDING} OR abs(incoming.value - held.value) > {_ROUNDING}
            OR incoming.text != held.text
        )
        FROM incoming LEFT JOIN (SELECT {columns} FROM raw_results) AS held USING (scorer, input)
    """).fetchall()
    return counts


def _superseded(connection: duckdb.DuckDBPyConnection) -> set[str]:
    return {run for (run,) in connection.execute("SELECT run FROM named_runs WHERE superseded").fetchall()}
