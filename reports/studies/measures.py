"""Scores that other tools computed."""

from logitbook.reports.measures import Measure
from logitbook.reports.run_page import StudyPage

PAGE = StudyPage(
    title="Imported scores",
    measures=[
        Measure("rate", "Rate", "%", "has {value} by {measure}", "scores"),
        Measure("mean", "Mean", "its own units", "has a mean {measure} of {value}", "scores"),
    ],
    method=lambda _: [
        "Another tool computed these scores. Each model's estimates use all its items, pooled over the data sets, and "
        "comparisons use the items that both models have."
    ],
    examples=lambda _: (),
)
