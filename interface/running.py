"""The verbs that run a model."""

from __future__ import annotations  # `inspect.signature` would look for Polars otherwise.

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitbook.extract.imports.measures import MEASURES
from logitbook.extract.keywords import checked
from logitbook.extract.study_file import find_study
from logitbook.extract.trials import SweepStudy
from logitbook.extract.writing.tasks import WritingStudy
from logitbook.extraction import Extraction, Summary
from logitbook.frames import frame
from logitbook.store import DEFAULT_STORE, Store
from logitbook.store.holdings import recorded_run

if TYPE_CHECKING:
    import polars as pl

DEMO_MODEL = "google/flan-t5-small"
DEMO_DATA = Path(__file__).with_name("demo_data")


@checked
def extract(
    study: str | PathLike[str],
    data: Any = None,
    *,
    model: Any,
    store: str | PathLike[str] = DEFAULT_STORE,
    name: str | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    progress: bool = True,
    model_info: Any = None,
    shard: Any = None,
    **settings: Any,
) -> pl.DataFrame:
    """Run a built-in study or a TOML study file, and return its rows of the `scores` or `generations` view.

    `data` is a file, a folder, a frame or a list. `model` is a name, a `Model`, a pair (transformers model, tokenizer),
    or a list of these. `shard` is "1/4" or (1, 4).
    Other keywords are `device`, `dtype`, `device_map`, `workers`, `ray`, `trust_remote_code`, `allow_pickle`, those of
    a served model (`base_url`, `api`, `budget`...) and the settings that `studies(study)` lists. A dry run returns its
    counts instead. The in-context studies leave their long prompts out. Without polars, the result is an Arrow table.
    """
    asked = Extraction(study, data, model, store, name, limit, dry_run, progress, model_info, shard).given(settings)
    rows = asked.perform()
    return frame(rows) if dry_run else _stored(asked, rows)


def score(data: Any, model: Any, **options: Any) -> pl.DataFrame:
    """Score a table with `context` and `continuation`, or `text`; a list of texts; or a list of such pairs.

    It takes the keywords of `extract`, and returns the rows of the `scores` view in the data's order.
    """
    return extract("score", data, model=model, **options)


def generate(data: Any, model: Any, **options: Any) -> pl.DataFrame:
    """Generate from a table with `prompt`, or a list of prompts, and return the rows of the `generations` view.

    It takes the keywords of `extract`, among them `max_new_tokens`, `temperature` (0 is greedy), `top_k`, `top_p`,
    `stop`, `samples`, `seed` and `decoders`.
    """
    return extract("generate", data, model=model, **options)


@checked
def import_(
    data: Any,
    model: str | None = None,
    *,
    study: str | PathLike[str] = "generate",
    store: str | PathLike[str] = DEFAULT_STORE,
    name: str | None = None,
    limit: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> pl.DataFrame:
    """Store outputs that were made elsewhere, under the name `model`, and return their rows of `generations`.

    They get the study's metrics and page. With the `name` of one of its runs, they stand beside that run's models.
    Logs of lm-evaluation-harness or Inspect, and tables whose column of scores `value` names, go to `measures`.
    """
    asked = Extraction(study, data, model, store, name, limit, progress=progress).given(settings)
    rows = asked.bring_in()
    with Store(store).read(copy_if_busy=True, views=()) as connection:
        recorded = recorded_run(connection, rows[0]["run"])
    return _stored(asked, rows, "measures" if recorded and recorded[0] == MEASURES else "generations")


@checked
def train(
    study: str | PathLike[str],
    data: Any = None,
    *,
    model: Any,
    out: str | PathLike[str],
    store: str | PathLike[str] = DEFAULT_STORE,
    limit: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> pl.DataFrame:
    """Fine-tune a model on a study's training examples, into the folder `out`. The curve goes to the view `training`.

    Other keywords are `device`, the study's settings, and those that `studies("train")` lists.
    """
    asked = Extraction(study, data, model, store, limit=limit, progress=progress).given(settings)
    return frame(asked.train(out))


@checked
def answer(
    data: Any,
    model: str | PathLike[str],
    *,
    store: str | PathLike[str] = DEFAULT_STORE,
    progress: bool = True,
    **settings: Any,
) -> pl.DataFrame:
    """Answer new questions with a PINTO reasoner's folder: for each, the option, its probability and its rationale."""
    return frame(Extraction("pinto", data, model, store, progress=progress).given(settings).answer())


@checked
def demo(
    model: Any = DEMO_MODEL,
    *,
    store: str | PathLike[str] = DEFAULT_STORE,
    out: str | PathLike[str] = "report",
    **options: Any,
) -> pl.DataFrame:
    """Run the prompting study on the items that ship with the package, write the report and return the estimates."""
    from logitbook.analysing import analyze
    from logitbook.reporting import report

    name = options.pop("name", "demo")
    scores = extract("prompting", DEMO_DATA, model=model, store=store, name=name, **options)
    if options.get("dry_run"):
        return scores
    report(store=store, out=out)
    return analyze(name, store=store)


def _stored(asked: Extraction, rows: Summary, view: str | None = None) -> pl.DataFrame:
    study = find_study(asked.study).study
    view = view or ("generations" if isinstance(study, WritingStudy) else "scores")
    with Store(asked.store).read(copy_if_busy=True, views=[view]) as connection:
        found = connection.sql(
            f"SELECT * {'EXCLUDE (context, messages)' * isinstance(study, SweepStudy)} FROM {view} "
            "WHERE run = $1 AND list_contains($2, model) ORDER BY list_position($2, model), request_id",
            params=[rows[0]["run"], [row["model"] for row in rows]],
        ).to_arrow_table()
    # The view also has a column for each factor of the store's other runs.
    unused = [
        name
        for name in found.column_names[found.column_names.index("factors") :]
        if found[name].null_count == len(found)
    ]
    return frame(found.drop_columns(["factors", *unused]))
