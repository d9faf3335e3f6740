"""A table with one word a row, grouped into texts."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import chain, pairwise, product
from shlex import quote

from logitbook.extract.data.table import Row, Table
from logitbook.store.errors import InputError
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

_TEXT_ID = ("text_id", "story_id", "story", "item_id", "item", "sentence_id", "sent_id", "id")
_ORDER = ("position", "word_position", "word_index", "word_number", "word_num", "zone")
# These may mean something else: the order in which texts were shown, or the sentences of one story.
_PERHAPS_ORDER = ("word_order", "order", "word_nr", "word_no")
_WORD_ID = "word_id"  # the word's place in its text, or in a lexicon
_PERHAPS_TEXT_ID = re.compile(
    r"(passage|doc|document|article|paragraph|trial|sent|sentence|text|story|stim|stimulus|item)_?(id|no|nr|num|number|index)?"
)
_NEVER_WITHIN_A_TEXT = ("condition", "cond", "subject", "participant")
_PARTS_OF_A_TEXT = re.compile("sent|line|paragraph|page|screen")
_ADVICE = "Each word should stand once. If several columns name a text, give them all: --set id=item,condition."


def varies(text: list[Row], column: str) -> bool:
    return any(row.cells.get(column) != text[0].cells.get(column) for row in text)


def texts_of(table: Table, word: str, chosen_ids: str | None, chosen_order: str | None) -> dict[str, list[Row]]:
    """Each in reading order."""
    ids = _id_columns(table, chosen_ids)
    texts: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        parts = [row.cells.get(column, "").strip() for column in ids] or [table.name]
        if not all(parts):
            raise row.error("the text's id is empty.")
        texts["/".join(parts)].append(row)
    if chosen_ids is None and len(texts) == len(table.cells) > 1:
        raise InputError(
            f"{table.source}: {ids[0]!r} differs for every word. Name the text's id with --set id=COLUMN, "
            f"or score each word alone with --set text={quote(word)}."
        )

    order = _order_column(table, chosen_order, texts.values())
    for item, text in texts.items() if order is None else ():
        for before, after in pairwise(text):
            if before.number != after.number - 1:
                raise after.error(f"text {item!r} starts again. {_ADVICE}")
    if order is None and chosen_order is None:
        _require_one_numbering(table, word, texts.values())
        _ask_about_word_ids(table, texts.values())
    for column, text in product(filter(None, map(table.find, _NEVER_WITHIN_A_TEXT)), texts.values()):
        # Ids that the user chose are trusted, unless the text's first word comes again just where this changes.
        changes = (after for before, after in pairwise(text) if varies([before, after], column))
        if any(not chosen_ids or row.cells.get(word) == text[0].cells.get(word) for row in changes):
            raise text[0].error(f"{column!r} changes within the text that starts here. {_ADVICE}")
    by = ", ".join(ids) or "no id column"
    log.info("%s: %d texts, by %s, in the order of %s", table.source, len(texts), by, order or "the rows")

    if order is not None:
        for item, text in texts.items():
            text.sort(key=lambda row: _position(row, order))
            for before, after in pairwise(text):
                if _position(before, order) == _position(after, order):
                    raise after.error(f"text {item!r} has a second word at {order} {after.cells[order]}. {_ADVICE}")
    return texts


def _require_one_numbering(table: Table, word: str, texts: Collection[list[Row]]) -> None:
    """Words that are counted from the start again begin another text, unless they begin a sentence or a page."""
    parts = [column for column in table.columns if _PARTS_OF_A_TEXT.search(normal(column))]
    numberings = filter(None, map(table.find, [*_PERHAPS_ORDER, _WORD_ID]))
    for column, text in product([column for column in numberings if not _is_lexicon(table, column, word)], texts):
        if len(text) > 1 and _numbers_in_a_row(text[:2], column):
            for before, after in pairwise(text):
                starts_part = any(varies([before, after], part) for part in parts)
                if after.cells.get(column) == text[0].cells[column] and not starts_part:
                    raise after.error(f"{column!r} starts again. {_ADVICE} To read on, use --set order=")


def _is_lexicon(table: Table, column: str, word: str) -> bool:
    """Whether each number always stands for the same word."""
    return len(table.cells.group_by([column, word]).aggregate([])) == len(table.cells[column].unique())


def _ask_about_word_ids(table: Table, texts: Collection[list[Row]]) -> None:
    if (column := table.find(_WORD_ID)) and all(_numbers_in_a_row(text, column) for text in texts):
        for before, after in chain.from_iterable(map(pairwise, texts)):
            if _position(after, column) < _position(before, column):
                raise after.error(
                    f"does {column!r} give the words' order? If so, use --set order={quote(column)}. "
                    "To keep the rows' order, use --set order="
                )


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
