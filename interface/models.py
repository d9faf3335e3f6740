"""From the names and options that a user gives to the models that are run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.sources import read_tables
from logitbook.extract.models.hub import expand_revisions
from logitbook.extract.models.model import Model
from logitbook.extract.models.snapshot import AnyModel
from logitbook.extract.served.endpoint import ENDPOINT_OPTIONS, is_served
from logitbook.store import InputError
from logitbook.store.errors import unknown

_LOCAL = ("device", "dtype", "device_map", "workers", "ray", "trust_remote_code", "allow_pickle")
_JUDGE = ("judge_base_url", "judge_api", "judge_server", "judge_api_key_env", "judge_start_text")
_OF_ANY_SERVER = ("concurrency", "timeout", "retries", "reply_tokens")
MODEL_OPTIONS = (*_LOCAL, *ENDPOINT_OPTIONS, *_JUDGE, "budget")


@dataclass(frozen=True)
class ModelOptions:
    """Each model takes the options that are for its kind."""

    given: Mapping[str, Any]

    def subjects(self, given: Any, info_table: Any) -> list[Model]:
        models = list(self._opened(given if isinstance(given, list) else [given]))
        names = [model.name for model in models]
        if not models or len(set(names)) < len(names):
            raise InputError(f"Give at least one model, and each under its own name. These are: {names}.")
        if info_table is not None:
            info = _read_model_info(info_table)
            for model in models:
                if model.name not in info:
                    raise InputError(f"In the table of model information: {unknown('row for', model.name, info)}")
                model.info |= info[model.name]
        return models

    def _opened(self, entries: list[Any]) -> Iterator[Model]:
        for entry in entries:
            if isinstance(entry, Model):
                if own := self._among(*(ENDPOINT_OPTIONS if entry.served else _LOCAL)):
                    raise InputError(f"Give {', '.join(own)} to Model(...), which is already set up.")
                yield entry
            elif is_served(entry):
                yield Model(entry, **self._among(*ENDPOINT_OPTIONS))
            elif isinstance(entry, str):
                yield from (Model(name, **self._among(*_LOCAL)) for name in expand_revisions(entry))
            elif isinstance(entry, tuple) and all(isinstance(part, str | PathLike | Model) for part in entry):
                yield from self._opened(list(entry))
            else:
                yield Model(*(entry if isinstance(entry, tuple) else [entry]), **self._among(*_LOCAL))

    def of_writers(self) -> ModelOptions:
        """They answer no choices. So a judge's `reply_tokens` stays out of their keys."""
        return ModelOptions({**self.given, "reply_tokens": None})

    def for_step(self, name: str) -> AnyModel:
        """A step's model has its own precision, so that its verdicts do not change with that of the model judged."""
        if not is_served(name):
            shared = self._among("trust_remote_code", "allow_pickle", *["device"] * ("ray" not in self.given))
            return Model(name, **shared).snapshot()
        own = {option.removeprefix("judge_"): value for option, value in self._among(*_JUDGE).items()}
        shared = self._among(*ENDPOINT_OPTIONS)
        if own.get("base_url") not in (None, shared.get("base_url")):
            shared = self._among(*_OF_ANY_SERVER)  # One server never gets another's key.
        return Model(name, **shared | own).snapshot()

    def refuse_idle(self, subjects: list[Model], settings: Mapping[str, Any]) -> None:
        """Options that no model would take."""
        has_served_step = any(map(is_served, settings.values()))
        idle = [*_JUDGE] * (not has_served_step)
        idle += ENDPOINT_OPTIONS * (not has_served_step and not any(model.served for model in subjects))
        if found := self._among(*idle):
            raise InputError(f"No model here takes {', '.join(found)}. A served model is named as openai:NAME.")
        if all(model.served for model in subjects) and (found := self._among("dtype", "device_map", "workers", "ray")):
            raise InputError(f"A served model takes no {', '.join(found)}. Its server decides.")

    def _among(self, *names: str) -> dict[str, Any]:
        return {name: self.given[name] for name in names if self.given.get(name) is not None}


def _read_model_info(source: Any) -> dict[str, dict[str, str]]:
    info = {}
    for table in read_tables(source, ReadOptions(expected={"model"})):
        if (column := table.find("model")) is None:
            raise InputError(f"{table.source} needs a column 'model' with the models' names.")
        for row in table:
            info[row.cells.pop(column, "").strip()] = row.cells
    return info
