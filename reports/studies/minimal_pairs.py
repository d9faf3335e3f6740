"""Accuracy on pairs and suites."""

from logitbook.reports.measures import Measure
from logitbook.reports.run_page import StudyPage

PAGE = StudyPage(
    title="Minimal pairs",
    measures=[Measure("accuracy", "Accuracy", "%", "makes the expected choice in {value} of trials")],
    method=lambda _: [
        "A pair is right if its acceptable member has the higher summed log-probability, so chance is 50%. "
        "A SyntaxGym item is right if all of its suite's predictions about region surprisal hold, and chance depends "
        "on the suite. A tie counts as wrong."
    ],
    labels=("member", "condition"),
)
