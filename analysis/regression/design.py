"""From a table and formulas to the rows that all of them can use, and their design matrices."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import formulaic
import numpy as np
import polars as pl
from formulaic.parser.types import Term

from logitbook.analysis.frames import column, holds_numbers, numbers
from logitbook.analysis.regression.formula import FUNCTIONS, Formula, alias, shown, spelled
from logitbook.store.errors import InputError, first_line

log = logging.getLogger(__name__)

MOST_LEVELS = 500
MOST_COLUMNS = 10_000
MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Design:
    outcome: np.ndarray
    predictors: np.ndarray  # [rows, terms]
    terms: list[str]


def variables(table: pl.DataFrame, formulas: Sequence[Formula]) -> pl.DataFrame:
    """The formulas' columns under the formulas' spellings, as numbers or as categories."""
    chosen: dict[str, pl.Series] = {}
    for formula in formulas:
        for name in formula.variables:
            values = column(table, name)
            is_computed = name in formula.response or name in formula.operands
            is_number = is_computed or (holds_numbers(values) and name not in formula.categories)
            chosen[name] = numbers(values) if is_number else _category(values)
    return pl.DataFrame(chosen)


def _category(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested() or values.n_unique() > MOST_LEVELS:
        raise InputError(
            f"{values.name!r} is no number, and as a category it has more than {MOST_LEVELS} levels. "
            "For participants or items, use --cluster."
        )
    return values if values.dtype.is_numeric() else values.cast(pl.String)


def complete_rows(table: pl.DataFrame) -> pl.Series:
    """Which rows have every value. The others are counted aloud."""
    complete = table.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    if not complete.all():
        gaps = ", ".join(f"{values.null_count():,} have no {values.name}" for values in table if values.has_nulls())
        log.warning("%s of %s rows are left out: %s.", f"{(~complete).sum():,}", f"{len(table):,}", gaps)
    return complete


def matrix(terms: str, table: pl.DataFrame) -> Any:
    quoted = {name: alias(name) for name in table.columns if alias(name) in terms}
    table = table.rename(quoted).hstack([values for values in table if values.name in quoted.keys() - FUNCTIONS])
    with _building(terms):
        sample = _one_of_each(table)
        parsed = formulaic.Formula(terms)
        products = [term.factors for term in getattr(parsed, "rhs", parsed)]
        factors = {factor for own in products for factor in own if factor.kind.value != "constant"}
        widths = {factor: _built([Term([factor])], sample).shape[1] for factor in factors}
        width = sum(prod(widths.get(factor, 1) for factor in own) for own in products)
        if width > MOST_COLUMNS or len(table) * width > MOST_CELLS:
            raise InputError(
                f"{shown(terms)!r} has up to {width:,} columns of {len(table):,} rows. "
                f"The limits are {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells."
            )
        return _built(parsed, table)


def _built(terms: Any, table: pl.DataFrame) -> Any:
    context = {"abs": np.abs, "sqrt": np.sqrt}
    return formulaic.model_matrix(terms, table.to_pandas(), context=context, na_action="ignore")


@contextmanager
def _building(terms: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, TypeError, LookupError) as error:
        raise InputError(f"Cannot build the terms {shown(terms)!r}: {spelled(first_line(error))}") from None


def make_design(formula: Formula, table: pl.DataFrame) -> Design:
    outcome, predictors = matrix(formula.fixed, table)
    if not 0 < (width := predictors.shape[1]) < len(table):
        limit = "It needs at least one term, and more rows than terms"
        raise InputError(f"The design has {len(table):,} complete rows and {width:,} terms. {limit}.")
    if outcome.shape[1] != 1:
        raise InputError("The left of ~ should give one number for each row.")
    for name, values in (*outcome.items(), *predictors.items()):
        if wrong := np.count_nonzero(~np.isfinite(values.to_numpy(float))):
            raise InputError(
                f"{spelled(name)} is not finite in {wrong:,} rows, as a logarithm is at 0. Leave them out first."
            )
    design = Design(outcome.to_numpy(float)[:, 0], predictors.to_numpy(float), list(map(spelled, predictors.columns)))
    _require_independent(design)
    return design


def _one_of_each(table: pl.DataFrame) -> pl.DataFrame:
    """A few rows with every level of every category, to learn the design's width before it is built."""
    categories = [column(table, own.name).is_first_distinct() for own in table if own.n_unique() <= MOST_LEVELS]
    return table.filter(pl.any_horizontal(pl.int_range(pl.len()) < 100, *categories))


def _require_independent(design: Design) -> None:
    lengths = np.linalg.norm(design.predictors, axis=0)
    left = np.abs(np.diagonal(np.linalg.qr(design.predictors, mode="r")))
    if len(dependent := np.flatnonzero(left <= 1e-8 * lengths)):
        raise InputError(f"The term {design.terms[dependent[0]]} is constant or follows from the others. Leave it out.")
