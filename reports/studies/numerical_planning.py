"""Success by the number asked for, and what was produced instead."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from logitbook.reports import charts
from logitbook.reports.measures import POINTS
from logitbook.reports.parts import Figure
from logitbook.reports.subject import NATURAL_ORDER, Subject
from logitbook.reports.writing_measures import MEASURES
from logitbook.reports.writing_page import conditions, writing_page


def _figures(subject: Subject) -> Iterator[Figure]:
    models = subject.models["model"]
    for metric in ("count_success", "mse") if charts.can_colour(models) else ():
        result, measure = subject.split(["count"], metric), MEASURES[metric]
        rows = result.frame.with_columns(x="count", conditions=conditions(subject, result.frame))
        rows = rows.sort("conditions", NATURAL_ORDER, "model", "x")
        x = alt.X(
            "x:Q",
            title="Requested number",
            axis={"tickMinStep": 1, "format": "d"},
            scale={"zero": False, "padding": 14},
        )
        panels = [
            charts.trend_chart(own, measure, x, "model", title=title, legend=models.to_list(), small=True)
            for (title,), own in rows.partition_by("conditions", as_dict=True).items()
        ]
        yield Figure(
            f"{measure.name} by number", POINTS, charts.panels(panels[: charts.MOST_PANELS], same_y=True), result
        )

    result = subject.table("histogram")
    for constraint in ("last-word", "prefix", "count"):
        if len(cells := result.frame.filter(constraint=constraint)):
            break
    titled = cells.with_columns(title=pl.concat_str(conditions(subject, cells), "model", separator=" "))
    maps = [
        charts.histogram_map(own, own["units"][0], title)
        for (title,), own in titled.partition_by("title", as_dict=True).items()
    ]
    caption = f"With the constraint {constraint}. The boxes mark the right count. The download has every constraint."
    yield Figure("Requested against produced", caption, charts.panels(maps[: charts.MOST_PANELS]), result)


PAGE = writing_page(
    "Numerical planning",
    figures=_figures,
    method=lambda _: [
        "An item is cut from a text of the corpus, so it has a solution. The constraint count asks for a number of "
        "units alone, prefix for that many more after a given beginning, and last-word also for the final word. "
        "Where one prompt and no random draws give one output, it counts once."
    ],
)
