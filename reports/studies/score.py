"""Mean log-probabilities."""

from logitbook.reports.measures import Measure
from logitbook.reports.run_page import StudyPage

PAGE = StudyPage(
    title="Scores",
    measures=[
        Measure("logprob", "Mean log-probability", "nats", "gives a mean log-probability of {value} nats", "texts")
    ],
    method=lambda _: ["A text's score is the sum of its tokens' natural-log probabilities, given its context."],
)
