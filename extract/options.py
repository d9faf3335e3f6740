"""A multiple-choice file's options and right answers, in the ways that such files are written."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product, takewhile
from shlex import quote
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Literal

from logitbook.extract.data.literals import parse_literal
from logitbook.extract.data.table import Row, Table
from logitbook.extract.data.values import as_text
from logitbook.extract.rows import Rows
from logitbook.extract.settings import Settings, setting
from logitbook.store.errors import InputError
from logitbook.store.text.names import spellings

QUESTION_COLUMNS = ("question", "question_stem")
ANSWER_COLUMNS = ("answer", "answerKey", "answer_key", "correct", "gold", "label")
OPTION_COLUMNS = ("choices", "options", "endings")


Labelled = dict[str, str]  # each option's text, in order, by its label


@dataclass(frozen=True, kw_only=True)
class QuestionColumns(Settings):
    question: str | None = setting(None, "The question's column (default: question or question_stem)")
    choices: str | None = setting(None, "A column with a list of options, or their columns joined by commas")
    answer: str | None = setting(None, "The right answer's column (default: answer, answerKey, label...)")
    answer_format: Literal["auto", "text", "letter", "from-0", "from-1"] = setting(
        "auto", "How the answer names its option; auto refuses a file that can be read in two ways"
    )


def _by_text(answer: str, options: Labelled) -> str | None:
    texts = list(options.values())
    loosely = [text for text in texts if text.strip().lower() == answer.lower()]
    return answer if answer in texts else loosely[0] if len(loosely) == 1 else None


def _by_number(first: int) -> Callable[[str, Labelled], str | None]:
    return lambda answer, options: {str(number): text for number, text in enumerate(options.values(), first)}.get(
        answer
    )


_FORMATS: dict[str, Callable[[str, Labelled], str | None]] = {
    "text": _by_text,
    "letter": lambda answer, options: options.get(answer.upper().strip("().")),
    "from-0": _by_number(0),
    "from-1": _by_number(1),
}


class Options:
    def __init__(self, rows: Rows, chosen: str | None, answer: str | None, answer_format: str) -> None:
        table = rows.table
        names = chosen.split(",") if chosen else [table.find(*OPTION_COLUMNS) or ""]
        if names == [""]:
            names = _option_columns(table, answer)
        self._columns = [column for name in names if (column := rows.claim(table.find(name)))]
        if not self._columns or len(self._columns) < len(names):
            raise table.missing(repr(chosen) if chosen else "'choices', and none such as A, B, C", "choices")
        for column in self._columns if len(self._columns) > 1 else ():
            table.require_text(column)
        self._answer = answer or ""
        formats = list(_FORMATS) if answer_format == "auto" else [answer_format]
        self._read = self._only_reading(rows, formats) if answer else lambda answer, options: None

    @staticmethod
    def are_in(table: Table, chosen: str | None) -> bool:
        return bool(chosen or table.find(*OPTION_COLUMNS) or _option_columns(table))

    def of(self, row: Row) -> tuple[list[str], str | None]:
        """The options' texts, and the text of the right one."""
        options = self._options(row)
        return list(options.values()), self._read(row.cells.get(self._answer, "").strip(), options)

    def _only_reading(self, rows: Rows, formats: list[str]) -> Callable[[str, Labelled], str | None]:
        """Find the format that fits every row. Several may fit, if they agree on all the answers."""
        readings: dict[str, list[str]] = {name: [] for name in formats}
        for row in rows.table:
            answer, options = row.cells.get(self._answer, "").strip(), self._options(row)
            right = {name: text for name in readings if (text := _FORMATS[name](answer, options)) is not None}
            if not right:
                raise row.error(f"the answer {answer!r} names none of the options (read as: {', '.join(readings)}).")
            readings = {name: readings[name] for name in right}
            for name, text in right.items():
                readings[name].append(text)
        first, *others = readings
        if any(readings[other] != readings[first] for other in others):
            raise InputError(
                f"{rows.table.source}: the column {self._answer!r} can be read as {' or '.join(readings)}. "
                f"Say which, as in --set answer_format={first}."
            )
        return _FORMATS[first]

    def _options(self, row: Row) -> Labelled:
        if len(self._columns) > 1:
            cells = [row.cells.get(column) for column in self._columns]
            if None in cells[: len(list(filter(None, cells)))]:
                raise row.error(f"the option in column {self._columns[cells.index(None)]!r} is empty.")
            listed: Any = list(filter(None, cells))
        else:
            listed = parse_list(row.cells.get(self._columns[0], ""))
        pairs = _labelled(listed)
        if any(isinstance(text, list | tuple | set | dict) for _, text in pairs) or _are_scores(pairs):
            raise row.error("the options should be a list of texts, or objects with a `label` and a `text`.")
        options = {as_text(label).upper(): as_text(text) for label, text in pairs}
        if len(options) < max(len(pairs), 2):
            raise row.error(
                "a question needs at least two options, each with its own label, as a list or separated by |."
            )
        return options


def _option_columns(table: Table, answer: str | None = None) -> list[str]:
    """A run such as A, B, C or option_1, option_2, with no gap."""
    spelling = spellings(column for column in table.columns if column != answer)
    stems = [stem + gap for stem in ("choice", "option", "ending", "answer") for gap in ("", "_")]
    for stem, marks in [*product(stems, [ascii_lowercase, range(100), range(1, 100)]), ("", ascii_lowercase)]:
        possible = [f"{stem}{mark}" for mark in marks]
        run = [spelling[name] for name in takewhile(spelling.__contains__, possible)]
        if len(run) < 2:
            continue
        if stray := [spelling[name] for name in possible[len(run) + 1 : len(run) + 2] if name in spelling]:
            raise InputError(
                f"{table.source}: the options' columns skip from {run[-1]!r} to {stray[0]!r}. "
                f"Name them all, as in --set choices={quote(','.join(run + stray))}."
            )
        return run
    return []


def parse_list(text: str) -> Any:
    listed = parse_literal(text)
    return [option.strip() for option in text.split("|")] if listed is None else listed


def _labelled(listed: Any) -> list[tuple[Any, Any]]:
    match listed:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return list(zip(labels, texts, strict=True))
        case {"text": list(texts)}:
            return _labelled(texts)
        case dict():
            return list(listed.items())
        case [*entries] if all(isinstance(entry, dict) and {"label", "text"} <= set(entry) for entry in entries):
            return [(entry["label"], entry["text"]) for entry in entries]
        case [*texts]:
            return [(ascii_uppercase[index : index + 1] or f"#{index}", text) for index, text in enumerate(texts)]
    return []


def _are_scores(pairs: list[tuple[Any, Any]]) -> bool:
    """As in BIG-bench's {"Paris": 1, "Rome": 0}, where the texts are the keys."""
    labels = "".join(as_text(label) for label, _ in pairs).upper()
    return {text for _, text in pairs} == {0, 1} and not ascii_uppercase.startswith(labels)
