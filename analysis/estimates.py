"""A study's analysis, applied to a stored run or to its scores from elsewhere."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from logitbook.analysis.observations import Observations
from logitbook.analysis.runs import Run
from logitbook.analysis.sample import TRIAL, Sample
from logitbook.analysis.studies import ANALYSES
from logitbook.analysis.study import Analysis
from logitbook.store.errors import InputError, require_known

log = logging.getLogger(__name__)

UNIT = pl.concat_str("dataset", "item", separator="/")


@dataclass(frozen=True)
class Question:
    """Which observations are wanted, and how they are grouped. None asks for the default."""

    by: Sequence[str] | None = None
    cluster: Sequence[str] | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    metric: Sequence[str] | None = None
    items: str = "shared"
    also: Sequence[str] = ()  # further factors to fetch, such as the one to compare
    if_present: Sequence[str] = ()  # the same, for factors that the data need not have
    with_texts: bool = False  # whether to fetch hashes of the trials' texts, to check ids by

    def __post_init__(self) -> None:
        require_known("choice of items", [self.items], ["shared", "own"])

    def clusters(self, factors: Sequence[str]) -> list[str]:
        """Items are the independent units, and seeds are a sample too."""
        seeds = [factor for factor in factors if factor.lower() == "seed"]
        compared = map(str.lower, [*(self.by or ()), *self.also])
        return list(self.cluster or ["item", *([] if "seed" in compared else seeds)])

    def narrow(self, observations: Observations) -> Observations:
        narrowed = observations.where(self.where)
        return narrowed if self.metric is None else narrowed.only(self.metric)


def analysis_of(study: str) -> Analysis:
    require_known("study in this release called", [study], ANALYSES)
    return ANALYSES[study]


def observe(run: Run, question: Question) -> Observations:
    analysis = analysis_of(run.study)
    fixed = ["run", "model", *analysis.own_factors]
    stored = run.factors_beside(fixed)
    hidden = {own.lower(): name for name, own in stored.items() if own.lower() in ("run", "model")}

    def spelled(names: Sequence[str]) -> list[str]:
        return [run.spelling(name, ["item", *stored, *fixed]) for name in names]

    def as_groups(names: Sequence[str]) -> list[str]:
        """Runs and models are apart anyway, so to group by `model` can only mean the data's column."""
        return [hidden.get(name, name) for name in spelled(names)]

    for name in hidden.keys() & spelled([*question.where, *question.also]):
        log.warning("%s: %r means the store's %s. The data's column is %s.", run.name, name, name, hidden[name])
    by = as_groups(["dataset", *run.notes.get("crossed", [])] if question.by is None else question.by)
    clusters = as_groups(question.clusters(list(run.factors)))
    present = spelled([name for name in run.factors if name.lower() in question.if_present])
    asked = dict.fromkeys([*by, *clusters, *spelled([*question.where, *question.also]), *present])
    if question.cluster is None:  # Even where the user has a column of that name.
        clusters[0] = ""
    factors = {name: stored[name] for name in asked if name in stored}
    levels = {name.lower(): None for name in [*by, *question.also]} | {n.lower(): v for n, v in question.where.items()}
    sample = Sample(run, list(factors.values()), question.items == "shared", levels, question.metric)
    columns = {"item": "unit", "": "unit", **{name: name for name in fixed}}
    columns |= {name: sample.columns[own] for name, own in factors.items()}

    models = sample.models()
    if partial := models.filter(pl.col("coverage") < 1)["model"].to_list():
        complete = (
            "complete and alike for every model" if question.items == "shared" and len(models) > 1 else "complete"
        )
        log.warning("%s: only trials that are %s are used, not all of %s's.", run.name, complete, ", ".join(partial))
    rows = analysis.observe(sample)
    # Only the keys are joined, which spares two copies of all the rows.
    about = rows.select(TRIAL).join(sample.versions(), TRIAL, "left", maintain_order="left")
    about = about.join(sample.texts(), TRIAL, "left", maintain_order="left") if question.with_texts else about
    about = about.join(models, "model", "left", maintain_order="left").drop(TRIAL)
    rows = rows.with_columns(*about, run=pl.lit(run.name), unit=UNIT)
    counted = list(analysis.counted)
    for remark in run.serving.remarks():
        log.warning("%s: %s", run.name, remark)
    if (counts := run.serving.counts()) is not None:
        rows, counted = rows.join(counts, TRIAL, how="left"), counted + counts.columns[2:]
    for name in (name for name in question.cluster or () if name not in analysis.partial_factors):
        if len(unplaced := rows.filter(pl.col(columns[as_groups([name])[0]]).is_null())):
            raise InputError(f"Run {run.name}: item {unplaced['item'][0]!r} has no {name!r} to cluster by.")

    split = {name: columns[name] for name in ["run", "model", *by, *analysis.own_factors]}
    others = {name: columns[name] for name in asked}
    units = [columns[name] for name in clusters]
    extras = analysis.partial_factors, analysis.noted, counted, analysis.summaries
    return question.narrow(Observations(rows, analysis.metrics, split, others, units, *extras))


def observe_scores(study: str, scores: pl.DataFrame, question: Question) -> Observations:
    analysis = analysis_of(study)
    if analysis.from_scores is None:
        raise InputError(f"{study} is analysed from a store. For a plain table, name its column with --value.")
    rows = analysis.from_scores(scores).with_columns(unit=UNIT)
    known = {name: name for name in ("model", "dataset", *analysis.own_factors)}
    whole = Observations(rows, analysis.metrics, known, {"item": "unit"})
    pooled = {"dataset"} - set(map(whole.column, ["dataset"] if question.by is None else question.by))
    return question.narrow(whole.pooling(*pooled))


def results(observations: Observations, analysis: Analysis | None = None, table: str = "estimates") -> pl.DataFrame:
    """The estimates, or another of the study's tables."""
    tables = {"estimates": Observations.estimates, **(analysis.tables if analysis else {})}
    require_known("table", [table], tables)
    found = tables[table](observations)
    if "coverage" in observations.rows and table == "estimates":
        coverage = observations.rows.group_by("model").agg(pl.first("coverage"))
        found = found.join(coverage, "model", how="left", maintain_order="left")
    return found
