"""What a study's analysis consists of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from logitbook.analysis.metrics import Metric
from logitbook.analysis.observations import Observations, Summary
from logitbook.analysis.sample import Sample


@dataclass(frozen=True)
class Analysis:
    observe: Callable[[Sample], pl.DataFrame]  # gives the sample's keys, the own factors, `metric`, `x` and `y`
    metrics: dict[str, Metric]
    headline: tuple[str, ...]  # the metrics that a comparison takes by default, as far as a run has them
    own_factors: tuple[str, ...] = ()  # estimates are always split by these
    partial_factors: tuple[str, ...] = ()  # those that do not apply to every trial
    noted: tuple[str, ...] = ()  # columns of the observations whose mean stands beside each estimate
    counted: tuple[str, ...] = ()  # those whose sum does
    summaries: Sequence[Summary] = ()
    tables: Mapping[str, Callable[[Observations], pl.DataFrame]] = field(default_factory=dict)  # further results
    from_scores: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # observes a table of scores from elsewhere
