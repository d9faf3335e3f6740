"""Mean surprisal of words, and the perplexity and bits per byte of whole texts."""

import json
import math

import polars as pl

from logitbook.analysis.metrics import NOT_NEGATIVE, PERPLEXITY
from logitbook.analysis.runs import Run
from logitbook.analysis.sample import MASKED, Sample, by_metric_prefix, observed
from logitbook.analysis.study import Analysis
from logitbook.store.quoting import literal
from logitbook.store.text.names import item_among, spellings


def _item(run: Run) -> str:
    """SQL for a text's item. Texts that several columns name, such as item and condition, may be versions of one."""
    [(settings,)] = run.connection.execute("SELECT min(settings) FROM named_runs WHERE run = ?", [run.name]).fetchall()
    kept, factors = item_among((json.loads(settings).get("id") or "").split(",")), spellings(run.factor_types)
    if not kept or not set(kept) <= set(factors):
        return "item"
    return f"concat_ws('/', {', '.join(f'factors[{literal(factors[name])}]' for name in kept)})"


def observe(sample: Sample) -> pl.DataFrame:
    item, keys = _item(sample.run), [*sample.keys, "masked"]

    def select(view: str, columns: str) -> pl.DataFrame:
        return sample.select(view, f"{item} AS version_of, {MASKED}, {columns}").with_columns(item="version_of")

    words = select("words", "surprisal_bits, surprisal_corrected_bits")
    tables = [observed(words, keys, name, pl.col(name)) for name in ("surprisal_bits", "surprisal_corrected_bits")]
    if sample.splits_texts:
        return pl.concat(tables)

    texts = select("scores", "-logprob AS nats, n_tokens, n_bytes")
    for prefix, rows in by_metric_prefix(texts).items():
        tables.append(observed(rows, keys, f"{prefix}perplexity", pl.col("nats"), pl.col("n_tokens")))
        tables.append(observed(rows, keys, f"{prefix}bits_per_byte", pl.col("nats") / math.log(2), pl.col("n_bytes")))
    return pl.concat(tables)


ANALYSIS = Analysis(
    observe,
    {
        "surprisal_bits": NOT_NEGATIVE,
        "surprisal_corrected_bits": NOT_NEGATIVE,
        "perplexity": PERPLEXITY,
        "bits_per_byte": NOT_NEGATIVE,
        "pseudo_perplexity": PERPLEXITY,
        "pseudo_bits_per_byte": NOT_NEGATIVE,
    },
    headline=("surprisal_bits",),
)
