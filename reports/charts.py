"""The kinds of chart. Their data has fixed column names, so that a user's names never become part of the grammar."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import altair as alt
import polars as pl

from logitbook.reports.measures import Measure

MOST_POINTS = 400
MOST_PANELS = 12

# Okabe and Ito's palette, which stays distinct under colour blindness. Shapes repeat it for print.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-right"]
_GUIDE = {"color": "#777", "strokeDash": [4, 3]}


def label(*columns: str) -> pl.Expr:
    """The levels of these factors as one text."""
    parts = [pl.col(name).cast(pl.String) for name in columns]
    return pl.concat_str(parts, separator=", ", ignore_nulls=True) if parts else pl.lit("")


def can_show(estimates: pl.DataFrame) -> bool:
    return 0 < len(estimates) <= MOST_POINTS


def coloured(estimates: pl.DataFrame, series: str, lines: Sequence[str]) -> tuple[Sequence[str], str | None]:
    """The `lines` and `series` for `interval_chart`. With too many levels or no other factor, it is a line too."""
    return (lines, series) if lines and can_colour(estimates[series]) else ([series, *lines], None)


def can_colour(levels: pl.Series) -> bool:
    return levels.n_unique() <= len(_COLOURS)


def interval_chart(
    estimates: pl.DataFrame,
    measure: Measure,
    lines: Sequence[str],
    series: str | None = None,
    *,
    guide: float | str | None = None,
    width: int = 460,
    title: str = "",
    legend: Sequence[str] = (),
) -> Any:
    """Points with their intervals: a line for each level of `lines`, and on it a colour for each level of `series`.

    Panels that stand together share a `legend` with all their series. A `guide` is a value, or a column of one a line.
    """
    guides = {"guide": pl.col(guide)} if isinstance(guide, str) else {}
    points = _points(estimates, series, line=label(*lines), **guides)
    y = alt.Y("line:N", sort=_order(points["line"]), title=None, axis=alt.Axis(labelLimit=440, ticks=False))
    base = _chart(points).encode(
        y=y,
        **({"yOffset": alt.YOffset("series:N", sort=_order(points["series"]))} if series else {}),
    )
    names = list(legend) if series and legend else _order(points["series"])
    x = alt.X("estimate:Q", **_value_axis(measure))
    intervals = base.encode(x=alt.X("ci_low:Q", title=measure.axis), x2=alt.X2("ci_high:Q"))
    layers = _marks(base.encode(x=x), intervals, _tooltip(measure, "line"), points, names)
    if guides:
        marks = _chart(points.select("line", "guide").unique(maintain_order=True)).mark_tick(color="#999", thickness=2)
        layers.insert(0, marks.encode(x=alt.X("guide:Q", title=measure.axis), y=y))
    elif guide is not None:
        layers.insert(0, _guide(guide).encode(x=alt.X("at:Q", title=measure.axis)))
    n_lines = points["line"].n_unique()
    height = (14 + (14 if n_lines < 8 else 8) * points["series"].n_unique()) * n_lines
    return alt.layer(*layers, title=title, width=width, height=height)


def trend_chart(
    estimates: pl.DataFrame,
    measure: Measure,
    x: Any,
    series: str | None = None,
    *,
    guide: float | Literal["diagonal"] | None = None,
    title: str = "",
    legend: Sequence[str] = (),
    small: bool = False,
    named: str | None = None,
) -> Any:
    """Estimates against a number. `x` is the encoding of their column `x`. Points that are `named` are not joined."""
    points = _points(estimates, series, x=pl.col("x").round_sig_figs(5), place=label(named or "x"))
    names = list(legend) or _order(points["series"])
    aside = {
        name: 4 * (index - (len(names) - 1) / 2) for index, name in enumerate(names)
    }  # so intervals do not overlap
    points = points.with_columns(aside=pl.col("series").replace_strict(aside))
    base = _chart(points).encode(x=x)
    values = base.encode(y=alt.Y("estimate:Q", **_value_axis(measure, whole_range=guide == "diagonal")))
    intervals = base.encode(y=alt.Y("ci_low:Q", title=measure.axis), y2=alt.Y2("ci_high:Q"))
    tooltip = _tooltip(measure, "place")
    layers = _marks(values, intervals, tooltip, points, names, joined=not named, xOffset={"expr": "datum.aside"})
    if guide == "diagonal":
        corners = _chart(pl.DataFrame({"x": [0, 1]})).mark_line(strokeWidth=1, **_GUIDE)
        layers.insert(0, corners.encode(x=x, y=alt.Y("x:Q", title=measure.axis)))
    elif guide is not None:
        layers.insert(0, _guide(guide).encode(y=alt.Y("at:Q", title=measure.axis)))
    return alt.layer(*layers, title=title, width=340 if small else 460, height=230 if small else 280)


def share_axis(title: str) -> Any:
    """The encoding of `x` for `trend_chart`, from 0 to 100%."""
    return alt.X("x:Q", title=title, scale={"domain": [0, 1]}, axis={"format": "%"})


def log_axis(title: str, ticks: pl.Series, values: pl.Series | None = None, style: str = ".3~s") -> Any:
    """The encoding of `x` for `trend_chart`, over the ticks and any values beside them. It allows a 0."""
    known = [*ticks, *([] if values is None else values)]
    scale = alt.Scale(
        type="log" if min(known) > 0 else "symlog", domain=[min(known), max(known)], nice=False, padding=14
    )
    axis = alt.Axis(format=style, values=sorted(set(ticks)), labelOverlap="greedy")
    return alt.X("x:Q", title=f"{title} (log scale)", scale=scale, axis=axis)


def correlation_map(estimates: pl.DataFrame, measure: Measure, rows: str, columns: str, title: str) -> Any:
    points = _points(estimates, None, row=label(rows), column=label(columns)).drop_nulls("estimate")
    base = _chart(points).encode(
        x=alt.X("column:N", sort=_order(points["column"]), title=columns.capitalize(), axis=alt.Axis(labelAngle=0)),
        y=alt.Y("row:N", sort=_order(points["row"]), title=None),
        tooltip=_tooltip(measure, "row"),
    )
    scale = alt.Scale(scheme="blueorange", domain=[-1, 1], reverse=True)
    cells = base.mark_rect(stroke="white").encode(color=alt.Color("estimate:Q", scale=scale, title=measure.axis))
    ink = alt.ColorValue(**alt.condition("abs(datum.estimate) > 0.65", alt.value("white"), alt.value("black")))
    numbers = base.mark_text(fontSize=12).encode(text=alt.Text("estimate:Q", format=".2f"), color=ink)
    size = {"width": 48 * points["column"].n_unique(), "height": 32 * points["row"].n_unique()}
    return alt.layer(cells, numbers, title=title, **size)


def histogram_map(cells: pl.DataFrame, unit: str, title: str) -> Any:
    """How often each number was `produced` for each that was `requested`. The last row takes all higher numbers."""
    highest = 2 * max(cells["requested"])
    capped = cells.group_by("requested", produced=pl.col("produced").clip(upper_bound=highest)).agg(
        pl.sum("n", "share")
    )
    points = capped.sort("requested", "produced").with_columns(pl.col("share").round(3))
    labels = alt.Axis(labelExpr=f"datum.value == {highest} ? '{highest}+' : datum.value", labelOverlap=True)
    base = _chart(points).encode(
        x=alt.X("requested:O", title=f"Requested ({unit})", axis=alt.Axis(labelAngle=0)),
        y=alt.Y("produced:O", title=f"Produced ({unit})", axis=labels, scale={"domain": list(range(highest, -1, -1))}),
    )
    shade = alt.Color(
        "share:Q", title="Share of outputs", scale={"scheme": "blues", "domain": [0, 1]}, legend={"format": "%"}
    )
    exact = _chart(points.select("requested", produced="requested").unique(maintain_order=True))
    boxes = exact.mark_rect(filled=False, stroke="black", strokeWidth=1).encode(x="requested:O", y="produced:O")
    squares = base.mark_rect().encode(color=shade, tooltip=["requested:O", "produced:O", "n:Q"])
    return alt.layer(squares, boxes, title=title, width=300, height=260)


def panels(charts: Sequence[Any], *, same_y: bool = False) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Altair says that the panels share one legend selection.
        return alt.concat(*charts, columns=2, spacing=28).resolve_scale(y="shared" if same_y else "independent")


def styled(chart: Any) -> Any:
    text = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
    return chart.configure(
        axis={**text, "gridColor": "#ececec", "labelPadding": 6},
        legend={**text, "orient": "top", "labelLimit": 300, "columns": 2},
        title={"fontSize": 13, "limit": 340},
        view={"stroke": None},
    )


def _points(estimates: pl.DataFrame, series: str | None, **columns: pl.Expr) -> pl.DataFrame:
    """Rounded, which keeps a page small and its bytes the same."""
    values = pl.col("estimate", "ci_low", "ci_high").round_sig_figs(5)
    return estimates.select(values, "n", series=label(*filter(None, [series])), **columns)


def _chart(points: pl.DataFrame) -> Any:
    return alt.Chart({"values": tuple(points.to_dicts())})  # Altair would copy a list at every step.


def _order(levels: pl.Series) -> list[str]:
    return levels.unique(maintain_order=True).to_list()


def _guide(value: object) -> Any:
    return alt.Chart({"values": [{"at": value}]}).mark_rule(**_GUIDE)


def _value_axis(measure: Measure, *, whole_range: bool = True) -> dict[str, Any]:
    scale = alt.Scale(domain=[0, 1]) if measure.is_share and whole_range else alt.Scale(zero=False, padding=12)
    if measure.is_skewed:
        ticks = [0, *(10**power for power in range(10))]
        return {"scale": alt.Scale(type="symlog"), "axis": alt.Axis(format=",d", values=ticks), "title": measure.axis}
    return {
        "scale": scale,
        "axis": alt.Axis(format="%" if measure.is_share else ",~f", tickCount=5),
        "title": measure.axis,
    }


def _tooltip(measure: Measure, place: str) -> list[Any]:
    """As objects. To make those from dicts, Altair indexes its whole schema each time."""
    style = ".1%" if measure.is_share else ",.4~r"
    numbers = {"estimate": measure.name, "ci_low": "95% from", "ci_high": "95% to"}
    return [
        alt.Tooltip(f"{place}:N", title="At"),
        *(alt.Tooltip(f"{name}:Q", title=title, format=style) for name, title in numbers.items()),
        alt.Tooltip("n:Q"),
    ]


def _marks(
    values: Any,
    intervals: Any,
    tooltip: Any,
    points: pl.DataFrame,
    names: list[str],
    *,
    joined: bool = False,
    **style: Any,
) -> list[Any]:
    """A click on the legend fades the other series."""
    layers = [
        *([values.mark_line(color=_COLOURS[0], **style)] if joined else []),
        *([intervals.mark_rule(strokeWidth=2, color=_COLOURS[0], **style)] if points["ci_low"].count() else []),
        values.mark_point(filled=True, size=64, opacity=1, color=_COLOURS[0], **style).encode(tooltip=tooltip),
    ]
    if names == [""]:
        return layers
    chosen = alt.selection_point(name="chosen", fields=["series"], bind="legend")
    colour = alt.Color("series:N", scale=alt.Scale(domain=names, range=_COLOURS), title=None)
    shape = alt.Shape("series:N", scale=alt.Scale(domain=names, range=_SHAPES), title=None)
    opacity = alt.OpacityValue(**alt.condition(chosen, alt.value(1), alt.value(0.15)))
    *lines, dots = (layer.encode(color=colour, opacity=opacity) for layer in layers)
    return [*lines, dots.encode(shape=shape).add_params(chosen)]
