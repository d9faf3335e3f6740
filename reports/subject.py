"""What a page is about: one run's results, each with the call that a reader can repeat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from logitbook.analysis.comparison import compare, disagreements
from logitbook.analysis.estimates import Question, analysis_of, observe, results
from logitbook.analysis.observations import Observations
from logitbook.analysis.pairing import Comparison
from logitbook.analysis.runs import Run
from logitbook.reports.measures import Measure
from logitbook.reports.parts import Result

# Sorts step200 before step1000, by padding the numbers in a name to one width.
NATURAL_ORDER = pl.col("model").str.replace_all("[0-9]+", "0" * 20 + "$0").str.replace_all("0*([0-9]{20})", "$1")


class Subject:
    def __init__(self, run: Run, by: Sequence[str] | None = None) -> None:
        """`by` replaces the usual factors, for a caller of `split` and `compare` that needs several others."""
        self.run = run
        self.analysis = analysis_of(run.study)
        self.observations = observe(run, Question(by=by))
        fixed = ("run", "model", *self.analysis.own_factors)
        self.factors = [name for name in self.observations.by if name not in fixed]  # the data set, and crossed ones
        self._paired: dict[tuple[str, ...], Observations] = {}
        self._results: dict[str, Result] = {}

    @cached_property
    def models(self) -> pl.DataFrame:
        """Those with results, by size and training step, which a partial run may not have recorded."""
        recorded = self.run.connection.sql("SELECT model, step, parameters, kind FROM models").pl()
        models = self.observations.rows.select(pl.col("model").unique()).join(recorded, "model", "left")
        models = models.with_columns(is_masked=pl.col("kind").eq_missing("masked")).drop("kind")
        return models.sort("parameters", "step", NATURAL_ORDER, "model", nulls_last=True)

    def peers(self, measure: Measure) -> dict[str, pl.DataFrame]:
        """The groups of models that compare in a measure, each by what it adds to a title."""
        masked, others = self.models.filter(is_masked=True), self.models.filter(is_masked=False)
        if measure.keeps_masked_apart and len(masked) and len(others):
            return {"": others, " (masked models)": masked}
        return {"": self.models}

    @cached_property
    def estimates(self) -> Result:
        return Result(in_natural_order(results(self.observations)), self._call("analyze"))

    @cached_property
    def overall(self) -> Result:
        """Pooled over the data sets and the crossed factors."""
        frame = results(self.observations.pooling(*self.factors))
        return Result(in_natural_order(frame), self._call("analyze", by=[]))

    def of_metrics(self, *metrics: str, pooled: bool = False) -> Result:
        """Cut from all the estimates, to the columns that they would have alone."""
        empty = replace(self.observations, rows=self.observations.rows.clear()).pooling(*self.factors * pooled)
        frame = (self.overall if pooled else self.estimates).frame.filter(pl.col("metric").is_in(metrics))
        frame = frame.select(results(empty.only(metrics)).columns)
        return Result(frame, self._call("analyze", **({"by": []} if pooled else {}), metric=list(metrics)))

    def split(self, factors: list[str], metric: str) -> Result:
        if set(factors) <= set(self.factors):
            observations = self.observations.only([metric]).pooling(*set(self.factors) - set(factors))
        else:
            observations = observe(self.run, Question(by=factors, metric=[metric]))
        return Result(in_natural_order(results(observations)), self._call("analyze", by=factors, metric=[metric]))

    def table(self, name: str, *, pooled: bool = True) -> Result:
        """Another of the study's tables."""
        observations = self.observations.pooling(*self.factors * pooled)
        code = self._call("analyze", **({"by": []} if pooled else {}), table=name)
        return self._remembered(code, lambda: results(observations, self.analysis, name))

    def compare(
        self, *, items: bool = False, metric: Sequence[str] = (), by: Sequence[str] = (), **options: Any
    ) -> Result:
        """With `items`, the items on which the sides differ. `by` keeps some of the run's factors apart."""
        comparison = Comparison(**options)

        def compute() -> pl.DataFrame:
            metrics = tuple(metric or self.analysis.headline)
            if comparison.between == "model":
                paired = self._of_models(metrics)
            else:
                paired = self.observations.pooling(*(name for name in self.factors if name not in by)).only(metrics)
            return (disagreements if items else compare)(paired, comparison)

        asked = options | {name: v for name, v in {"metric": metric, "by": by, "disagreements": items}.items() if v}
        return self._remembered(self._call("compare", **asked), compute)

    def _of_models(self, metrics: tuple[str, ...]) -> Observations:
        if metrics not in self._paired:
            self._paired[metrics] = self._each_models_own.only(metrics)
        return self._paired[metrics]

    @cached_property
    def _each_models_own(self) -> Observations:
        if (self.observations.rows["coverage"] == 1).all() and len(self.observations.rows):
            return self.observations.pooling(*self.factors)  # Every model's own trials are the shared ones.
        return observe(self.run, Comparison().question(Question()))

    def _remembered(self, code: str, compute: Callable[[], pl.DataFrame]) -> Result:
        if code not in self._results:
            self._results[code] = Result(in_natural_order(compute()), code)
        return self._results[code]

    def _call(self, verb: str, **options: Any) -> str:
        arguments = [repr(self.run.name), *(f"{name}={value!r}" for name, value in options.items())]
        return f"logitbook.{verb}({', '.join(arguments)})"


def in_natural_order(frame: pl.DataFrame) -> pl.DataFrame:
    """Results come with their models in the order of the alphabet, and stay as they are where that is natural too."""
    if "model" not in frame:
        return frame
    names = frame.select(pl.col("model").drop_nulls().unique().sort())
    if names.equals(names.sort(NATURAL_ORDER, "model")):
        return frame
    return frame.sort(NATURAL_ORDER, "model", nulls_last=True, maintain_order=True)


def varying(frame: pl.DataFrame, factors: Sequence[str]) -> list[str]:
    """The columns of those factors that have several levels."""
    columns = [f"factor_{name}" if f"factor_{name}" in frame else name for name in factors]
    return [column for column in columns if column in frame and frame[column].n_unique() > 1]
