"""The page that the studies of generated text share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from logitbook.analysis.jackknife import ALPHA
from logitbook.analysis.observations import POOLED
from logitbook.reports import charts
from logitbook.reports.conditions import varied_factors
from logitbook.reports.examples import SHUFFLED, example_sets
from logitbook.reports.measures import A_MINUS_B, POINTS, Measure, Row, counted, evidence, interval
from logitbook.reports.parts import Examples, Figure, Finding, Part, Result, Table
from logitbook.reports.run_page import SHADING, StudyPage
from logitbook.reports.subject import NATURAL_ORDER, Subject, varying
from logitbook.reports.writing_measures import MEASURES, METHODS
from logitbook.store.records import LABELLED

_COMPARED = ("template", "method", "shots", "decoder")
_EXAMPLES = 24
_COUNTS = (
    "The tables count the outputs that the token limit truncated, and the empty ones, beside every estimate. Both "
    "stay in the estimates. Only the answer is measured, and not a model's thinking."
)
_PUBLISHED = (
    "Sun et al.'s (2023) figures are from a summary of the paper, and are for larger models and partly other items. "
    "Metrics that are on another scale there are left out."
)


def writing_page(
    title: str,
    method: Callable[[Subject], Sequence[str]] = lambda _: (),
    findings: Callable[[Subject], Iterable[Finding]] = lambda _: (),
    figures: Callable[[Subject], Iterable[Part]] = lambda _: (),
) -> StudyPage:
    """The arguments add to what every such page has."""

    def all_methods(subject: Subject) -> list[str]:
        every = subject.run.notes_by_model.values()
        usual = dict.fromkeys(
            METHODS[name].format_map(own) for own in every for name in own["metrics"] if name in METHODS
        )
        return [*method(subject), " ".join(usual), _COUNTS]

    return StudyPage(
        title,
        list(MEASURES.values()),
        all_methods,
        findings=lambda subject: [*_by_model(subject), *findings(subject), *_effects(subject), *endings(subject)],
        figures=lambda subject: [*_figures(subject), *figures(subject), *_tables(subject)],
        examples=_examples,
    )


def conditions(subject: Subject, rows: pl.DataFrame) -> pl.Expr:
    """Each row's conditions in words, as far as the rows differ in them."""
    factors = varying(rows, [*subject.factors, *subject.analysis.own_factors])
    factors = [name for name in factors if rows[name].drop_nulls().n_unique() > 1]
    factors = [name for name in factors if name != "height" and not (name == "dataset" and "task" in factors)]
    parts = [pl.format("{}-shot", name) if name == "shots" else pl.col(name).cast(pl.String) for name in factors]
    return pl.concat_str(parts, separator=", ", ignore_nulls=True) if parts else pl.lit("")


def estimates_of(subject: Subject, metric: str) -> pl.DataFrame:
    rows = subject.estimates.frame.filter(pl.col("dataset") != POOLED, metric=metric).drop_nulls("estimate")
    return rows.with_columns(conditions=conditions(subject, rows))


def _headlines(subject: Subject) -> list[Measure]:
    present = [name for name in subject.analysis.headline if len(estimates_of(subject, name))]
    return [MEASURES[name] for name in [name for name in present if name != "words"] or present]


def _by_model(subject: Subject) -> Iterator[Finding]:
    estimates = {measure: estimates_of(subject, measure.metric).sort("estimate") for measure in _headlines(subject)[:2]}
    for model in subject.models["model"]:
        own = {measure: rows.filter(model=model).rows(named=True) for measure, rows in estimates.items()}
        sentences = [*(_range(rows, measure) for measure, rows in own.items() if rows), *_undefined(subject, model)]
        if model != LABELLED and sentences:
            yield Finding(f"{model}:", " ".join(sentences))


def _undefined(subject: Subject, model: str) -> Iterator[str]:
    """So that a measure is not silently missing, wholly or from a range."""
    asked = [name for name in subject.analysis.headline if name in subject.estimates.frame["metric"]]
    for metric in dict.fromkeys([*asked[:2], *(measure.metric for measure in _headlines(subject)[:2])]):
        rows = subject.estimates.frame.filter(pl.col("dataset") != POOLED, model=model, metric=metric)
        if reasons := rows.filter(pl.col("estimate").is_null())["reason"].to_list():
            where = f" in {len(reasons)} of {len(rows)} conditions" * (len(reasons) < len(rows))
            yield f"{MEASURES[metric].name} is undefined{where}, as {reasons[0]}."


def _range(rows: list[dict[str, Any]], measure: Measure) -> str:
    if len(rows) == 1:
        return f"{measure.name} is {_stated(rows[0], measure)}."
    if (value := measure.show(rows[0]["estimate"])) == measure.show(rows[-1]["estimate"]):
        bounded = [row for row in rows if row["ci_low"] is not None]
        widest = max(bounded, key=lambda row: row["ci_high"] - row["ci_low"], default=rows[0])
        spread = "widest " * bool(bounded) + interval(widest, measure.show)
        return f"{measure.name} is {value} in each of {len(rows)} conditions ({spread})."
    return f"{measure.name} goes from {_stated(rows[0], measure)} to {_stated(rows[-1], measure)}."


def _stated(row: Row, measure: Measure) -> str:
    return (
        f"{measure.show(row['estimate'])} ({'; '.join(filter(None, [row['conditions'], interval(row, measure.show)]))})"
    )


