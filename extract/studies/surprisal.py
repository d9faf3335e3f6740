"""How surprising is each word of a text?"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Rows
from logitbook.extract.settings import Settings, setting
from logitbook.extract.trials import Notes, Study, Trial, Word
from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

_TEXT = ("text", "sentence", "continuation")
_TEXT_ID = ("text_id", "story_id", "story", "item_id", "item", "sentence_id", "sent_id", "id")
_ORDER = ("position", "word_position", "word_index", "word_number", "word_num", "zone")
_NEVER_WITHIN_A_TEXT = ("condition", "cond", "subject", "participant")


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
        for cell in rows:
            yield rows.trial(cell, [rows.request(cell, context.fill(cell.row), text.fill(cell.row))])
        return

    texts = _texts(table, settings)
    of_words = {column for column in table.columns if any(_varies(text, column) for text in texts.values())}
    for item, text_rows in texts.items():
        words = [Word(_spelling(row, word), rows.unclaimed(row)) for row in text_rows]
        of_text = {name: value for name, value in words[0].factors.items() if name not in of_words}
        for cell in rows.cross(text_rows[0], item, of_text):
            yield rows.trial(cell, [rows.segmented(cell, context.fill(cell.row), words, settings.joiner)])


def _varies(text: list[Row], column: str) -> bool:
    return any(row.cells.get(column) != text[0].cells.get(column) for row in text)


def _spelling(row: Row, column: str) -> str:
    if not (word := row.cells.get(column, "").strip()):
        raise row.error(f"the word in column {column!r} is empty.")
    return word


def _texts(table: Table, settings: SurprisalSettings) -> dict[str, list[Row]]:
    """Group a table of words into texts, each in reading order."""
    ids: list[str | None] = (
        [table.require("id", name) for name in settings.id.split(",")] if settings.id else [table.find(*_TEXT_ID)]
    )
    order = table.require("order", settings.order) if settings.order else table.find(*_ORDER)
    order = None if settings.order == "" else order
    advice = "Each word should stand once. If several columns name a text, give them all: --set id=item,condition."

    texts: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        parts = [row.cells.get(column, "").strip() if column else table.name for column in ids]
        if not all(parts):
            raise row.error("the text's id is empty.")
        text = texts["/".join(parts)]
        if order is None and text and text[-1].number != row.number - 1:
            raise row.error(f"text {'/'.join(parts)!r} starts again. {advice}")
        text.append(row)
    if settings.id is None and len(texts) == len(table.cells) > 1:
        raise InputError(f"{table.source}: {ids[0]!r} differs for every word. Name the text's id with --set id=COLUMN.")

    for column in filter(None, map(table.find, () if settings.id else _NEVER_WITHIN_A_TEXT)):
        if mixed := next((text for text in texts.values() if _varies(text, column)), None):
            raise mixed[0].error(f"{column!r} changes within the text that starts here. {advice}")
    log.info("%s: %d texts, by %s", table.source, len(texts), ", ".join(filter(None, ids)) or "no id column")

    if order is not None:
        for item, text in texts.items():
            text.sort(key=lambda row: _position(row, order))
            for before, after in pairwise(text):
                if _position(before, order) == _position(after, order):
                    raise after.error(f"text {item!r} has a second word at {order} {after.cells[order]}. {advice}")
    return texts


def _position(row: Row, column: str) -> int:
    try:
        return int(row.cells.get(column, ""))
    except ValueError:
        raise row.error(f"{column!r} should be a whole number. To keep the rows' order, use --set order=") from None


STUDY = Study(
    name="surprisal",
    summary="Surprisal by word, plain and whitespace-corrected; perplexity and bits per byte",
    settings=SurprisalSettings,
    trials=trials,
    columns=(*_TEXT, "word"),
)
