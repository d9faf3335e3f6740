"""What every analysis starts from, whether it came from a stored run or a plain table."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

import polars as pl

from logitbook.analysis.frames import free_name
from logitbook.analysis.intervals import ESTIMATE, Interval
from logitbook.analysis.jackknife import Jackknife, Units, average
from logitbook.analysis.metrics import Metric
from logitbook.analysis.replicates import mean_of_replicates
from logitbook.store.errors import InputError, unknown

POOLED = "(all)"

Levels = dict[str, Any]  # a group's level of each factor


@dataclass(frozen=True)
class Summary:
    """Metrics that are functions of another at several levels of some factors, such as a slope."""

    of: str
    intervals: dict[str, Interval]
    regroup: Callable[[Observations], Observations]  # no longer split by those factors
    statistics: Callable[[Observations, pl.DataFrame], dict[str, Jackknife]]
    suffix: str = ""

    @property
    def names(self) -> list[str]:
        return [name + self.suffix for name in self.intervals]


@dataclass(frozen=True)
class Observations:
    """`rows` has `metric`, `x`, `y`, `dataset`, `item`, `unit` (both together), `trial_id` and the factors' columns.

    Factors are known by name, and kept in columns such as by0, so that no user's name can collide with ours.
    """

    rows: pl.DataFrame
    metrics: dict[str, Metric]
    by: dict[str, str]  # the factors that split the estimates, and their columns
    others: dict[str, str] = field(default_factory=dict)  # further factors that were asked for
    clusters: Sequence[str] = ("unit",)
    partial: Collection[str] = ()  # factors that do not apply to every trial
    noted: Sequence[str] = ()  # columns whose mean stands beside each estimate
    counted: Sequence[str] = ()  # those whose sum does
    summaries: Sequence[Summary] = ()
    wanted: Collection[str] | None = None  # the metrics, if not all
    summary: Summary | None = None  # what these rows are grouped for

    def column(self, factor: str) -> str:
        known = {name.lower(): column for name, column in (self.others | self.by).items()}
        if factor.strip().lower() not in known:
            raise InputError(unknown("factor", factor, self.others | self.by))
        return known[factor.strip().lower()]

    def _values(self, factor: str) -> pl.Series:
        """An item is named without its data set."""
        return self.rows["item" if (column := self.column(factor)) == "unit" else column]

    def levels(self, factor: str, wanted: Iterable[object] | None = None) -> list[Any]:
        """All of a factor's levels, or those that a user's spellings name."""
        present = self._values(factor).drop_nulls().unique().sort().to_list()
        spellings = {_spell(level): level for level in present}
        for level in wanted or ():
            if _spell(level) not in spellings:
                raise InputError(unknown(factor, str(level), spellings))
        return present if wanted is None else [spellings[_spell(level)] for level in wanted]

    def where(self, conditions: Mapping[str, Any]) -> Self:
        """Keep the rows at a level, or at one of a list of levels, of each factor, and those that it is not for."""
        rows = self.rows
        for factor, wanted in conditions.items():
            levels = self.levels(factor, wanted if isinstance(wanted, list | tuple) else [wanted])
            rows = rows.filter(
                pl.col(self._values(factor).name).is_in(levels).fill_null(factor.lower() in self.partial)
            )
        return replace(self, rows=rows)

    def only(self, metrics: Collection[str]) -> Self:
        summarised = {name: summary.of for summary in self.summaries for name in summary.names}
        for name in metrics:
            if name not in self.metrics and name not in summarised:
                raise InputError(unknown("metric", name, [*self.rows["metric"].unique().sort(), *summarised]))
        needed = [summarised.get(name, name) for name in metrics]
        kept = self.rows["metric"].is_in(needed)
        return replace(self, rows=self.rows if kept.all() else self.rows.filter(kept), wanted=list(metrics))

    def kinds(self) -> list[Observations]:
        """Grouped for the plain metrics, and for each summary, as far as they are wanted."""
        plain = [name for name in self.metrics if self._wants(name)]
        kinds: list[Observations] = [replace(self.only(plain), summaries=())] if plain or not self.wanted else []
        for summary in self.summaries:
            if any(map(self._wants, summary.names)):
                own = replace(self, rows=self.rows.filter(metric=summary.of), summaries=(), summary=summary)
                kinds.append(summary.regroup(own))
        return kinds

    def require_plain(self) -> Self:
        """For uses that need each trial's own score."""
        for name in self.wanted or self.metrics:
            if name not in self.metrics or len(self.metrics[name].columns) > 1:
                raise InputError(f"A trial has no {name} of its own. Choose a mean or a rate with --metric.")
        return self

    def _wants(self, metric: str) -> bool:
        return self.wanted is None or metric in self.wanted

    def splitting(self, name: str) -> Self:
        """Split by one of the rows' own columns too, such as `dataset`."""
        return replace(self, by={name: name} | self.by)

    def pooling(self, *factors: str) -> Self:
        """The same rows, no longer split by these factors."""
        by = {name: column for name, column in self.by.items() if name not in factors}
        return replace(self, by=by, others=self.others | self.by)

    def groups(self) -> Iterator[tuple[Levels, pl.DataFrame]]:
        """In a fixed order, rows included, so that sums come out the same to the last bit each time."""
        metrics = pl.col("metric").cast(pl.Enum(list(self.metrics)))
        keys = list(dict.fromkeys([*self.by.values(), "metric"]))
        order = pl.col("place").sort_by("trial_id", pl.col("unit").hash(), "x", "y", "place")
        places = self.rows.with_row_index("place").group_by(keys).agg(order)
        for own in places.sort(*self.by.values(), metrics)["place"]:
            is_stretch = own.is_sorted() and own[-1] - own[0] == len(own) - 1
            rows = self.rows.slice(own[0], len(own)) if is_stretch else self.rows[own]  # Only one group is copied.
            levels = {name: rows[column][0] for name, column in self.by.items()}
            yield self.notes(rows) | levels, rows

    def notes(self, rows: pl.DataFrame) -> Levels:
        """What stands beside an estimate. A mean over fewer data sets than its neighbours' has to show that."""
        means = {name: mean_over_datasets(rows, name) for name in self.noted}
        counts = _counts(rows, self.counted) if self.counted else {}
        return means | counts | ({"n_datasets": rows["dataset"].n_unique()} if means and not self.summary else {})

    def statistic(self, rows: pl.DataFrame) -> Jackknife:
        """Of rows that have one metric."""
        metric = self.metrics[rows["metric"][0]]

        def of(part: pl.DataFrame) -> Jackknife:
            weights = part["weight"].to_numpy() if "weight" in part else None
            units = Units.of([part[column] for column in self.clusters], weights)
            x = (
                part["terms"].explode().to_numpy().reshape(len(part), -1).T
                if metric.has_terms
                else part["x"].to_numpy()
            )
            y = part["y"].to_numpy()
            if not (apart := [name for name in metric.mean_over if name in part]):
                return metric.statistic(x, y, units)
            replicates = part[apart].hash_rows().to_numpy()
            return mean_of_replicates(lambda own, its: metric.statistic(x[..., own], y[own], its), replicates, units)

        return average([of(part) for part in rows.partition_by("dataset")]) if metric.by_dataset else of(rows)

    def statistics(self, rows: pl.DataFrame) -> dict[str, tuple[Jackknife, Interval]]:
        """Each wanted metric of a group."""
        if (summary := self.summary) is None:
            return {rows["metric"][0]: (self.statistic(rows), self.metrics[rows["metric"][0]].interval)}
        found = summary.statistics(self, rows)
        named = {name + summary.suffix: (found[name], interval) for name, interval in summary.intervals.items()}
        return {name: pair for name, pair in named.items() if self._wants(name)}

    def estimates(self) -> pl.DataFrame:
        """One row for each combination of factors and metric. Several data sets also get a pooled row."""
        tables = [kind._estimates() for kind in self.kinds()]
        return stack_tables(tables if len(tables) == 1 else [self.table([]), *tables])

    def _estimates(self) -> pl.DataFrame:
        found = list(self._estimated())
        if "dataset" in self.by:
            pooled = self.pooling("dataset")._estimated(several=self.by["dataset"])
            found = [(levels | {"dataset": _spell(levels["dataset"])}, result) for levels, result in found]
            found += [(levels | {"dataset": POOLED}, result) for levels, result in pooled]
        return self.table(found)

    def _estimated(self, several: str | None = None) -> Iterator[tuple[Levels, dict[str, Any]]]:
        for levels, rows in self.groups():
            if several is None or rows[several].n_unique() > 1:
                for metric, (statistic, interval) in self.statistics(rows).items():
                    yield levels, {"metric": metric, **asdict(interval(statistic))}

    def table(
        self, results: Iterable[tuple[Levels, Mapping[str, Any]]], schema: Mapping[str, Any] | None = None
    ) -> pl.DataFrame:
        """The factors, and beside them the results."""
        schema = schema or {"metric": pl.String, **ESTIMATE}
        pairs = list(results)
        factors = [
            pl.Series(
                free_name(name, [*schema, "coverage"]),
                [levels.get(name) for levels, _ in pairs],
                pl.String if name == "dataset" or self.rows[column].dtype == pl.Enum else self.rows[column].dtype,
                strict=False,
            )
            for name, column in self.by.items()
        ]
        notes: dict[str, Any] = dict.fromkeys(self.noted, pl.Float64) | ({"n_datasets": pl.Int64} if self.noted else {})
        notes |= dict.fromkeys(self.counted, pl.Int64)
        factors += [
            pl.Series(name, [levels.get(name) for levels, _ in pairs], kind)
            for name, kind in notes.items()
            if name not in self.by
        ]
        return pl.DataFrame([*factors, *pl.DataFrame([dict(result) for _, result in pairs], schema)])


def _counts(rows: pl.DataFrame, columns: Sequence[str]) -> dict[str, int]:
    """A trial's outputs count once, however many rows rest on them. Each `writer` has outputs of its own."""
    outputs = [name for name in ("run", "model", "trial_id", "writer") if name in rows]
    return rows.group_by(outputs).agg(pl.max(*columns)).select(pl.sum(*columns)).row(0, named=True)


def mean_over_datasets(rows: pl.DataFrame, column: str) -> float | None:
    means = rows.group_by("dataset").agg(pl.col(column).mean())[column].drop_nulls()
    return round(math.fsum(means) / len(means), 9) if len(means) else None


def stack_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Tables of results that differ in their factors. The columns that they all end with stay last."""
    table = pl.concat(tables, how="diagonal_relaxed")
    from_the_end = zip(*(reversed(one.columns) for one in tables), strict=False)
    last = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, from_the_end)][::-1]
    return table.select(*(column for column in table if column.name not in last), *last)


def _spell(level: object) -> str:
    """0.5 and "0.5" are one level, and so are 1.0 and "1"."""
    if isinstance(level, bool):
        return str(level).lower()
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
