"""SyntaxGym's predictions, evaluated on the summed surprisal of regions in bits."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from logitbook.analysis.metrics import TIE
from logitbook.analysis.sample import Sample, observed

METRICS = [f"prediction_{number}" for number in range(1, 101)]

_OPERATORS: dict[str, Callable[..., pl.Expr]] = {
    "+": operator.add,
    "-": operator.sub,
    "<": lambda left, right: right - left > TIE,
    ">": lambda left, right: left - right > TIE,
    "=": lambda left, right: (left - right).abs() <= 1e-3 + 1e-5 * right.abs(),  # SyntaxGym's own tolerance
    "&": pl.all_horizontal,
    "|": pl.any_horizontal,
}


def observe(sample: Sample) -> Iterator[pl.DataFrame]:
    """An item is right if all its suite's predictions hold. Where there are several, each is also given alone."""
    if not (suites := sample.run.notes.get("predictions")):
        return
    regions = sample.select(
        "words",
        "factors['dataset'] AS suite, factors['condition'] AS condition, factors['region'] AS region, surprisal_bits",
    )
    for suite, trees in suites.items():
        predictions = {name: _expression(tree) for name, tree in zip(METRICS, trees, strict=False)}
        verdicts = {"accuracy": pl.all_horizontal(map(_expression, trees))} | (predictions if len(trees) > 1 else {})
        items = sample.per_trial(regions.filter(suite=suite), *(held.alias(name) for name, held in verdicts.items()))
        yield from (observed(items, sample.keys, name, pl.col(name)) for name in verdicts)


def _expression(tree: Any) -> pl.Expr:
    match tree:
        case ["region", region, condition]:
            inside = (pl.col("condition") == condition) & ((pl.col("region") == region) | (region == "*"))
            bits = pl.col("surprisal_bits").filter(inside)
            return pl.when(bits.null_count() == 0).then(bits.sum())  # An empty region sums to 0.
        case [symbol, *operands]:
            return _OPERATORS[symbol](*map(_expression, operands))
    return pl.lit(float(tree))
