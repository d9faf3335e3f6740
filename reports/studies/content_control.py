"""Success by the judges, beside each judge's own accuracy."""

from collections.abc import Iterator

from logitbook.reports.measures import interval
from logitbook.reports.parts import Finding
from logitbook.reports.subject import Subject
from logitbook.reports.writing_measures import MEASURES
from logitbook.reports.writing_page import estimates_of, writing_page
from logitbook.store.records import LABELLED


def _judges(subject: Subject) -> Iterator[Finding]:
    show, tested = MEASURES["success"].show, estimates_of(subject, "success").filter(model=LABELLED)
    for task, judge in subject.run.notes.get("judges", {}).items():
        said = [
            f"is right on {show(row['estimate'])} of {row['n']:,} labelled examples ({interval(row, show)})"
            for row in tested.filter(task=task).iter_rows(named=True)
        ]
        chance = f"Chance is {show(1 / len(judge['classes']))}."
        yield Finding(
            f"The {task} judge,", f"{judge['model']}, {' and '.join(said) or 'has not been tested'}. {chance}"
        )


PAGE = writing_page(
    "Topic, sentiment and keywords",
    findings=_judges,
    method=lambda _: [
        f"The success of the row “{LABELLED}” is the judge's own accuracy: read its verdicts beside that. The "
        "data sets “topics” and “reviews” ship with logitbook, and are model-written and model-labelled. The topics "
        "and stars are taken as fixed. Where one prompt and no random draws give one output, it counts once."
    ],
)
