"""Several runs as one set of observations."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import polars as pl

from logitbook.analysis.observations import Observations


def stack(several: Sequence[Observations]) -> Observations:
    """Split by the factors that all the runs have."""
    first = several[0]
    if len(several) == 1:
        return first
    factors = [one.others | one.by for one in several]
    shared = [name for name in factors[0] if all(name in own for own in factors)]
    columns = {name: f"stacked{index}" for index, name in enumerate(shared)}
    crossed = max(len(one.clusters) for one in several)
    clusters = ["unit" if first.clusters[0] == "unit" else "cluster0", *(f"cluster{n}" for n in range(1, crossed))]
    common = [c for c in first.rows.columns if all(c in one.rows for one in several) and not re.fullmatch(r"by\d+", c)]
    parts = [
        one.rows.select(
            *common,
            *(pl.col(own[name]).alias(column) for name, column in columns.items()),
            # A run with no seeds counts as having one.
            *(
                (pl.col(column) if column else pl.lit(None)).cast(pl.String).alias(f"cluster{number}")
                for number, column in zip_longest(range(crossed), one.clusters)
            ),
        ).cast({pl.Enum: pl.String})
        for one, own in zip(several, factors, strict=True)
    ]
    metrics = {name: metric for one in several for name, metric in one.metrics.items()}
    by = {name: column for name, column in columns.items() if name in first.by}
    counted = [name for name in first.counted if name in common]
    stacked = Observations(pl.concat(parts, how="vertical_relaxed"), metrics, by, columns, clusters, counted=counted)
    if first.summaries and all(one.summaries == first.summaries for one in several):
        return replace(
            stacked, partial=first.partial, noted=first.noted, summaries=first.summaries, wanted=first.wanted
        )
    return replace(stacked, wanted=first.wanted and [name for one in several for name in one.wanted or ()])
