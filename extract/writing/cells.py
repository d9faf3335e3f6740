"""The columns that several studies of generated text read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.data.literals import parse_literal
from logitbook.extract.data.table import Row, Table
from logitbook.extract.data.values import as_text
from logitbook.extract.options import parse_list
from logitbook.extract.rows import Cell, Rows
from logitbook.extract.templates import slots
from logitbook.extract.writing.files import as_json
from logitbook.extract.writing.settings import WritingSettings
from logitbook.store.errors import InputError
from logitbook.store.text.syntax import SHOULD_BE_A_TREE, pruned

OUTPUT_COLUMNS = ("output", "generation", "prediction", "response", "completion", "hypothesis")
KEYWORD_COLUMNS = ("keywords", "concepts")
# An analysis would take a user's column of such a name for the study's own.
RESERVED = ("decoder", "reference", "references", "output_parse")
_MOST_WORDS_A_LONE_KEYWORD = 2
_ANSWERS_KEY = r"""["'](answer_start|aliases)["']:"""  # SQuAD's and TriviaQA's
_CONDITIONS = ("method", "shots", "leakage")


def factors(rows: Rows, cell: Cell, own: Mapping[str, str]) -> dict[str, str]:
    """For a built-in study, whose given texts lack some of its conditions."""
    return rows.factors(cell, own, (*RESERVED, *_CONDITIONS))


def references(cell: str) -> list[str] | None:
    """If the cell holds a list of them."""
    listed = parse_list(cell) if re.fullmatch(r"""\s*\[\s*["'].*\]\s*""", cell, re.DOTALL) else None
    return list(map(as_text, listed)) if isinstance(listed, list) and listed != [cell.strip()] else None


def with_listed_references(table: Table, column: str) -> Table:
    """Lists of numbers and objects of answers become lists of texts. A text such as `[4, 5]` stays one text."""
    is_typed = column in table.odd
    if is_typed and table.odd[column].is_error:
        return table
    if not is_typed and not pc.any(pc.match_substring_regex(table.cells[column], _ANSWERS_KEY)).as_py():
        return table

    def listed(index: int, cell: str | None) -> str | None:
        if not cell or not cell.startswith(("[", "{")):
            return cell
        value = parse_literal(cell)
        if not re.search(_ANSWERS_KEY, cell) and not (is_typed and value is not None):
            return cell
        if (answers := _answers(value)) is None:
            if not is_typed and "answer_start" not in cell:  # JSON that the model is to write may have aliases too.
                return cell
            advice = "Name another column with --set reference=COLUMN. For none, use --set reference="
            raise table.cell_error(column, index, f"is neither a text nor a list of texts. {advice}")
        return as_json(answers) if answers else None

    texts = pa.array([listed(*one) for one in enumerate(table.cells[column].to_pylist())], pa.large_string())
    odd = {name: cell for name, cell in table.odd.items() if name != column}
    return replace(table, cells=table.cells.set_column(table.columns.index(column), column, texts), odd=odd)


def _answers(value: object) -> list[str] | None:
    match value:
        case {"text": list(texts), "answer_start": _}:
            return _answers(texts)
        case {"value": str(text), "aliases": list(aliases)}:
            return _answers([text, *(alias for alias in aliases if alias != text)])
        case [*entries]:
            texts = [
                one.get("text", one) if isinstance(one, dict) and "answer_start" in one else one for one in entries
            ]
            return None if any(isinstance(text, list | dict) for text in texts) else list(map(as_text, texts))
    return None


def filled(rows: Rows, setting: str, *usual: str) -> Callable[[Row], str]:
    """A reader of a column or template that no row may leave empty."""
    template = rows.text(setting, *usual)

    def read(row: Row) -> str:
        if not (text := template.fill(row)).strip():
            raise row.error(f"the cell for the {setting.replace('_', ' ')} is empty.")
        return text

    return read


def outputs(rows: Rows) -> Callable[[Row], str]:
    """An output may be empty."""
    return rows.text("output", *OUTPUT_COLUMNS).fill


def output_columns(table: Table, settings: WritingSettings) -> list[str | None]:
    return named_columns(table, settings.output) if settings.output else [table.find(*OUTPUT_COLUMNS)]


def named_columns(table: Table, chosen: str) -> list[str | None]:
    """Those that a setting names, alone or in a template. None stands for one that the table lacks."""
    return [table.find(name) for name in slots(chosen) or [chosen]]


def keywords(row: Row, cell: str) -> list[str]:
    """From a list, or from words with commas, semicolons or bars between them."""
    listed = parse_list(cell) if cell.lstrip().startswith("[") else re.split(r"[,;|]", cell)
    if not isinstance(listed, list) or not (words := [text for word in listed if (text := as_text(word).strip())]):
        raise row.error("there are no keywords.")
    if words == [cell.strip()] and len(cell.split()) > _MOST_WORDS_A_LONE_KEYWORD:
        raise row.error(f"put commas between the keywords. If they are one phrase, write {as_json(words)}.")
    return words


def stored_keywords(row: Row, cell: str) -> str:
    return as_json(keywords(row, cell))


def whole_number(row: Row, name: str, cell: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}([.,]0+)?", cell.strip()):
        raise row.error(f"the {name} should be a whole number, not {cell!r}.")
    return int(re.split(r"[.,]", cell)[0])


def checked_parse(row: Row, name: str, parse: str) -> str:
    try:
        pruned(parse, 0)
    except InputError:
        raise row.error(f"{name} {SHOULD_BE_A_TREE}") from None
    return parse
