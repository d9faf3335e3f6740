"""What rationales gain a reader, and how much of that is leakage."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from logitbook.reports import charts
from logitbook.reports.examples import SHUFFLED, examples
from logitbook.reports.measures import A_MINUS_B, Measure, counted, in_points, interval
from logitbook.reports.parts import Examples, Figure, Finding, Part, Table
from logitbook.reports.run_page import SHADING, StudyPage
from logitbook.reports.subject import Subject, varying
from logitbook.reports.writing_page import endings

_ACCURACY = Measure("accuracy", "Reader's accuracy", "%")
_GAIN = Measure("gain", "Gain over no rationale", "percentage points")
_LEAKS = Measure("leak_rate", "Rationales that state the answer", "%")
_EXAMPLES = 4


def _rows(subject: Subject, metric: str) -> pl.DataFrame:
    rows = subject.overall.frame.filter(metric=metric).drop_nulls("estimate")
    parts = ["leakage", *varying(rows.drop_nulls("decoder"), ["decoder"]), "model"]  # A long label loses its end.
    return rows.with_columns(writer=pl.concat_str(parts, separator=", ", ignore_nulls=True))


def _findings(subject: Subject) -> list[Finding]:
    accuracies = dict(_rows(subject, "accuracy").filter(subset="all").select("writer", "estimate").rows())
    findings = []
    for (writer,), gains in _rows(subject, "gain").partition_by("writer", as_dict=True).items():
        said = {
            row["subset"]: f"{_ACCURACY.show_change(row['estimate'])} points "
            f"({interval(row, _ACCURACY.show_change)}; {counted(row['n'], 'rationales')})"
            for row in gains.iter_rows(named=True)
        }
        text = f"the reader is right in {accuracies[writer]:.1%}. The change from no rationale is {said.pop('all')}."
        findings.append(Finding(f"{writer}:", text, [f"{subset}: {gain}" for subset, gain in said.items()]))
    return [*findings, *endings(subject)]


def _figures(subject: Subject) -> Iterator[Part]:
    alone = _rows(subject, "accuracy_without").select("writer", "subset", alone="estimate")
    rows = _rows(subject, "accuracy").join(alone, ["writer", "subset"], maintain_order="left").filter(subset="all")
    chart = charts.interval_chart(rows, _ACCURACY, ["writer"], guide="alone")
    caption = "With 95% intervals. The grey marks are the accuracy on the same questions with no rationale."
    yield Figure(_ACCURACY.name, caption, chart, subject.of_metrics("accuracy", "accuracy_without", pooled=True))

    gains = in_points(_rows(subject, "gain"))
    splits = {
        "Gain by leakage": (
            ["states the answer", "does not state it"],
            "A rationale that names the answer gives it away.",
        ),
        "Gain by contamination": (["seen", "unseen"], "The reader may have been trained on the seen rows."),
    }
    for title, (subsets, why) in splits.items():
        if len(gains.filter(pl.col("subset").is_in(subsets))):
            chart = charts.interval_chart(
                gains.filter(pl.col("subset").is_in(["all", *subsets])), _GAIN, ["writer"], "subset", guide=0
            )
            yield Figure(
                title, f"Paired gains with 95% intervals. {why}", chart, subject.of_metrics("gain", pooled=True)
            )
    chart = charts.interval_chart(_rows(subject, "leak_rate"), _LEAKS, ["writer"])
    yield Figure(_LEAKS.name, "With 95% intervals.", chart, subject.of_metrics("leak_rate", pooled=True))
    if subject.observations.rows["leakage"].drop_nulls().n_unique() > 1:
        yield Table("Allowed against forbidden", subject.compare(between="leakage"), A_MINUS_B, folded=True)


def _examples(subject: Subject) -> Iterator[Examples]:
    rows = subject.observations.rows.filter(metric="gain", subset="all").sort(SHUFFLED, "model")
    for title, change in {"Rationales that helped": 1, "Rationales that misled": -1}.items():
        if (
            trials := rows.filter(x=change)
            .group_by("model", maintain_order=True)
            .head(_EXAMPLES)
            .select("model", "trial_id")
            .rows()
        ):
            shown = examples(subject.run, [[trial] for trial in trials], (), ("question", "answer", "leakage"))
            for example in shown:
                example.texts[0] = replace(example.texts[0], label=example.texts[0].model, context="")
            yield Examples(title, f"They changed whether the reader was right. {SHADING}", shown, folded=True)


def _method(subject: Subject) -> list[str]:
    notes = subject.run.notes
    told = (
        "As in the paper, it is not told the answer" if notes["protocol"] == "paper" else "It is told the answer also"
    )
    return [
        f"A model explains the right answer. {told} where leakage is forbidden. The frozen reader, {notes['reader']}, "
        "picks the option with the highest log-probability, and a tie counts as wrong. A rationale states the "
        "answer if it has that option's words, whatever their case. An empty one leaves the reader with the question.",
        "In CommonsenseQA, seen marks the rows with an ECQA rationale: Flan's training data holds them, with their "
        "answers. For another reader they are only a part of the questions. The subsets are not randomised, so "
        "their differences are no effects.",
    ]


PAGE = StudyPage("Do rationales help?", [_ACCURACY], _method, findings=_findings, figures=_figures, examples=_examples)
