"""Recognition and learning, and accuracy against k and model size as in Pan et al.'s figures."""

from collections.abc import Iterator, Sequence

import polars as pl

from logitbook.reports import charts
from logitbook.reports.measures import ACCURACY, Row, by_sign, interval
from logitbook.reports.parts import Figure, Finding, Part, Table
from logitbook.reports.run_page import StudyPage
from logitbook.reports.studies.in_context import SHARED_METHOD, cut_warning, each_dataset, of_all_datasets, shown_k
from logitbook.reports.subject import Subject

_LABELS = pl.concat_str("condition", "alphabet", separator=": ", ignore_nulls=True).alias("labels")
_AGAINST_K = "Points stand at the mean number of demonstrations that were really shown. The dashed line is chance."


def _points(row: Row) -> str:
    return f"{ACCURACY.show_change(row['estimate'])} points ({interval(row, ACCURACY.show_change)})"


def _findings(subject: Subject) -> list[Finding]:
    """Of the largest k and the first alphabet, which are the paper's main results."""
    by_size = pl.col("model").cast(pl.Enum(subject.models["model"]))
    overall = subject.overall.frame.drop_nulls("estimate").sort(by_size, maintain_order=True)
    abstract = overall.filter(condition="abstract")
    abstract = abstract.filter(pl.col("alphabet") == pl.col("alphabet").first())

    def about(rows: pl.DataFrame) -> Sequence[Row]:
        return rows.with_columns(shown=shown_k()).to_dicts()

    findings = [
        Finding(
            row["model"],
            by_sign(row, "recognises the tasks", "is below chance with random labels", "shows no clear recognition")
            + f": with random labels and {row['shown']}, accuracy minus chance is {_points(row)}.",
        )
        for row in about(overall.filter(metric="recognition").filter(pl.col("k") == pl.col("k").max()))
    ]
    findings += [
        Finding(
            row["model"],
            by_sign(
                row, "learns from more demonstrations", "does worse with more demonstrations", "shows no clear learning"
            )
            + f": with {row['alphabet']} as labels, each doubling of k changes accuracy by {_points(row)}.",
        )
        for row in about(abstract.filter(metric="slope_in_k"))
    ]
    findings += [
        Finding(
            by_sign(row, "Larger models learn more", "Larger models learn less", "Size makes no clear difference")
            + ":",
            f"with {row['alphabet']} as labels and a nominal k of {row['k']}, ten times the parameters change accuracy "
            f"by {_points(row)}.",
        )
        for row in about(abstract.filter(metric="slope_in_size").filter(pl.col("k") == pl.col("k").max()))
    ]
    return findings or [Finding("", "Recognition needs the random condition, and learning the abstract one at two k.")]


def _curves(rows: pl.DataFrame, panel: pl.Expr, x: str, title: str) -> object:
    rows = rows.with_columns(_LABELS, panel=panel, x=pl.col(x).clip(lower_bound=0.5))
    rows = pl.concat(map(of_all_datasets, rows.partition_by("panel")))
    legend = rows["labels"].unique(maintain_order=True).to_list()
    axis = charts.log_axis(title, rows["k" if x == "real_k" else x], rows["x"])
    return charts.panels(
        [
            charts.trend_chart(
                own, ACCURACY, axis, "labels", guide=own["chance"][0], title=name, legend=legend, small=True
            )
            for (name,), own in list(rows.partition_by("panel", as_dict=True).items())[-charts.MOST_PANELS :]
        ],
        same_y=True,
    )


def _figures(subject: Subject) -> Iterator[Part]:
    yield from cut_warning(subject)
    pooled = subject.of_metrics("accuracy", pooled=True)
    rows = subject.models.join(pooled.frame, "model", maintain_order="left_right")
    demonstrations = "Demonstrations shown"
    yield Figure("Accuracy against k", _AGAINST_K, _curves(rows, pl.col("model"), "real_k", demonstrations), pooled)
    if subject.models["parameters"].drop_nulls().n_unique() == len(subject.models) > 1:
        chart = _curves(
            rows.sort("k", maintain_order=True), pl.format("Nominal k = {}", "k"), "parameters", "Parameters"
        )
        yield Figure("Accuracy against model size", "Each point is a model. The dashed line is chance.", chart, pooled)

    largest = subject.models["model"][-1]
    if "task_type" in subject.run.factors:
        result = subject.split(["task_type"], "accuracy")
        if (own := result.frame.filter(model=largest))["task_type"].n_unique() > 1:
            chart = _curves(
                own, pl.col("task_type").fill_null("other").str.replace("_", " and "), "real_k", demonstrations
            )
            yield Figure("By task type", f"For {largest}. {_AGAINST_K}", chart, result)
    result = subject.of_metrics("accuracy")
    own = each_dataset(result.frame).filter(model=largest).filter(pl.col("k") == pl.col("k").max())
    if own["dataset"].n_unique() > 1 and len(own) <= charts.MOST_POINTS:
        chart = charts.interval_chart(own.with_columns(_LABELS), ACCURACY, ["dataset"], "labels", guide="chance")
        caption = (
            f"For {largest} at a nominal k of {own['k'][0]}; the download has the real k. The grey mark is chance."
        )
        yield Figure("By data set", caption, chart, result)
    summary = subject.of_metrics("recognition", "slope_in_k", "slope_in_size", pooled=True)
    caption = "As shares: accuracy minus chance, its change for each doubling of k, and for ten times the parameters."
    yield Table("Recognition and learning", summary, caption, folded=True)


def _method(subject: Subject) -> list[str]:
    draws = {
        "fresh": "As in the paper, each item has its own demonstrations and label map.",
        "shared": "Unlike in the paper, all items share one set of demonstrations and one label map for each seed.",
    }
    return [
        "After Pan, Gao, Chen and Chen (2023). Gold demonstrations have their true labels. Random ones have labels "
        "drawn uniformly, so a model can only recognise the task. Abstract ones have meaningless labels in a minimal "
        f"template, so it can only learn. {draws[subject.run.notes['demonstrations']]} Accuracy is the mean over the "
        "templates. A finding is stated where its own interval excludes 0.",
        SHARED_METHOD,
    ]


PAGE = StudyPage(
    title="Task recognition and task learning",
    measures=[ACCURACY],
    method=_method,
    labels=("correct",),
    example_for_each=("condition",),
    findings=_findings,
    figures=_figures,
)
