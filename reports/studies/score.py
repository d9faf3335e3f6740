"""Mean log-probabilities."""

from logitbook.reports.measures import Measure
from logitbook.reports.run_page import StudyPage
from logitbook.reports.subject import Subject

_SUM = "A text's score is the sum of its tokens' natural-log probabilities, given its context."
_MASKED = (
    "A masked model sees both sides of a token, so its sum is a pseudo-log-likelihood, which does not compare with a "
    "log-probability."
)


def _mean(metric: str, name: str) -> Measure:
    sentence = f"gives a mean {name} of {{value}} nats"
    return Measure(metric, f"Mean {name}", "nats", sentence, "texts", keeps_masked_apart=True)


def _method(subject: Subject) -> list[str]:
    return [_SUM, _MASKED] if subject.models["is_masked"].any() else [_SUM]


PAGE = StudyPage(
    title="Scores",
    measures=[_mean("logprob", "log-probability"), _mean("pseudo_logprob", "pseudo-log-likelihood")],
    method=_method,
)
