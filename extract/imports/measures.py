"""Scores from logs or a plain table, stored as a run of the study `measures`."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from logitbook.extract.data.sources import paths_in, read_tables
from logitbook.extract.data.table import Table
from logitbook.extract.design import design_of
from logitbook.extract.engine.encoding import Text
from logitbook.extract.imports.items import require_same_items
from logitbook.extract.imports.logs import is_log, read_log
from logitbook.extract.imports.scores import Score
from logitbook.extract.job import Outcome
from logitbook.extract.models.label import Label
from logitbook.extract.recorder import Place
from logitbook.extract.rows import Rows, beside
from logitbook.extract.sampling import sampled
from logitbook.extract.settings import Settings, read_options, setting
from logitbook.extract.trials import Request, Trial
from logitbook.extract.writing.instruments import Instrument
from logitbook.extract.writing.measuring import measure
from logitbook.store.errors import InputError
from logitbook.store.keys import digest
from logitbook.store.records import GIVEN, IMPORTED
from logitbook.store.text.numerals import read_numbers

log = logging.getLogger(__name__)

MEASURES = "measures"
_DIGITS_AN_ID = 12


@dataclass(frozen=True, kw_only=True)
class _Settings(Settings):
    value: str | None = setting(None, "The columns of scores")
    dataset: str | None = setting(None, "The data set's name")


@dataclass(frozen=True)
class Measures:
    name: str  # for the run, unless it is given one
    by_model: dict[str, list[Score]]
    settings: _Settings


def read_measures(data: Any, model: str | None, asked: Mapping[str, Any]) -> Measures | None:
    """None if the data holds no scores."""
    if not (logs := _logs(data)) and "value" not in asked:
        return None
    settings = _Settings.parse(asked)
    scores = list(_of_logs(logs, model, settings) if logs else _of_tables(data, model, settings))
    writers = Counter(writer for writer, _ in {(model or score.model, score.dataset) for score in scores})
    if settings.dataset and max(writers.values(), default=0) > 1:  # Each of a model's tasks numbers its own items.
        scores = [replace(score, item=f"{score.dataset}/{score.item}") for score in scores]
    by_model, unusable = defaultdict(list), Counter[str]()
    for score in scores:
        if not (name := model or score.model):
            raise InputError(f"{score.where}: no model is named. Give --model NAME.")
        if score.value is None or not math.isfinite(score.value):
            unusable[score.measure] += 1
        else:
            by_model[name].append(replace(score, dataset=settings.dataset or score.dataset))
    for name, count in unusable.items():
        log.warning("%s: %s scores are missing or no single number, and are left out.", name, f"{count:,}")
    if not by_model:
        raise InputError("There are no scores to import.")
    first, *others = sorted({score.dataset for own in by_model.values() for score in own})
    return Measures(first.replace("~", "-") + f"+{len(others)}" * bool(others), by_model, settings)


def store_measures(found: Measures, place: Place, limit: int | None) -> Iterator[Outcome]:
    require_same_items(found.by_model, place)
    for model, scores in found.by_model.items():
        kept = sampled(((score.dataset, score.item) for score in scores), limit, found.settings.seed)
        trials = (
            Trial(score.dataset, score.item, [_request(score)], score.where, number)
            for number, score in enumerate(scores)
            if (score.dataset, score.item) in kept
        )
        design = design_of(trials, MEASURES, found.settings, family=IMPORTED)
        yield measure(design, Instrument(Label(model), GIVEN, digest(GIVEN, model, design.key), _unpack), place, False)


def _request(score: Score) -> Request:
    """The key has to cover the value."""
    factors = beside(score.factors, {"measure": score.measure})
    return Request(score.prompt, json.dumps([score.value, score.text]), factors=factors)


def _unpack(texts: Sequence[Text]) -> dict[str, list[Any]]:
    values, outputs = zip(*(json.loads(text.continuation) for text in texts), strict=True)
    return {"value": list(values), "text": list(outputs), "finish_reason": [GIVEN] * len(texts)}


def _logs(data: Any) -> list[Path]:
    found = {
        path: list(filter(is_log, sorted(path.rglob("*")) if path.is_dir() else [path])) for path in paths_in(data)
    }
    for other in (path for path, logs in found.items() if not logs and any(found.values())):
        raise InputError(f"{other} holds no log of lm-evaluation-harness or Inspect. Import it apart from the logs.")
    return [file for logs in found.values() for file in logs]


def _of_logs(logs: list[Path], model: str | None, settings: _Settings) -> Iterator[Score]:
    if settings.value or settings.id not in (None, "prompt"):
        raise InputError(f"{logs[0]} is a log and has no columns. Of `value` and `id`, it takes only id=prompt.")
    sources: dict[tuple[str | None, str], Path] = {}
    for file in logs:
        alike: dict[str, dict[str, int]] = defaultdict(dict)  # Items with one prompt stay apart.
        for score in read_log(file):
            if (other := sources.setdefault((model or score.model, score.dataset), file)) != file:
                raise InputError(f"{file} and {other} are of one model and task. Import one.")
            if settings.id:
                repeat = alike[score.prompt].setdefault(score.item, len(alike[score.prompt]))
                score = replace(score, item=digest(score.prompt, repeat)[:_DIGITS_AN_ID])
            yield score


def _of_tables(data: Any, model: str | None, settings: _Settings) -> list[Score]:
    tables = read_tables(data, read_options(settings, ["model", *(settings.value or "").split(",")]))
    scores = [score for table in tables for score in _of_a_table(table, settings)]
    if model and len(named := sorted({score.model for score in scores if score.model})) > 1:
        raise InputError(f"{tables[0].source} names several models ({', '.join(named[:5])}). Leave out --model.")
    return scores


def _of_a_table(table: Table, settings: _Settings) -> Iterator[Score]:
    rows = Rows(table, settings, {})
    columns = [table.require("value", name) for name in (settings.value or "").split(",")]
    for column in columns:
        rows.claim(column)
    model, prompt, text = (
        rows.claim(table.find(*names)) or "" for names in (["model"], ["prompt"], ["text", "output"])
    )
    kind = table.find("measure")
    kind = "" if kind in (*columns, table.find(settings.id or "")) else rows.claim(kind) or ""
    table.require_one_decimal_mark()
    values = {column: _numbers(table, column) for column in columns}
    for cell in rows:
        cells = cell.row.cells
        place = cells.get(model, "").strip(), *rows.place(cell)
        own = cells.get(kind, "").strip()
        for column in columns:
            value = values[column][cell.row.number - 1]
            name = f"{own}/{column}" if own and len(columns) > 1 else own or column
            yield Score(*place, name, value, cells.get(prompt, ""), cells.get(text, ""), cell.factors)


def _numbers(table: Table, column: str) -> list[float | None]:
    values, wrong = read_numbers(table.cells[column])
    if (row := wrong.index(True).as_py()) >= 0:
        raise table.cell_error(column, row, "is not plainly a number.")
    return values.to_pylist()
