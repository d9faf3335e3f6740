"""The answer that a user's pattern finds in each output."""

import re

import duckdb
import polars as pl

from logitbook.store.errors import InputError
from logitbook.store.instances import in_memory

_ESCAPE_COUNT_OR_BRACE = re.compile(r"\\[pPxb]\{[^{}]*\}|\\.|\{ *\d+ *(?:, *\d* *)?\}|([{}])", re.DOTALL)
_GROUPS_IN_DUCKDB = 9


def answers(pattern: str | None, texts: pl.Series) -> pl.Series:
    """The first group that took part in the match, or else the whole match. Null where it does not match.

    A pattern is checked by RE2 before anything is generated. Polars matches it wherever it can, since only its `\\w`
    and `\\b` know other alphabets than the English one. RE2 takes the rest, so no checked pattern fails here.
    """
    if not pattern:
        return texts.alias("answer")
    try:
        found = _by_polars(pattern, texts)
    except pl.exceptions.PolarsError:
        found = _by_re2(pattern, texts)
    return found.str.strip_chars().alias("answer")


def _by_polars(pattern: str, texts: pl.Series) -> pl.Series:
    pattern = _ESCAPE_COUNT_OR_BRACE.sub(_as_re2_reads_it, pattern)
    groups = texts.str.extract_groups(pattern).struct.unnest().get_columns()
    return pl.select(pl.coalesce(*groups, texts.str.extract(pattern, 0))).to_series()


def _as_re2_reads_it(piece: re.Match[str]) -> str:
    """To RE2, a brace that holds no count is plain text, and an escaped angle bracket is no word's edge."""
    return piece[0][1] if piece[0] in (r"\<", r"\>") else "\\" * bool(piece[1]) + piece[0]


def _by_re2(pattern: str, texts: pl.Series) -> pl.Series:
    groups = "".join(f"nullif(regexp_extract(text, $1, {n + 1}), ''), " for n in range(_GROUPS_IN_DUCKDB))
    query = f"SELECT if(regexp_matches(text, $1), coalesce({groups}regexp_extract(text, $1)), NULL) FROM texts"
    with in_memory() as connection:
        try:
            connection.register("texts", texts.to_frame("text").to_arrow())
            return connection.sql(query, params=[pattern]).pl().to_series()
        except duckdb.Error as error:
            raise InputError(f"The pattern {pattern!r} cannot be used: {error}") from None
