"""Plain tables: their columns by name, and their numbers however they were saved."""

from collections.abc import Collection
from typing import Any

import polars as pl

from logitbook.store.errors import InputError, unknown
from logitbook.store.text.names import ITEM_COLUMNS, normal, spellings
from logitbook.store.text.numerals import read_numbers

PARTICIPANT_COLUMNS = ("participant", "subject", "subj")
_NO_LABEL = ["", "na", "n/a", "#n/a", "nan"]
_GAPS = ["NA", "#N/A"]  # as R and Excel write them. `none` or `null` may well name a condition.
_STIMULI = {
    *("word", "token", "lemma", "string", "stimulus", "stim", "target", "prime", "cue"),
    *("text", "sentence", "context", "continuation", "prompt"),
}


def as_frame(data: Any, *, with_index: bool = True) -> pl.DataFrame:
    """From a polars or pandas frame, an Arrow table, a dict of columns or a list of dicts.

    The named levels of a pandas index become columns.
    """
    try:
        if hasattr(data, "iloc"):
            if with_index and (levels := [name for name in data.index.names if name not in (None, *data.columns)]):
                data = data.reset_index(levels)
            # A column of objects may mix numbers and texts.
            data = data.astype(dict.fromkeys(data.columns[data.dtypes == "object"], "string"))
        return pl.DataFrame(data, infer_schema_length=None, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The table cannot be read: {error}") from None


def find(table: pl.DataFrame, *names: str) -> str | None:
    """The table's own spelling of the first of these columns that it has."""
    known = spellings(table.columns)
    return next((name if name in table else known[normal(name)] for name in names if normal(name) in known), None)


def require(table: pl.DataFrame, *names: str) -> str:
    if (found := find(table, *names)) is None:
        raise InputError(unknown("column", names[0], table.columns))
    return found


def column(table: pl.DataFrame, *names: str) -> pl.Series:
    found = require(table, *names)
    return table[found].alias(free_name(found))


def free_name(name: str, taken: Collection[str] = ()) -> str:
    """factor_NAME, where the name is taken or Polars would read it as a pattern for other names."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"factor_{name}" if is_pattern or name in taken else name


def _parsed(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    parsed, wrong = read_numbers(texts.cast(pl.String).to_arrow())
    return pl.Series(texts.name, parsed), pl.Series(texts.name, wrong)


def holds_numbers(values: pl.Series) -> bool:
    """Text counts if most of it is numbers: one `NA` must not turn reading times into categories."""
    if values.dtype != pl.String:
        return values.dtype.is_numeric()
    parsed, wrong = _parsed(values)
    numerals = parsed.is_not_null() | values.str.contains(r"^\s*-?[\d.,]+\s*$").fill_null(False)
    return numerals.sum() > (wrong & ~numerals).sum()


def numbers(values: pl.Series) -> pl.Series:
    """As floats, with null for what is missing."""
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        parsed = values.cast(pl.Float64)
        wrong = parsed.is_infinite()
    elif values.dtype.is_nested():
        raise InputError(f"The column {values.name!r} holds lists or maps, not numbers.")
    else:
        parsed, wrong = _parsed(values)
        wrong |= parsed.is_infinite()
    if wrong.any():
        row = wrong.arg_true()[0]
        raise InputError(
            f"Row {row + 1} of the column {values.name!r} is {values[row]!r}, which is not plainly a finite number."
        )
    return parsed.fill_nan(None)


def with_gaps(table: pl.DataFrame) -> pl.DataFrame:
    """NA as an empty cell. In a column of stimuli, such as `word` or `previous_word`, it is a text like any other."""

    def read(values: pl.Series) -> pl.Series:
        if values.dtype != pl.String or not (is_gap := values.is_in(_GAPS).fill_null(False)).any():
            return values
        name = normal(values.name.replace(".", "_"))
        is_stimulus = name in ITEM_COLUMNS or name.split("_")[-1] in _STIMULI
        return values if is_stimulus and not holds_numbers(values) else values.set(is_gap, None)

    return pl.DataFrame(list(map(read, table)))


def class_codes(truth: pl.Series, predicted: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Labels as numbers, with 1 and 1.0 as one label. A missing prediction is a wrong one."""
    is_absent = truth.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(_NO_LABEL).fill_null(False)
    truth = truth.cast(pl.String).set(is_absent, None) if is_absent.any() else truth
    if all(holds_numbers(labels) or labels.dtype == pl.Boolean for labels in (truth, predicted.drop_nulls())):
        truth, predicted = (
            _parsed(labels)[0].cast(pl.String).fill_null(labels.cast(pl.String)) for labels in (truth, predicted)
        )
    codes = (
        pl.concat([truth.cast(pl.String), predicted.cast(pl.String).alias(truth.name)]).rank("dense").cast(pl.Float64)
    )
    return codes[: len(truth)], codes[len(truth) :].fill_null(0)


def with_versions_as_one_item(table: pl.DataFrame) -> pl.DataFrame:
    """A view calls a text "1/ambiguous" if item and condition name it, and has the user's item in `factor_item`."""
    if not {"item", "factor_item"} <= set(table.columns) or table["item"].dtype != pl.String:
        return table
    own = pl.col("factor_item").cast(pl.String)
    return table.with_columns(
        item=pl.when(pl.col("item").str.split("/").list.contains(own)).then(own).otherwise("item")
    )
