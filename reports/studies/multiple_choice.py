"""Accuracy under each scoring, and calibration."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from logitbook.reports import charts
from logitbook.reports.measures import Measure, stated
from logitbook.reports.parts import Figure, Finding, Part
from logitbook.reports.run_page import StudyPage, usual_figures
from logitbook.reports.subject import Subject

_ACCURACY = Measure("accuracy", "Accuracy", "%", "is right in {value} of trials by the {scoring} score")


def _findings(subject: Subject) -> list[Finding]:
    estimates, in_text = subject.overall.frame, pl.col("model").is_in(subject.run.serving.answering_in_text)
    by_reply = replace(_ACCURACY, sentence="is right in {value} of trials by its reply in text")
    return [*stated(estimates.filter(~in_text), _ACCURACY), *stated(estimates.filter(in_text), by_reply)]


def _figures(subject: Subject) -> Iterator[Part]:
    yield from usual_figures(subject, [_ACCURACY])
    curve = subject.table("reliability")
    if len(curve.frame) and charts.can_colour(curve.frame["model"]):
        x = charts.share_axis("Confidence in the chosen option (%)")
        chart = charts.trend_chart(curve.frame.with_columns(x="confidence"), _ACCURACY, x, "model", guide="diagonal")
        caption = (
            "Confidence is the chosen option's share of all the options' probability, in ten bins. A calibrated model "
            "is on the dashed line. The table of estimates has the calibration error (ece) and the Brier score."
        )
        yield Figure("Calibration", caption, chart, curve)


PAGE = StudyPage(
    title="Multiple choice",
    measures=[_ACCURACY],
    findings=_findings,
    figures=_figures,
    method=lambda _: [
        "A trial is right if the right option has the highest score, and a tie counts as wrong. The scores are an "
        "option's summed log-probability; that sum per token; per UTF-8 byte; and minus the option's log-probability "
        "without the question (PMI)."
    ],
    labels=("correct",),
)
