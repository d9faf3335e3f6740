"""A run's page. A study says what its measures are, and may replace the usual findings and figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from logitbook.reports import charts
from logitbook.reports.conditions import naming_factors, own_conditions
from logitbook.reports.examples import examples, sampled_trials
from logitbook.reports.measures import A_MINUS_B, POINTS, Measure, stated
from logitbook.reports.parts import Examples, Figure, Finding, Findings, Note, Part, Result, Table
from logitbook.reports.subject import Subject, varying
from logitbook.store import InputError

SHADING = "The darker a token, the more surprising it is. Point at one for its bits and the model's best alternatives."
_TRENDS = {"step": "Training step", "parameters": "Parameters"}
_INTERVALS = (
    "Intervals are 95% intervals with items as the independent units, so repeats of an item do not narrow them. "
    "Seeds count as a sample too; templates and data sets are taken as fixed. Rates have Wilson's interval, and other "
    "measures a t interval from the jackknife over items. The tables name the method of each."
)


@dataclass(frozen=True)
class StudyPage:
    title: str
    measures: Sequence[Measure]
    method: Callable[[Subject], Sequence[str]]
    labels: tuple[str, ...] = ()  # factors that may tell a trial's texts apart
    example_for_each: tuple[str, ...] = ()
    findings: Callable[[Subject], Sequence[Finding]] | None = None
    figures: Callable[[Subject], Iterable[Part]] | None = None
    examples: Callable[[Subject], Iterable[Part]] | None = None

    def measure(self, metric: str) -> Measure:
        return next(measure for measure in self.measures if measure.metric == metric)

    def findings_of(self, subject: Subject) -> Sequence[Finding]:
        if subject.observations.rows.is_empty():
            return [Finding("", "No trial is complete for all the models yet.")]
        if self.findings:
            return self.findings(subject)
        return [finding for measure in self.measures for finding in stated(subject.overall.frame, measure)]


def run_parts(subject: Subject, study: StudyPage, findings: Findings) -> Iterator[Part]:
    yield findings
    if remarks := list(subject.run.serving.remarks()):
        yield Note("", remarks, is_warning=True)
    if not subject.observations.rows.is_empty():
        if (subject.estimates.frame["coverage"] < 1).any():
            partial = "The models have not all done the same trials. The figures use those that are complete for all."
            yield Note("", [partial], is_warning=True)
        yield from study.figures(subject) if study.figures else usual_figures(subject, study.measures)
        yield Table("All estimates", subject.estimates, folded=True)
        yield from study.examples(subject) if study.examples else [_examples(subject, study)]
    yield Note("Method", [*study.method(subject), _INTERVALS])


def usual_figures(subject: Subject, measures: Sequence[Measure]) -> Iterator[Part]:
    for measure in measures:
        detailed, pooled = (subject.of_metrics(measure.metric, pooled=pooled) for pooled in (False, True))
        result = detailed if len(detailed.frame) <= charts.MOST_POINTS else pooled
        if charts.can_show(result.frame):
            lines = varying(result.frame, [*subject.factors, *subject.analysis.own_factors])
            chart = _by_model(result.frame, measure, lines)
            yield Figure(measure.name, POINTS, chart, result)
            for among, models in subject.peers(measure).items():
                yield from _trend(subject, measure, pooled, models, among)
            if measure.metric.removeprefix("pseudo_") == measures[0].metric:
                yield from _by_condition(subject, measure)


def _by_condition(subject: Subject, measure: Measure) -> Iterator[Part]:
    """Each of the user's conditions alone, and the first two together."""
    if not (conditions := own_conditions(subject, of_words=measure.counted == "words")):
        return
    subject = Subject(subject.run, by=conditions)
    for factors in [[name] for name in conditions] + [conditions[:2]] * (len(conditions) > 1):
        result = subject.split(factors, measure.metric)
        lines = varying(result.frame, factors)
        if len(lines) < len(factors) or len(result.frame) > charts.MOST_POINTS:
            continue
        named = (
            pl.concat_str(pl.lit(f"{name}: "), pl.col(line).cast(pl.String).fill_null("not given")).alias(line)
            for name, line in zip(factors, lines, strict=True)
        )
        chart = _by_model(
            result.frame.with_columns(named), measure, [*lines, *varying(result.frame, subject.analysis.own_factors)]
        )
        yield Figure(f"{measure.name} by {' and '.join(factors)}", POINTS, chart, result)
        if len(factors) == 1:
            with suppress(InputError):  # A level may have only one of a run's measures.
                differences = subject.compare(between=factors[0], metric=[measure.metric])
                yield Table(f"Differences by {factors[0]}", differences, A_MINUS_B, folded=True)


def _by_model(estimates: pl.DataFrame, measure: Measure, lines: Sequence[str]) -> object:
    return charts.interval_chart(estimates, measure, *charts.coloured(estimates, "model", lines))


def _trend(subject: Subject, measure: Measure, pooled: Result, peers: pl.DataFrame, among: str) -> Iterator[Figure]:
    """Against the training step or the size, if there are three. One that tells all the models apart is preferred."""
    models = peers.join(pooled.frame, "model", "semi", maintain_order="left")
    counts = {column: models[column].drop_nulls().n_unique() for column in _TRENDS}
    if not (columns := [column for column in _TRENDS if counts[column] >= 3]):
        return
    column = max(columns, key=lambda column: counts[column] == len(models))
    title, placed = _TRENDS[column], models.select("model", x=column).drop_nulls()
    points = pooled.frame.join(placed, "model", maintain_order="left")
    factors = varying(points, subject.analysis.own_factors)[:1]
    axis = charts.log_axis(title, placed["x"])
    if placed["x"].is_unique().all():
        chart = charts.trend_chart(points, measure, axis, *factors)
    elif (sweeps := _sweeps(points, factors)) is not None:
        chart = charts.trend_chart(sweeps, measure, axis, "sweep")
    else:
        chart = charts.trend_chart(points, measure, axis, *factors, named="model")
    caption = "Each point is a model."
    if unplaced := models.filter(pl.col(column).is_null())["model"].to_list():
        caption += f" Left out, with no {title.lower()} on record: {', '.join(unplaced)}."
    yield Figure(f"{measure.name} by {title.lower()}{among}", caption, chart, pooled)


def _sweeps(points: pl.DataFrame, factors: Sequence[str]) -> pl.DataFrame | None:
    """Models whose names differ only in the step, such as one seed's, as a `sweep`. None if those make no lines."""
    stem = pl.col("model").str.replace_all(r"(?i)(step|checkpoint)([-_]?)[0-9]+k?", "${1}${2}*")
    sweeps = points.with_columns(sweep=stem).with_columns(sweep=charts.label("sweep", *factors))
    are_lines = sweeps.select("sweep", "x").is_unique().all() and sweeps["sweep"].is_duplicated().any()
    return sweeps if are_lines and charts.can_colour(sweeps["sweep"]) else None


def _examples(subject: Subject, study: StudyPage) -> Examples:
    model, each = subject.models["model"][-1], study.example_for_each
    trials = sampled_trials(subject.run, model, 1 if each else 3, each)
    found = examples(subject.run, [[(model, trial)] for trial in trials], study.labels, naming_factors(subject))
    return Examples("Examples", f"From {model}, picked at random. {SHADING}", found)
