"""Tables as CSV and LaTeX, in which a user's text stays text."""

import csv
import io
from typing import Any

import polars as pl

_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After \\ they would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | dict.fromkeys(map(chr, range(32)), " ")
)


def cell(value: Any) -> str:
    """As a reader sees it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z,.3f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.1e}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) and abs(value) > 9999 else str(value)


def as_csv(frame: pl.DataFrame) -> str:
    """Numbers are exact. A text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(value: Any) -> Any:
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value

    text = io.StringIO()
    # Quoted throughout, because a spreadsheet may also split at semicolons or tabs.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(inert, row) for row in [frame.columns, *frame.rows()])
    return "\N{BYTE ORDER MARK}" + text.getvalue()  # Without it Excel does not read UTF-8.


def as_latex(frame: pl.DataFrame) -> str:
    """A tabular for the booktabs package."""

    def typeset(value: Any) -> str:
        text = cell(value).translate(_LATEX)
        return "$-$" + text[1:] if isinstance(value, int | float) and value < 0 else text

    header, *rows = (" & ".join(map(typeset, row)) + r" \\" for row in [frame.columns, *frame.rows()])
    alignment = "".join("r" if dtype.is_numeric() else "l" for dtype in frame.dtypes)
    opening = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
