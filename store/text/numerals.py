"""Numbers as people and spreadsheets write them. A column has one decimal mark, and 1,234 alone does not show which."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

type Column = pa.Array | pa.ChunkedArray

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "."])
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GAP = r"[ \x{a0}\x{202f}']"
_SPACED = rf"^[-+]?[1-9]\d{{0,2}}({_GAP}\d{{3}})+([.,]\d+)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def read_numbers(texts: Column) -> tuple[Column, Column]:
    """(The numbers, whether each text is neither a number nor a way of writing that one is missing)"""
    distinct = texts.unique()
    positions = pc.index_in(texts, distinct)
    numbers, wrong = _read_each(distinct)
    return numbers.take(positions), wrong.take(positions)


def _read_each(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    texts = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), "\N{MINUS SIGN}", "-")
    for word, digit in {"true": "1", "false": "0"}.items():
        texts = pc.if_else(pc.equal(texts, word), digit, texts)
    is_missing = pc.or_(pc.is_null(texts), pc.is_in(texts, _MISSING))
    if _any_holds(texts, _GAP):
        texts = pc.if_else(_fits(texts, _SPACED), pc.replace_substring_regex(texts, _GAP, ""), texts)
    if _any_holds(texts, ","):
        texts = _with_points(texts)
    numbers = pc.if_else(_fits(texts, _PLAIN), texts, None).cast(pa.float64())
    return numbers, pc.and_not(pc.is_null(numbers), is_missing)


def has_separators(texts: Column) -> bool:
    """Whether a number among them is written as no program would."""
    return _any_holds(texts, rf"\d(,|{_GAP})\d")


def doubtful_point(columns: Sequence[Column]) -> tuple[int, int] | None:
    """The column and row of a number such as 1.200, in a table that otherwise has only decimal commas."""

    def shown(mark: str, other: str) -> bool:
        return any(_any_holds(texts, f"[{mark}]") and pc.any(_shows(texts, mark, other)).as_py() for texts in columns)

    if shown(",", ".") and not shown(".", ","):
        for column, texts in enumerate(columns):
            if (row := pc.index(pc.and_not(_fits(texts, _EITHER), _fits(texts, ",")), True).as_py()) >= 0:
                return column, row
    return None


def _any_holds(texts: Column, pattern: str) -> bool:
    return bool(pc.any(_fits(texts, pattern)).as_py())


def _with_points(texts: Column) -> Column:
    """Null for a text such as 1,234 or 1.234 that the rest of the column does not settle."""
    comma, point = _shows(texts, ",", "."), _shows(texts, ".", ",")
    either = _fits(texts, _EITHER)
    has_comma, has_point = (pc.any(shown).as_py() for shown in (comma, point))
    if has_comma and not has_point:
        comma = pc.or_(comma, pc.and_(either, pc.match_substring(texts, ",")))
        texts = pc.if_else(pc.and_not(either, comma), None, texts)
    elif has_point and not has_comma:
        point = pc.or_(point, either)
    swapped = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    return pc.if_else(comma, swapped, pc.if_else(point, pc.replace_substring(texts, ",", ""), texts))


def _shows(texts: Column, mark: str, other: str) -> Column:
    """Which texts are numbers only if `mark` is the decimal one."""
    decimal = rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?$"
    return pc.and_not(_fits(texts, decimal), _fits(texts, _EITHER))


def _fits(texts: Column, pattern: str) -> Column:
    return pc.match_substring_regex(texts, pattern).fill_null(False)
