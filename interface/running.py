"""The verbs that run a model."""

import json
from dataclasses import MISSING, fields
from importlib.util import find_spec
from inspect import get_annotations
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from logitbook.extract.imports.measures import MEASURES
from logitbook.extract.studies import STUDIES
from logitbook.extract.study_file import find_study
from logitbook.extract.training.recipe import Recipe
from logitbook.extract.trials import SweepStudy
from logitbook.extract.writing.tasks import WritingStudy
from logitbook.extraction import Extraction, Summary
from logitbook.models import MODEL_OPTIONS
from logitbook.store import DEFAULT_STORE, Store
from logitbook.store.holdings import recorded_run

if TYPE_CHECKING:
    import polars as pl

DEMO_MODEL = "google/flan-t5-small"
DEMO_DATA = Path(__file__).with_name("demo_data")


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
    shard: tuple[int, int] | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """Run a built-in study or a TOML study file, and return its rows of the `scores` or `generations` view.

    `data` is a file, a folder, a frame or a list. `model` is a name, a `Model`, a pair (transformers model, tokenizer),
    or a list of these. Other keywords are `device`, `dtype`, `device_map`, `workers`, `ray`, `trust_remote_code`,
    `allow_pickle`, those of a served model (`base_url`, `api`, `budget`...) and the settings that
    `studies(study)` lists. A dry run returns its counts instead. The in-context
    studies leave their long prompts out. Without polars, the result is an Arrow table.
    """
    asked = _extraction(study, data, model, settings, store, name, limit, dry_run, progress, model_info, shard)
    rows = asked.perform()
    return _frame(pa.Table.from_pylist(rows)) if dry_run else _stored(asked, rows)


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
    asked = _extraction(study, data, model, settings, store, name, limit, False, progress)
    rows = asked.bring_in()
    with Store(store).read(copy_if_busy=True, views=()) as connection:
        recorded = recorded_run(connection, rows[0]["run"])
    return _stored(asked, rows, "measures" if recorded and recorded[0] == MEASURES else "generations")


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
    asked = _extraction(study, data, model, settings, store, None, limit, False, progress)
    return _frame(pa.Table.from_pylist(asked.train(out)))


def answer(
    data: Any,
    model: str | PathLike[str],
    *,
    store: str | PathLike[str] = DEFAULT_STORE,
    progress: bool = True,
    **settings: Any,
) -> pl.DataFrame:
    """Answer new questions with a PINTO reasoner's folder: for each, the option, its probability and its rationale."""
    return _frame(
        pa.Table.from_pylist(_extraction("pinto", data, model, settings, store, None, None, False, progress).answer())
    )


def demo(
    model: Any = DEMO_MODEL,
    *,
    store: str | PathLike[str] = DEFAULT_STORE,
    out: str | PathLike[str] = "report",
    **options: Any,
) -> pl.DataFrame:
    """Run the prompting study on the items that ship with the package, write the report and return the estimates."""
    from logitbook.analysing import analyze
    from logitbook.reading import report

    name = options.pop("name", "demo")
    scores = extract("prompting", DEMO_DATA, model=model, store=store, name=name, **options)
    if options.get("dry_run"):
        return scores
    report(store=store, out=out)
    return analyze(name, store=store)


def studies(study: str | None = None) -> pl.DataFrame:
    """The built-in studies, or one study's settings."""
    return _frame(pa.Table.from_pylist(study_rows(study)))


def study_rows(study: str | None) -> list[dict[str, str]]:
    if study is None:
        return [{"study": known.name, "summary": known.summary} for known in STUDIES.values()]
    settings = Recipe if study == "train" else find_study(study).study.settings
    classes = list(map(get_annotations, settings.__mro__))
    applicable = [one for one in fields(settings) if one.name not in getattr(settings, "inapplicable", ())]
    own_first = sorted(applicable, key=lambda setting: [setting.name not in own for own in classes])
    return [
        {"setting": setting.name, "default": _spell(setting.default), "meaning": setting.metadata["meaning"]}
        for setting in own_first
    ]


def _spell(default: object) -> str:
    if default is None or default is MISSING:
        return ""
    return str(default).lower() if isinstance(default, int | float) else json.dumps(default, ensure_ascii=False)


def _extraction(study: str | PathLike[str], data: Any, model: Any, keywords: dict[str, Any], *rest: Any) -> Extraction:
    options = {name: value for name, value in keywords.items() if name in MODEL_OPTIONS}
    settings = {name: value for name, value in keywords.items() if name not in MODEL_OPTIONS}
    return Extraction(study, data, model, *rest, model_options=options, settings=settings)  # type: ignore[misc]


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
    return _frame(found.drop_columns(["factors", *unused]))


def _frame(table: pa.Table) -> pl.DataFrame:
    if find_spec("polars") is None:  # A GPU node needs none of the analysis libraries.
        return table
    import polars as pl

    return pl.DataFrame(table)
