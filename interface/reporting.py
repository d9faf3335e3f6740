"""The verbs that turn a store into pages and charts."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from logitbook.extract.keywords import checked
from logitbook.store import DEFAULT_STORE, Store


@checked
def report(
    *, store: str | PathLike[str] = DEFAULT_STORE, out: str | PathLike[str] = "report", figures: Sequence[str] = ()
) -> Path:
    """Write the report from the store alone, and return the path of its first page.

    `figures` lists formats (svg, pdf, png) in which every chart is also saved, under `out/figures`.
    """
    from logitbook.reports.site import write_report

    return write_report(Store(store), Path(out), figures.split(",") if isinstance(figures, str) else figures)


@checked
def figures(run: str, *, store: str | PathLike[str] = DEFAULT_STORE) -> dict[str, Any]:
    """A run's Altair charts by name. They display in a notebook, and `.save("name.pdf")` writes SVG, PDF or PNG."""
    from logitbook.reports.site import charts_of

    return charts_of(Store(store), run)
