"""How surprising is each word of a text?"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from shlex import quote

from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Rows
from logitbook.extract.settings import Settings, setting
from logitbook.extract.trials import Notes, Study, Trial, Word
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

_TEXT = ("text", "sentence", "continuation")
_TEXT_ID = ("text_id", "story_id", "story", "item_id", "item", "sentence_id", "sent_id", "id")
_ORDER = ("position", "word_position", "word_index", "word_number", "word_num", "zone")
# These may mean something else: the order in which texts were shown, or the sentences of one story.
_PERHAPS_ORDER = ("word_order", "order", "word_nr", "word_no")
_PERHAPS_TEXT_ID = re.compile(
    r"(passage|doc|document|article|paragraph|trial|sent|sentence|text|story|stim|stimulus|item)_?(id|no|nr|num|number|index)?"
)
_NEVER_WITHIN_A_TEXT = ("condition", "cond", "subject", "participant")
_ADVICE = "Each word should stand once. If several columns name a text, give them all: --set id=item,condition."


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
    ids = _id_columns(table, settings.id)
    texts: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        parts = [row.cells.get(column, "").strip() for column in ids] or [table.name]
        if not all(parts):
            raise row.error("the text's id is empty.")
        texts["/".join(parts)].append(row)
    if settings.id is None and len(texts) == len(table.cells) > 1:
        raise InputError(f"{table.source}: {ids[0]!r} differs for every word. Name the text's id with --set id=COLUMN.")

    order = _order_column(table, settings.order, texts.values())
    for item, text in texts.items() if order is None else ():
        for before, after in pairwise(text):
            if before.number != after.number - 1:
                raise after.error(f"text {item!r} starts again. {_ADVICE}")
    for column in filter(None, map(table.find, () if settings.id else _NEVER_WITHIN_A_TEXT)):
        if mixed := next((text for text in texts.values() if _varies(text, column)), None):
            raise mixed[0].error(f"{column!r} changes within the text that starts here. {_ADVICE}")
    by = ", ".join(ids) or "no id column"
    log.info("%s: %d texts, by %s, in the order of %s", table.source, len(texts), by, order or "the rows")

    if order is not None:
        for item, text in texts.items():
            text.sort(key=lambda row: _position(row, order))
            for before, after in pairwise(text):
                if _position(before, order) == _position(after, order):
                    raise after.error(f"text {item!r} has a second word at {order} {after.cells[order]}. {_ADVICE}")
    return texts


def _id_columns(table: Table, chosen: str | None) -> list[str]:
    if chosen:
        return [table.require("id", name) for name in chosen.split(",")]
    if usual := table.find(*_TEXT_ID):
        return [usual]
    for column in table.columns if chosen is None else ():
        if _PERHAPS_TEXT_ID.fullmatch(normal(column)) and 1 < len(table.cells[column].unique()) < len(table.cells):
            raise InputError(
                f"{table.source}: does {column!r} tell the texts apart? "
                f"If so, use --set id={quote(column)}. To score all the words as one text, use --set id="
            )
    return []


def _order_column(table: Table, chosen: str | None, texts: Collection[list[Row]]) -> str | None:
    if chosen is not None:
        return table.require("order", chosen) if chosen else None
    numbering = (
        column
        for column in filter(None, map(table.find, _PERHAPS_ORDER))
        if all(_numbers_in_a_row(text, column) for text in texts)
    )
    return table.find(*_ORDER) or next(numbering, None)


def _numbers_in_a_row(text: list[Row], column: str) -> bool:
    """Whether the words have consecutive numbers, in any order."""
    numbers = {int(cell) for row in text if re.fullmatch(r"[0-9]{1,18}", cell := row.cells.get(column, "").strip())}
    return len(numbers) == len(text) == max(numbers) - min(numbers) + 1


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
