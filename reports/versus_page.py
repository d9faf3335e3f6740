"""Model against model: the paired differences, and the items on which the models disagree."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from logitbook.analysis.jackknife import ALPHA
from logitbook.reports import charts
from logitbook.reports.conditions import naming_factors
from logitbook.reports.examples import SHUFFLED, example_sets
from logitbook.reports.measures import A_MINUS_B, Measure, Row, counted, interval, p_value
from logitbook.reports.parts import MOST_FINDINGS, Examples, Figure, Finding, Findings, Note, Part, Result, Table
from logitbook.reports.run_page import SHADING, StudyPage
from logitbook.reports.subject import NATURAL_ORDER, Subject, varying

_MOST_FOR_ALL_PAIRS = 4
_PAIRS_WITH_ITEMS = 6
_EXAMPLES_A_SIDE = 3
_MASKED_APART = "Masked models see both sides of a token, so they are compared only with each other."
_METHOD = (
    "Each difference is paired: it uses only the trials that both models have completed, with items as the independent "
    "units. The p-values are corrected by Holm's method over all the rows of the table; the intervals are not. "
    "No clear difference is no proof of equality: for that, give compare a --margin."
)


def rivals(subject: Subject, study: StudyPage) -> dict[str, pl.DataFrame]:
    """The groups of peers that have two models or more."""
    return {among: models for among, models in subject.peers(study.measures[0]).items() if len(models) > 1}


def versus_parts(subject: Subject, study: StudyPage) -> Iterator[Part]:
    if len(subject.peers(study.measures[0])) > 1:
        yield Note("", [_MASKED_APART])
    for among, models in rivals(subject, study).items():
        yield from _differences(subject, study, _compared(subject, models), among)
    yield Note("Method", [_METHOD])


def _differences(subject: Subject, study: StudyPage, result: Result, among: str) -> Iterator[Part]:
    rows = result.frame.drop_nulls("difference")
    factors = varying(rows, subject.analysis.own_factors)
    clearest_first = rows.sort("p_adjusted", nulls_last=True, maintain_order=True).iter_rows(named=True)
    findings = [_finding(row, study.measure(row["metric"]), factors) for row in clearest_first]
    yield Findings(f"Findings{among}", findings[:MOST_FINDINGS], n_left_out=len(findings[MOST_FINDINGS:]))
    if rows["dtypes_differ"].any():
        yield Note("", ["The models ran in different dtypes, which alone can move the scores."], is_warning=True)
    for (metric,), own in rows.partition_by("metric", as_dict=True).items():
        if len(own) <= charts.MOST_POINTS:
            yield _figure(own, study.measure(metric), factors, result, among)
    yield Table(f"Paired differences{among}", result, A_MINUS_B, folded=True)
    for a, b in rows.select("a", "b").unique(maintain_order=True).head(_PAIRS_WITH_ITEMS).rows():
        yield from _disagreements(subject, study, a, b)


def _compared(subject: Subject, models: pl.DataFrame) -> Result:
    """The call names the models only where it would otherwise take others, or another order."""
    levels = models.sort(NATURAL_ORDER, "model")["model"].to_list()
    options: dict[str, Any] = {} if levels == sorted(subject.models["model"]) else {"levels": levels}
    if len(models) > _MOST_FOR_ALL_PAIRS:
        options["baseline"] = models["model"][-1]
    return subject.compare(**options)


def _finding(row: Row, measure: Measure, factors: list[str]) -> Finding:
    place = "".join(f", {factor} {row[factor]}" for factor in factors if row[factor] is not None)
    change = f"{measure.show_change(row['difference'])} {measure.change_unit}".strip()
    size = f"{change} ({interval(row, measure.show_change)}"
    if row["p_adjusted"] is None:
        return Finding(f"{measure.name}{place}:", f"{row['a']} minus {row['b']} is {size}).")
    verdict = f"does not clearly differ from {row['b']}"
    if row["p_adjusted"] < ALPHA:
        verdict = f"is {'higher' if row['difference'] > 0 else 'lower'} than {row['b']}"
    evidence = f"{size}; {p_value(row['p_adjusted'])}; {row['n_clusters']:,} items)"
    return Finding(f"{measure.name}{place}:", f"{row['a']} {verdict}. The difference is {evidence}.")


def _figure(rows: pl.DataFrame, measure: Measure, factors: list[str], result: Result, among: str) -> Figure:
    scaled = pl.col("difference", "ci_low", "ci_high") * (100 if measure.is_share else 1)
    points = rows.with_columns(scaled, pair=pl.concat_str("a", "b", separator=" \N{MINUS SIGN} "))
    points = points.with_columns(estimate="difference")
    change = replace(measure, name="Difference", unit=measure.change_unit)
    chart = charts.interval_chart(points, change, *charts.coloured(points, "pair", factors), guide=0)
    title = f"Difference in {measure.in_a_sentence}{among}"
    return Figure(title, "Paired differences with 95% intervals.", chart, result)


def _disagreements(subject: Subject, study: StudyPage, a: str, b: str) -> Iterator[Part]:
    result = subject.compare(items=True, levels=[a, b])
    if result.frame.is_empty():
        yield Note(f"{a} against {b}", ["The two agree on every item."])
        return
    rows = result.frame.filter(metric=result.frame["metric"].min())
    # Ties, as in right against wrong, are broken by a hash, so that the examples are not all from one data set.
    rows = rows.sort(-pl.col("difference").abs(), SHUFFLED)
    name = study.measure(rows["metric"][0]).in_a_sentence
    # A trial may be in several subsets, and is shown once.
    distinct = rows.filter(pl.struct("trial_id", "trial_id_b", pl.col("difference").sign()).is_first_distinct())
    sides = [distinct.filter(pl.col("difference") * sign > 0).select("trial_id", "trial_id_b") for sign in (1, -1)]
    pairs = [[[(a, of_a), (b, of_b)] for of_a, of_b in trials[:_EXAMPLES_A_SIDE].rows()] for trials in sides]
    sets = example_sets(subject.run, pairs, study.labels, naming_factors(subject))
    for (first, second), trials, shown in zip([(a, b), (b, a)], sides, sets, strict=True):
        if len(trials):
            caption = f"This holds in {counted(len(trials), 'trials')}. The largest differences come first. {SHADING}"
            title = f"Where {first} has a higher {name} than {second}"
            yield Examples(title, caption, shown, folded=len(subject.models) > 2)
    yield Table(f"Disagreements of {a} and {b}", result, folded=True)
