"""How large an input may be. Each limit is checked before the memory that it guards is spent."""

from logitbook.store.errors import InputError

MOST_FILE_BYTES = 2_000_000_000  # on disk, and once unpacked
MOST_WORKBOOK_BYTES = 500_000_000  # unpacked
MOST_WORKBOOK_CELLS = 50_000_000
MOST_STUDY_FILE_BYTES = 2_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 200_000_000
MOST_TEXT_CHARACTERS = 10_000_000
MOST_TEMPLATE_CHARACTERS = 1_000_000
MOST_FACTORS = 100
MOST_COMBINATIONS = 100_000
MOST_CROSSED_ROWS = 10_000_000
MOST_CROSSED_BYTES = 10_000_000_000


def require_within(limit: int, amount: float, unit: str, subject: object) -> None:
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 1e18 else "countless"
        raise InputError(f"{subject} has {shown} {unit}, and the limit is {limit:,}.")


def require_grid(n_rows: int, n_columns: int, source: object) -> None:
    require_within(MOST_COLUMNS, n_columns, "columns", source)
    require_within(MOST_CELLS, n_rows * n_columns, "cells or more", source)