def _comparisons(subject: Subject) -> Iterator[tuple[str, Result]]:
    rows, metrics = subject.observations.rows, [measure.metric for measure in _headlines(subject)]
    for factor in _COMPARED:
        column = subject.observations.by.get(factor)
        if column and len(rows.filter(pl.col(column).drop_nulls().n_unique().over("model") > 1)):
            against: dict[str, Any] = {"baseline": 0} if factor == "shots" and 0 in rows[column] else {}
            yield factor, subject.compare(between=factor, metric=metrics, **against)


def _effects(subject: Subject) -> Iterator[Finding]:
    for factor, result in _comparisons(subject):
        tested = result.frame.drop_nulls("p_adjusted")
        tested = tested.with_columns(conditions=conditions(subject, tested))
        clear = tested.filter(pl.col("p_adjusted") < ALPHA).sort("p_adjusted").rows(named=True)
        untested = result.frame.filter(pl.col("p_adjusted").is_null())
        sentences, verb = [], "is" if 1 in (len(clear), len(tested)) else "are"
        if len(tested):
            sentences += [f"{len(clear)} of {_differences(tested)} {verb} clear after Holm's correction."]
        if len(untested):
            sentences += [f"{_differences(untested)} cannot be tested, and the table says why."]
        yield Finding(f"By {factor}:", " ".join(sentences), list(map(_difference, clear[:4])))


def _differences(rows: pl.DataFrame) -> str:
    names = [MEASURES[metric].in_a_sentence for metric in rows["metric"].unique(maintain_order=True)]
    return f"{counted(len(rows), 'paired differences')} ({', '.join(names)})"


def _difference(row: Row) -> str:
    measure, place = MEASURES[row["metric"]], ", ".join(filter(None, [row.get("model"), row["conditions"]]))
    size = f"{measure.show_change(row['difference'])} ({evidence(row, measure.show_change)})"
    return f"{place}: {replace(measure, unit=measure.change_unit).axis}, {row['a']} minus {row['b']}, is {size}."


def endings(subject: Subject) -> Iterator[Finding]:
    outputs = subject.observations.rows.filter(metric="words", is_given=False)
    counts = outputs.group_by("model").agg(pl.len(), pl.sum("truncated", "empty")).sort(NATURAL_ORDER, "model").rows()
    if said := [f"{model}: {cut:,} truncated and {empty:,} empty of {n:,}" for model, n, cut, empty in counts]:
        yield Finding("Outputs.", "; ".join(said) + ".")


def _figures(subject: Subject) -> Iterator[Figure]:
    for measure in MEASURES.values():
        rows = estimates_of(subject, measure.metric)
        if charts.can_show(rows):
            rows = rows.with_columns(pl.col("conditions").replace("", "as given")).sort(
                "conditions", maintain_order=True
            )
            lines, series = charts.coloured(rows, "model", varying(rows, ["conditions"]))
            chart = charts.interval_chart(rows, measure, lines, series, legend=_legend(subject))
            yield Figure(measure.name, POINTS, chart, subject.of_metrics(measure.metric))


def _legend(subject: Subject) -> list[str]:
    """So that a model has one colour throughout."""
    return subject.models["model"].to_list() if charts.can_colour(subject.models["model"]) else []


def _tables(subject: Subject) -> Iterator[Table]:
    for factor, result in _comparisons(subject):
        yield Table(f"Paired differences by {factor}", result, A_MINUS_B, folded=True)
    if "published" in subject.analysis.tables and len((result := subject.table("published", pooled=False)).frame):
        yield Table("Beside the published figures", result, _PUBLISHED)


def _extremes(subject: Subject) -> Iterator[tuple[Measure, str, list[dict[str, Any]], int]]:
    """(A measure, one of its ends, some outputs from there, how many they were picked from)"""
    for measure in _headlines(subject)[:2]:
        rows = subject.observations.rows.filter(pl.col("y") > 0, pl.col("x").is_not_nan(), metric=measure.metric)
        rows = rows.filter(is_given=False) if not rows["is_given"].all() else rows
        rows = rows.with_columns(value=pl.col("x") / pl.col("y")).sort(SHUFFLED, "model")
        value = pl.col("value")
        sides = {"successes": rows.filter(value == 1), "failures": rows.filter(value < 1)}
        if not measure.is_share:
            ordered = rows.sort("value", maintain_order=True)
            sides = {"highest": ordered.reverse(), "lowest": ordered}
        for side, own in sides.items():
            each = max(_EXAMPLES // rows["model"].n_unique(), 1)
            if chosen := own.group_by("model", maintain_order=True).head(each).rows(named=True):
                yield measure, side, chosen, len(own)


def _examples(subject: Subject) -> Iterator[Examples]:
    extremes = list(_extremes(subject))
    trials = [[[(row["model"], row["trial_id"])] for row in chosen] for _, _, chosen, _ in extremes]
    sets = example_sets(subject.run, trials, (), list(dict.fromkeys(["label", *varied_factors(subject)])))
    for (measure, side, chosen, n), shown in zip(extremes, sets, strict=True):
        for example, row in zip(shown, chosen, strict=True):
            example.texts[0] = replace(text := example.texts[0], label=_label(row, measure, text.label))
        caption = f"Picked at random from {n:,}. " * measure.is_share + SHADING
        yield Examples(f"{measure.name}: {side}", caption, shown, folded=True)


def _label(row: Row, measure: Measure, ending: str) -> str:
    produced = "" if row.get("produced") is None else f"produced {row['produced']}"
    value = "" if measure.is_share and row["y"] == 1 else measure.show(row["value"])
    return ", ".join(filter(None, [row["model"], produced, value, ending]))
