"""Writes schema.md, with the views, columns and types of a new store: python docs/schema.py"""

import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from logitbook.store import Store
from logitbook.store.views import PUBLIC_VIEWS

PAGE = Path(__file__).with_suffix(".md")
MEANINGS = tomllib.loads(PAGE.with_suffix(".toml").read_text(encoding="utf-8"))


def stored_columns() -> dict[str, dict[str, str]]:
    with TemporaryDirectory() as folder:
        store = Store(Path(folder) / "empty.duckdb")
        store.create()
        with store.read() as connection:
            return {
                view: dict(row[:2] for row in connection.sql(f"DESCRIBE {view}").fetchall()) for view in PUBLIC_VIEWS
            }


def page() -> str:
    columns, views = stored_columns(), MEANINGS["views"]
    if unmatched := columns.keys() ^ views.keys():
        raise LookupError(f"The store and schema.toml differ in the views {sorted(unmatched)}.")
    lines = ["<!-- Written by schema.py. Edit schema.toml, and run that again. -->", MEANINGS["introduction"]]
    for view, own in views.items():
        lines += [f"## {view}", "", own["about"], "", "| Column | Type | Meaning |", "|---|---|---|"]
        meanings = MEANINGS["columns"] | own.get("columns", {})
        lines += [f"| `{name}` | {sql_type} | {meanings[name]} |" for name, sql_type in columns[view].items()]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
