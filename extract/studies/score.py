"""Score each row as it stands."""

from collections.abc import Iterator
from dataclasses import dataclass

from logitbook.extract.data.table import Table
from logitbook.extract.rows import PERHAPS_CONTEXT, Rows
from logitbook.extract.settings import Settings, setting
from logitbook.extract.trials import Notes, Study, Trial


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(Settings):
    joins_as_typed = True

    continuation: str | None = setting(None, "Column or template for what is scored (default: continuation or text)")


def trials(table: Table, settings: ScoreSettings, notes: Notes) -> Iterator[Trial]:
    rows = Rows(table, settings, notes)
    context = rows.context("context")
    continuation = rows.text("continuation", "continuation", "text")
    rows.ask_about_context(continuation.fill, *PERHAPS_CONTEXT)
    if not table.find("continuation"):  # One that is called so may well repeat its context.
        rows.ask_about_repeat(context, [continuation])
    for cell in rows:
        yield rows.trial(cell, [rows.request(cell, context.fill(cell.row), continuation.fill(cell.row))])


STUDY = Study(
    name="score",
    summary="The log-probability of each continuation after its context, or of each text",
    settings=ScoreSettings,
    trials=trials,
    columns=("context", "continuation", "text", "messages"),
)
