"""How surprising is each word of a text?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from shlex import quote

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import PERHAPS_CONTEXT, Rows
from logitbook.extract.settings import Settings, setting
from logitbook.extract.studies.word_tables import texts_of, varies
from logitbook.extract.trials import Notes, Study, Trial, Word
from logitbook.store.errors import InputError
from logitbook.store.text.names import item_among

_TEXT = ("text", "sentence", "continuation")


@dataclass(frozen=True, kw_only=True)
class SurprisalSettings(Settings):
    text: str | None = setting(None, "Column or template for the text (default: text or sentence)")
    word: str | None = setting(None, "The word's column, in a table with one word a row (default: word)")
    order: str | None = setting(None, "The column that orders a text's words (default: position, zone...; else rows)")
    joiner: str = setting(" ", "What stands between such words in the text")


def trials(table: Table, settings: SurprisalSettings, notes: Notes) -> Iterator[Trial]:
    rows = Rows(table, settings, notes)
    context = rows.context("context")
    # A table with both may hold sentences with a word of interest, or words with their sentence.
    if settings.text is None and settings.word is None and table.find("word") and (text_column := table.find(*_TEXT)):
        raise InputError(
            f"{table.source} has both texts and words. Choose with --set text={text_column} or --set word=word."
        )
    word = None if settings.text else rows.column("word", "word")
    if word is None:
        text = rows.text("text", *_TEXT)
        rows.ask_about_context(text.fill, *["prefix"] if settings.text else PERHAPS_CONTEXT)
        if not table.find("continuation"):
            rows.ask_about_repeat(context, [text])
        for cell in rows:
            yield rows.trial(cell, [rows.request(cell, context.fill(cell.row), text.fill(cell.row))])
        return

    rows.ask_about_context(lambda row: "", "prefix")
    texts = texts_of(table, word, settings.id, settings.order)
    of_words = {column for column in table.columns if any(varies(text, column) for text in texts.values())}
    shared_ids = [table.require("id", name) for name in item_among((settings.id or "").split(","))]
    for item, text_rows in texts.items():
        for column in sorted(of_words & rows.columns_in(context)):
            _require_one_context(text_rows, column, word)
        words = [Word(_spelling(row, word), rows.unclaimed(row)) for row in text_rows]
        of_text = {name: value for name, value in words[0].factors.items() if name not in of_words}
        version_of = "/".join(text_rows[0].cells[column].strip() for column in shared_ids) or None
        for cell in rows.cross(text_rows[0], item, of_text):
            request = rows.segmented(cell, context.fill(cell.row), words, settings.joiner)
            yield replace(rows.trial(cell, [request]), version_of=version_of)


def _spelling(row: Row, column: str) -> str:
    if not (word := row.cells.get(column, "").strip()):
        raise row.error(f"the word in column {column!r} is empty.")
    return word


def _require_one_context(text: list[Row], column: str, word: str) -> None:
    """Later rows may leave it empty, or add the words so far. Anything else is a word with a context of its own."""
    for before, row in pairwise(text):
        own = row.cells.get(column, "").strip()
        if own and own != text[0].cells.get(column, "").strip() and not own.endswith(_spelling(before, word)):
            raise row.error(
                f"{column!r} changes within a text. To score each word after its own row's context, use "
                f"--set text={quote(word)}. To join the words with no context, use --set context="
            )


STUDY = Study(
    name="surprisal",
    summary="Surprisal by word, plain and whitespace-corrected; perplexity and bits per byte",
    settings=SurprisalSettings,
    trials=trials,
    columns=(*_TEXT, "word"),
)
