"""The format's version, and the ordered steps that bring a file up to it."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb

from logitbook.store.errors import InputError

# A released step is never edited: a change of format is one more file. Readers do not migrate, but take the columns
# that an older file lacks as null. A step that does more than add or loosen columns has to teach them that too.
MIGRATIONS = [
    step.read_text(encoding="utf-8")
    for step in sorted((files("logitbook.store") / "migrations").iterdir(), key=lambda step: step.name)
]


def format_version(connection: duckdb.DuckDBPyConnection, catalog: str, path: Path) -> int:
    """Read the file's version, and refuse a file that this release cannot read."""
    try:
        [(version,)] = connection.execute(f"SELECT max(version) FROM {catalog}.raw_format").fetchall()
    except duckdb.CatalogException:
        version = None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} is a DuckDB file, but not a logitbook store.")
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path} has format version {version}, and this logitbook reads up to version {len(MIGRATIONS)}. "
            "Upgrade logitbook to open it."
        )
    return version


def migrate(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    """Apply the steps after `version`, inside the caller's transaction."""
    for step in MIGRATIONS[version:]:
        connection.execute(step)
    connection.execute(f"UPDATE raw_format SET version = {len(MIGRATIONS)}")


def absent_columns(version: int, table: str) -> str:
    """SQL that adds, to a selection from a table of this version, the columns that came later."""
    later = _columns_after(version) if version < len(MIGRATIONS) else []
    return "".join(f", NULL::{sql_type} AS {column}" for owner, column, sql_type in later if owner == table)


@cache
def _columns_after(version: int) -> list[tuple[str, str, str]]:
    columns = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
    with duckdb.connect() as connection:
        before = connection.execute("".join(MIGRATIONS[:version]) + columns).fetchall()
        after = connection.execute("".join(MIGRATIONS[version:]) + columns).fetchall()
    return [column for column in after if column not in before]
