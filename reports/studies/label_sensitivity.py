"""Sensitivity and GLER with their spread between data sets, and what they depend on."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from logitbook.analysis.jackknife import ALPHA
from logitbook.reports import charts
from logitbook.reports.measures import A_MINUS_B, ACCURACY, Measure, Row, by_sign, evidence, interval
from logitbook.reports.parts import Figure, Finding, Part, Result, Table
from logitbook.reports.run_page import StudyPage
from logitbook.reports.studies.in_context import SHARED_METHOD, cut_warning, each_dataset, of_all_datasets, shown_k
from logitbook.reports.subject import Subject, varying

_SENSITIVITY = Measure("sensitivity", "Sensitivity", "accuracy per share of right labels")
_GLER = Measure("gler", "GLER", "share of the gain over zero-shot")
_TWO_PLACES = "{:z.2f}".format


def _main(rows: pl.DataFrame, *free: str) -> pl.DataFrame:
    """At the largest k and the first template and method, but for the factors that are `free` to vary."""
    for factor in (name for name in ("template", "method") if name not in free and len(rows)):
        usual = {"template": "manual", "method": "direct"}[factor]
        rows = rows.filter(pl.col(factor) == (usual if usual in rows[factor].to_list() else rows[factor][0]))
    return rows if "k" in free else rows.filter((pl.col("k") == pl.col("k").max()).fill_null(True))


def _value(row: Row) -> str:
    if row["estimate"] is None:
        return row["reason"] if row["reason"].startswith("undefined") else f"undefined ({row['reason']})"
    return f"{row['estimate']:z.2f} ({interval(row, _TWO_PLACES)})"


def _methods_compared(subject: Subject) -> Result | None:
    methods = subject.observations.rows.drop_nulls("k")["method"].unique().sort().to_list()
    return (
        subject.compare(between="method", baseline=methods[0], metric=["sensitivity", "gler"]) if methods[1:] else None
    )


def _findings(subject: Subject) -> list[Finding]:
    main, spread = _main(subject.overall.frame.drop_nulls("k")), _main(subject.table("spread").frame)
    compared, findings = _methods_compared(subject), []
    for model in subject.models["model"]:
        own = {row["metric"]: row for row in main.filter(model=model).with_columns(shown=shown_k()).to_dicts()}
        if (slope := own.get("sensitivity")) is None:
            continue
        unclear = "does not clearly depend on the labels being right"
        unclear = "has too few trials to test its sensitivity" if slope["ci_low"] is None else unclear
        claim = by_sign(slope, "does better with more right labels", "does worse with more right labels", unclear)
        details = [
            f"Between data sets, sensitivity has a standard deviation of {row['tau']:z.2f} (95% interval "
            f"{row['tau_low']:.2f} to {row['tau_high']:.2f}). A new one would fall between "
            f"{row['prediction_low']:z.2f} and {row['prediction_high']:z.2f}."
            for row in spread.filter(model=model, metric="sensitivity").drop_nulls("tau_high").to_dicts()
        ]
        if compared:
            changes = _main(compared.frame, "method").filter(model=model, metric="sensitivity").drop_nulls("p")
            details += map(_method_effect, changes.to_dicts())
        figures = f"its sensitivity is {_value(slope)}, and GLER is {_value(own['gler'])}"
        findings.append(
            Finding(model, f"{claim}. With {slope['method']} scoring and {slope['shown']}, {figures}.", details)
        )
    return findings or [
        Finding("", "No trial with demonstrations is complete and alike for all the models. See analyze --items own.")
    ]


def _method_effect(row: Row) -> str:
    verdict = "is lower" if row["difference"] < 0 else "is higher"
    verdict = verdict if row["p_adjusted"] < ALPHA else "does not clearly differ"
    size = f"{row['difference']:z.2f}; {evidence(row, _TWO_PLACES)}"
    return f"With {row['a']} instead of {row['b']} scoring, sensitivity {verdict} ({size})."


def _figures(subject: Subject) -> Iterator[Part]:
    yield from cut_warning(subject)
    yield from _lines(subject)
    for measure in (_SENSITIVITY, _GLER):
        yield from _forest(subject, measure)
    yield from _conditions(subject)
    yield from _difficulty(subject)
    caption = "The data sets as a sample of tasks: tau is the standard deviation between them."
    yield Table("Spread between data sets", subject.table("spread"), caption, folded=True)
    if compared := _methods_compared(subject):
        yield Table("Methods compared", compared, f"Paired on items and seeds. {A_MINUS_B}", folded=True)


def _lines(subject: Subject) -> Iterator[Figure]:
    result = subject.of_metrics("accuracy", pooled=True)
    rows = of_all_datasets(_main(result.frame.filter(condition="share"), "method")).with_columns(
        x="share", shown=shown_k()
    )
    x = charts.share_axis("Right labels among the demonstrations (%)")
    legend = rows["method"].unique(maintain_order=True).to_list()
    parts = [
        charts.trend_chart(own, ACCURACY, x, "method", guide=own["chance"][0], title=model, legend=legend, small=True)
        for (model,), own in list(rows.partition_by("model", as_dict=True).items())[-charts.MOST_PANELS :]
    ]
    if parts:
        caption = f"With the {rows['template'][0]} template and {rows['shown'][0]}. The dashed line is chance."
        yield Figure("Accuracy against the share of right labels", caption, charts.panels(parts, same_y=True), result)


def _forest(subject: Subject, measure: Measure) -> Iterator[Figure]:
    result = subject.of_metrics(measure.metric)
    pooled = (
        _main(subject.table("spread").frame)
        .filter(metric=measure.metric)
        .with_columns(dataset=pl.lit("(random effects)"))
    )
    rows = pl.concat([_main(result.frame), pooled], how="diagonal_relaxed").drop_nulls("ci_low")
    if charts.can_show(rows):
        lines, series = charts.coloured(rows, "model", ["dataset"])
        caption = (
            f"With {rows['method'][0]} scoring, the {rows['template'][0]} template and a nominal k of {rows['k'][0]}. "
            "The intervals allow for items and seeds. A value that is undefined, or whose interval is unbounded, is "
            "only in the download."
        )
        chart = charts.interval_chart(rows, measure, lines, series, guide=0)
        yield Figure(f"{measure.name} by data set", caption, chart, result)


def _conditions(subject: Subject) -> Iterator[Figure]:
    result = subject.of_metrics("sensitivity", pooled=True)
    rows = subject.models.join(result.frame, "model", maintain_order="left_right").drop_nulls("estimate")
    factors = [*varying(rows, ["template"]), *["shown"] * (rows["k"].n_unique() > 1)]
    if 1 < len(rows) <= charts.MOST_POINTS:
        chart = charts.interval_chart(
            rows.with_columns(shown=shown_k()), _SENSITIVITY, ["model", *factors], "method", guide=0
        )
        yield Figure(
            "What sensitivity depends on", "The mean over the data sets. Models are in order of size.", chart, result
        )


def _difficulty(subject: Subject) -> Iterator[Figure]:
    baselines = {"gain_over_chance": "chance", "gain_over_zero_shot": "zero-shot"}
    result = subject.of_metrics("sensitivity", *baselines)
    rows = each_dataset(_main(result.frame)).drop_nulls("estimate")
    if rows["dataset"].n_unique() < 3 or not charts.can_colour(rows["model"]):
        return
    parts = []
    for metric, baseline in baselines.items():
        gains = rows.filter(metric=metric).select("model", "dataset", x="estimate")
        points = rows.filter(metric="sensitivity").join(gains, ["model", "dataset"], maintain_order="left")
        x = alt.X("x:Q", title=f"Accuracy with right labels minus {baseline} (%)", axis={"format": "%"})
        parts.append(charts.trend_chart(points, _SENSITIVITY, x, "model", guide=0, small=True, named="dataset"))
    caption = (
        "Each point is a data set, and easier ones are further right. A model that cannot do a task looks insensitive. "
        "Both axes use the accuracy with right labels, so its noise alone makes them correlate a little."
    )
    yield Figure("Sensitivity against task difficulty", caption, charts.panels(parts, same_y=True), result)


PAGE = StudyPage(
    title="Label sensitivity",
    measures=[ACCURACY],
    method=lambda _: [
        "After Yoo, Kim et al. (2022). Each seed draws one set of demonstrations, of which a set share has the right "
        "label and the rest a wrong one. Sensitivity is the slope of accuracy on the real share. GLER is (right labels "
        "minus uniform labels) over (right labels minus zero-shot), with Fieller's interval. It is undefined unless "
        "the demonstrations help.",
        "Channel scoring gives the label first and scores the text. Calibrated scoring divides by the labels' "
        "probabilities for three content-free inputs (Zhao et al. 2021), and direct++ for N/A (Min et al. 2022).",
        SHARED_METHOD,
    ],
    labels=("correct",),
    example_for_each=("method",),
    findings=_findings,
    figures=_figures,
)
