"""Pages as HTML, their script, and charts as pictures."""

import base64
import logging
import re
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import polars as pl
import vl_convert

from logitbook.reports.charts import styled
from logitbook.reports.downloads import as_csv, as_latex, cell
from logitbook.reports.parts import Figure, Page
from logitbook.store.atomic import atomic_write
from logitbook.store.cache import cache_folder

log = logging.getLogger(__name__)


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def html(page: Page) -> bytes:
    return _TEMPLATES.get_template("page.html").render(page=page).encode()


def script() -> bytes:
    return _vega() + b";\n" + (files("logitbook.reports") / "templates/page.js").read_bytes()


def _vega() -> bytes:
    """Vega, Vega-Lite and Vega-Embed as one script. Bundling takes a second, so it is kept."""
    path = cache_folder() / f"vega-{version('vl-convert-python')}.js"
    if path.exists():
        return path.read_bytes()
    bundle = vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]
    try:
        with atomic_write(path) as file:
            file.write(bundle)
    except OSError as error:
        log.debug("The charts' script is not cached: %s", error)
    return bundle


def _specification(figure: Figure) -> dict[str, Any]:
    return styled(figure.chart).to_dict(validate=False)


def picture(figure: Figure, kind: str) -> bytes:
    sharper = {"scale": 3} if kind == "png" else {}
    drawn = getattr(vl_convert, f"vegalite_to_{kind}")(_specification(figure), allowed_base_urls=[], **sharper)
    return drawn.encode() if isinstance(drawn, str) else drawn


def _data_url(text: str, kind: str) -> str:
    return f"data:{kind};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _readable(frame: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that say nothing here."""
    empty = [column.name for column in frame if column.is_null().all()]
    one_run = ["run"] if "run" in frame and "metric" in frame else []
    return frame.drop(*empty, *one_run) if len(frame) else frame


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("logitbook.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters |= {
    "cell": cell,
    "slug": slug,
    "readable": _readable,
    "specification": _specification,
    "csv_url": lambda frame: _data_url(as_csv(frame), "text/csv"),
    "latex_url": lambda frame: _data_url(as_latex(_readable(frame).drop("ci_method", strict=False)), "text/x-tex"),
}
