"""How users name their columns."""

import re
from collections.abc import Iterable
from functools import lru_cache

ITEM_COLUMNS = ("item", "item_id", "id")


@lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """A column's name without the differences that people do not mean: case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def item_among(ids: list[str]) -> list[str]:
    """Of several columns that name a text, such as item and condition, those that its versions share. Else none."""
    ids = list(map(normal, ids))
    kept = [name for name in ITEM_COLUMNS if name in ids][:1] or [n for n in ids if n not in ("condition", "cond")]
    return [] if kept == ids else kept


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Each name as it is spelled, by its normal form."""
    return {normal(name): name for name in names}
