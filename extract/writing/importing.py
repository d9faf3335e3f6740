"""Outputs from elsewhere: their rows, and what they take over from the run that they join."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import pyarrow.compute as pc

from logitbook.extract.data.table import Table
from logitbook.extract.trials import Notes
from logitbook.extract.writing.cells import output_columns
from logitbook.extract.writing.files import read
from logitbook.extract.writing.settings import STEP_SETTINGS, WritingSettings
from logitbook.store import InputError, Store
from logitbook.store.holdings import recorded_run
from logitbook.store.records import IMPORTED, PATTERNS

log = logging.getLogger(__name__)

_INHERITED = (*STEP_SETTINGS, "metrics", *PATTERNS, "prompt", "thinking", "units", "prefix_words")


@dataclass(frozen=True)
class Inheritance:
    """Of a run that does not exist, it is empty."""

    settings: dict[str, Any] = field(default_factory=dict)
    judges: dict[str, Any] = field(default_factory=dict)
    datasets: dict[str, str] = field(default_factory=dict)  # the models' data set for each judged task
    has_models: bool = False

    def notes(self, asked: Mapping[str, Any]) -> Notes:
        """A judge keeps its classes and examples, unless another one is asked for."""
        named = {str(model) for name, model in asked.items() if name.endswith("judge")}
        is_judged_alike = named <= {judging["model"] for judging in self.judges.values()}
        notes = {"judges": dict(self.judges) if is_judged_alike else None, "datasets": self.datasets}
        return {name: value for name, value in notes.items() if value}

    def require_same_pattern(self, settings: WritingSettings) -> None:
        pairs = ((getattr(settings, name, None), self.settings.get(name)) for name in PATTERNS)
        if self.has_models and any((asked or None) != (stored or None) for asked, stored in pairs):
            raise InputError(
                "Imported outputs are read with the pattern of the run's models. To change it, repeat their command "
                "with --set pattern=REGEX or reference_pattern, which generates nothing again."
            )


def inheritance(store: Store, study: str, name: str | None) -> Inheritance:
    if not (name and store.path.exists()):
        return Inheritance()
    with store.read(copy_if_busy=True, views=()) as connection:
        if (found := recorded_run(connection, name)) is None:
            return Inheritance()
        if found[0] != study:
            raise InputError(f"The run {name!r} is of the study {found[0]}. Add --study {found[0]}, or another --name.")
        tasks = connection.execute(
            f"""SELECT DISTINCT factors['task'], factors['dataset'] FROM raw_requests
            SEMI JOIN (FROM named_runs WHERE run = ? AND family != '{IMPORTED}') USING (design)
            WHERE factors['decoder'] IS NOT NULL""",
            [name],
        ).fetchall()
    settings, judges = json.loads(found[1]), json.loads(found[2]).get("judges", {})
    kept = {name: value for name in _INHERITED if (value := settings.get(name)) or (name in PATTERNS and value == "")}
    return Inheritance(kept, judges, {task: dataset for task, dataset in tasks if task in judges}, bool(tasks))


def read_outputs(data: Any, settings: WritingSettings, columns: Iterable[str]) -> list[Table]:
    return [_with_empty_outputs(table, settings) for table in read(data, settings, columns, keeps_empty=True)]


def _with_empty_outputs(table: Table, settings: WritingSettings) -> Table:
    """An empty row is an empty output, unless all the other rows have something beside their output."""
    is_filled = {name: pc.not_equal(pc.utf8_trim_whitespace(table.cells[name]), "") for name in table.columns}
    is_filled = {name: flags.fill_null(False) for name, flags in is_filled.items()}
    has_cells, outputs = reduce(pc.or_, is_filled.values()), output_columns(table, settings)
    if not (n_empty := len(has_cells) - pc.sum(has_cells).as_py()):
        return table
    beside = (flags for name, flags in is_filled.items() if name not in outputs)
    if n_empty < len(has_cells) and any(flags.equals(has_cells) for flags in beside):
        return replace(table, cells=table.cells.filter(has_cells), places=table.places.filter(has_cells))
    log.warning("%s: its empty rows (%d) count as empty outputs.", table.source, n_empty)
    return table
