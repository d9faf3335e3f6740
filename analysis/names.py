"""How users name their columns."""

import re

ITEM_COLUMNS = ("item", "item_id", "id")


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
