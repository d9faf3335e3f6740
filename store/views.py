"""The public views, with one column for each factor in the store."""

import re
from collections import defaultdict
from collections.abc import Collection
from importlib.resources import files

import duckdb

from logitbook.store.factors import factor_columns

_NAMES, _REST = ((files("logitbook.store") / name).read_text(encoding="utf-8") for name in ("names.sql", "views.sql"))
_VIEWS = {match[1]: match[0] for match in re.finditer(r"^CREATE .*? VIEW (\w+).*?;$", _REST, re.MULTILINE | re.DOTALL)}
PUBLIC_VIEWS = [name for name in _VIEWS if not name.startswith("named_")]
OWN_VIEWS = re.findall(r"^CREATE .*? VIEW (\w+)", _NAMES + _REST, re.MULTILINE)
_UNNAMED_USE = re.compile("information_schema|duckdb_|sqlite_|pg_|pragma|show|query")

# A factor with one of these names is shown as factor_NAME, in every view alike.
_FIXED_COLUMNS = {
    *("run", "model", "item", "trial_id", "request_id", "factors", "context", "continuation", "messages", "stored"),
    *("logprob", "n_tokens", "n_bytes", "n_cut", "merged_join", "has_unknown", "has_special"),
    *("position", "token", "token_id", "logit", "logits", "log_normalizer", "rank", "entropy", "word_end_logprob"),
    *("char_start", "char_end"),
}
_FIXED_WORD_COLUMNS = _FIXED_COLUMNS | {"word", "surprisal_bits", "surprisal_corrected_bits"}
_FIXED_GENERATION_COLUMNS = _FIXED_COLUMNS | {
    *("sample", "prompt", "text", "thinking", "finish_reason", "max_new_tokens", "temperature", "top_k", "top_p"),
    *("typical_p", "eta", "min_p", "beams", "length_penalty", "penalty_alpha", "look_back", "stop", "seed"),
}
_FIXED_MODEL_COLUMNS = {"model", "kind", "architecture", "parameters", "revision", "step", "fingerprint", "info"}


# Text that was once in a column of numbers, and has been corrected, does not make it text for good.
_TYPES = """
    SELECT DISTINCT kind, key, value
    FROM (
        SELECT superseded, kind, unnest(map_entries(types), recursive := true)
        FROM named_runs UNPIVOT (types FOR kind IN (factor_types, word_factor_types, model_info_types))
    )
    QUALIFY NOT superseded OR value != 'VARCHAR' OR bool_and(superseded) OVER (PARTITION BY kind, lower(key))
"""
# Nearly every query goes through the runs' names, and planning their windows takes longer than a small query.
_SETTLING = """
    CREATE TEMPORARY TABLE _settled_runs AS FROM named_runs;
    CREATE OR REPLACE TEMPORARY VIEW named_runs AS FROM _settled_runs
"""


def views_for(query: str) -> list[str] | None:
    """Those that it names. None stands for all, where it may reach one without naming it."""
    text = query.lower()
    return None if _UNNAMED_USE.search(text) else [name for name in PUBLIC_VIEWS if name in text] or None


def create_views(
    connection: duckdb.DuckDBPyConnection, *, temporary: bool, only: Collection[str] | None = None
) -> None:
    """Define the views over whatever the `raw_` names mean on this connection. Each takes some milliseconds."""
    # Binding takes most of that time. A stored view is bound at once, since older DuckDB releases need its columns.
    kind = {"temporary": "TEMPORARY" * temporary, "options": "WITH (DEFER_BINDING)" * temporary}
    connection.execute(_NAMES.format(**kind))
    if only is not None and not only:
        return
    if temporary:
        connection.execute(_SETTLING)
    wanted = "".join(sql for name, sql in _VIEWS.items() if only is None or name in only or name not in PUBLIC_VIEWS)
    types: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for owner, name, sql_type in connection.execute(_TYPES).fetchall():
        types[owner].append((name, sql_type))
    factors = types["factor_types"]
    connection.execute(
        wanted.format(
            **kind,
            factors=factor_columns("factors", factors, _FIXED_COLUMNS),
            generation_factors=factor_columns("factors", factors, _FIXED_GENERATION_COLUMNS),
            measure_factors=factor_columns("factors", factors, _FIXED_COLUMNS | {"prompt", "text", "value"}),
            word_factors=factor_columns("factors", factors + types["word_factor_types"], _FIXED_WORD_COLUMNS),
            model_info=factor_columns("info", types["model_info_types"], _FIXED_MODEL_COLUMNS),
        )
    )
