"""Hu and Levy's four findings and two main figures, for the models in the store."""

from collections.abc import Iterator

import polars as pl

from logitbook.analysis.observations import POOLED
from logitbook.analysis.studies.prompting_findings import CLOSE_ALIGNMENT
from logitbook.reports import charts
from logitbook.reports.measures import ACCURACY, Measure, Row, interval
from logitbook.reports.parts import Figure, Finding, Part, Table
from logitbook.reports.run_page import StudyPage
from logitbook.reports.subject import Subject

_LOGPROB = Measure("logprob", "Log-probability of the true word", "nats")
_ALIGNMENT = Measure("pearson", "Alignment", "Pearson's r")
_BIASES = {
    "yes_rate": Measure("yes_rate", "Answers of Yes", "%"),
    "first_option_rate": Measure("first_option_rate", "First option chosen", "%"),
}
_EXPERIMENTS = {"1": "Word prediction", "2": "Word comparison", "3a": "Sentence judgment", "3b": "Sentence comparison"}
_MOST_MAPS = 8

# (The question, what it needs, the contrast that tests it)
_QUESTIONS = {
    "distinct": (
        "Do prompted judgments differ from the direct probabilities?",
        "a prompt beside Direct",
        "the prompts' mean correlation with Direct is",
    ),
    "direct_better": (
        "Does direct measurement do better than prompting?",
        "a prompt beside Direct",
        "in experiment {experiment}, Direct minus the prompts' mean is",
    ),
    "pairs_help": (
        "Do minimal pairs help prompted judgments?",
        "prompts in experiments 3a and 3b",
        "comparing two sentences minus judging each alone is",
    ),
    "alignment_falls": (
        "Do prompts agree less with Direct, the further a task is from word prediction?",
        "two of experiments 1, 2 and 3",
        "with each step from word prediction, r changes by",
    ),
}
_VERDICTS = {True: "yes", False: "the opposite holds", None: "not settled"}


def _findings(subject: Subject) -> list[Finding]:
    table, findings = subject.table("findings").frame, []
    for name, (question, needs, contrast) in _QUESTIONS.items():
        rows = table.filter(finding=name)
        verdicts = [_verdict(own) for own in rows.partition_by("model")]
        details = [_detail(row, contrast) for row in rows.drop_nulls("estimate").iter_rows(named=True)]
        findings.append(Finding(question, " ".join(verdicts) or f"Not tested: it needs {needs}.", details))
    return findings


def _verdict(rows: pl.DataFrame) -> str:
    """For one model."""
    outcomes = {
        supports: own["experiment"].to_list()
        for (supports,), own in rows.partition_by("supports", as_dict=True).items()
    }
    places = {
        supports: f" in experiment{'s' * (len(experiments) > 1)} {', '.join(experiments)}" * (len(outcomes) > 1)
        for supports, experiments in outcomes.items()
    }
    said = [words + places[supports] for supports, words in _VERDICTS.items() if supports in outcomes]
    return f"For {rows['model'][0]}: {'; '.join(said)}."


def _detail(row: Row, contrast: str) -> str:
    measure = _LOGPROB if row["experiment"] == "1" else ACCURACY
    if row["finding"] in ("distinct", "alignment_falls"):
        size = f"{row['estimate']:z.2f} ({interval(row, '{:z.2f}'.format)})"
    else:
        size = f"{measure.show_change(row['estimate'])} {measure.change_unit} ({interval(row, measure.show_change)})"
    return f"{row['model']}: {contrast.format_map(row)} {size}."


def _figures(subject: Subject) -> Iterator[Part]:
    yield _performance(subject)
    yield from _alignment(subject)
    yield from _bias(subject)
    published = subject.table("published", pooled=False)
    if len(published.frame):
        agreeing = f"{published.frame['agrees'].sum()} of {len(published.frame)} figures agree within the tolerance."
        caption = f"{agreeing} The published performance is measured from the heights of the paper's bars."
        yield Table("Beside the published figures", published, caption, folded=len(published.frame) > 20)
    yield Table("Tests of the four findings", subject.table("findings"), folded=True)


def _by_method(subject: Subject, rows: pl.DataFrame, measure: Measure, experiment: str) -> object:
    methods = subject.observations.rows["method"].unique().sort().cast(pl.String)
    lines, series = (["model"], "method") if charts.can_colour(methods) else (["model", "method"], None)
    title, chance = f"{experiment}: {_EXPERIMENTS[experiment]}", 0.5 if measure.is_share else None
    return charts.interval_chart(
        rows, measure, lines, series, guide=chance, width=270, title=title, legend=list(methods)
    )


def _performance(subject: Subject) -> Figure:
    result = subject.of_metrics("logprob", "accuracy", pooled=True)
    parts = [
        _by_method(subject, rows, _LOGPROB if experiment == "1" else ACCURACY, experiment)
        for (experiment,), rows in result.frame.partition_by("experiment", as_dict=True).items()
    ]
    caption = (
        "As the paper's Figure 2, with 95% intervals and the data sets' items pooled. The dashed line is chance. "
        "In 3a the prompts have balanced accuracy, which is 50% for any constant answer."
    )
    return Figure("Performance", caption, charts.panels(parts), result)


def _alignment(subject: Subject) -> Iterator[Figure]:
    result = subject.table("alignment")
    models = list(result.frame.drop_nulls("estimate").partition_by("model", as_dict=True).items())
    maps = [
        charts.correlation_map(
            rows, _ALIGNMENT, "method", "experiment", "Mean of the models" if model == POOLED else model
        )
        for (model,), rows in models[-_MOST_MAPS:]
    ]
    caption = (
        "As the paper's Figure 3: the correlation over items between a prompt's values and Direct's, as the mean over "
        "the data sets. Point at a cell for its interval."
    )
    if maps:
        yield Figure("Alignment with Direct", caption, charts.panels(maps), result)


def _bias(subject: Subject) -> Iterator[Figure]:
    result = subject.of_metrics(*_BIASES, pooled=True)
    groups = result.frame.partition_by("experiment", "metric", as_dict=True).items()
    parts = [_by_method(subject, rows, _BIASES[metric], experiment) for (experiment, metric), rows in groups]
    caption = "Each answer and each position is right half of the time, so a model with no bias is on the dashed line."
    if parts:
        yield Figure("Answer and order bias", caption, charts.panels(parts), result)


def _method(subject: Subject) -> list[str]:
    protocols = {
        "paper": "This run follows the paper's protocol: T5's answers include the end-of-text token, its first word "
        "has no sentinel, and a causal model's first token is not scored. Every token of a word counts.",
        "corrected": "This run follows the corrected protocol: only an answer's own tokens are scored, and a "
        "sentence's first word is treated like the others. The published figures are comparable only with "
        "protocol = paper.",
    }
    return [
        "After Hu and Levy (2023), “Prompting is not a substitute for probability measurements in large language "
        "models”. Direct reads the probability of a word or sentence. The prompts ask about it, and read the "
        "probability of the answer. Comparisons run in both orders, and a tie is wrong.",
        protocols[subject.run.notes.get("protocol", "corrected")],
        "A finding holds, or is reversed, if its two-sided test is below 5% after Holm's correction over the "
        f"experiments. The first is tested against a correlation of {CLOSE_ALIGNMENT}, which is our threshold and not "
        "the paper's. The prompts are taken as fixed, so a verdict is about these prompts.",
    ]


PAGE = StudyPage(
    title="Direct measurement against prompting",
    measures=[_LOGPROB, ACCURACY],
    method=_method,
    labels=("quantity",),
    example_for_each=("experiment",),
    findings=_findings,
    figures=_figures,
)
