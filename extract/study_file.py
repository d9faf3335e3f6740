"""A study by its name, or from a TOML file that adds data and settings to a built-in one."""

import logging
import tomllib
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

from logitbook.extract.data.limits import MOST_STUDY_FILE_BYTES, require_within
from logitbook.extract.data.text_file import TextFile
from logitbook.extract.settings import Settings
from logitbook.extract.studies import STUDIES, AnyStudy
from logitbook.extract.templates import slots
from logitbook.extract.writing.settings import NONE, STEP_SETTINGS
from logitbook.store.errors import InputError, require_known, unknown
from logitbook.store.text.names import normal

log = logging.getLogger(__name__)

_OWN_KEYS = {"name", "data"}
_PATHS = ("train", "demonstrations", "models")
_MODELS = {*STEP_SETTINGS, "reasoner", "rationalizer"} - {"parser"}


@dataclass(frozen=True)
class StudyFile:
    study: AnyStudy
    name: str | None = None
    data: list[Path] | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def find_study(study: str | PathLike[str]) -> StudyFile:
    path = Path(study)
    if path.suffix.lower() != ".toml":
        return StudyFile(_built_in(str(study)))
    try:
        require_within(MOST_STUDY_FILE_BYTES, path.stat().st_size, "bytes", path)
        text = TextFile.read(path).open().read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        return _parsed(text, path)
    except RecursionError:
        raise InputError(f"{path} nests its values too deeply.") from None
    except (InputError, ValueError, RuntimeError) as error:  # The last is for a ~name that has no home folder.
        raise InputError(f"{path}: {error}") from None


def _built_in(name: str) -> AnyStudy:
    require_known("study", [name], STUDIES)
    return STUDIES[name]


def _parsed(text: str, path: Path) -> StudyFile:
    settings = tomllib.loads(text)
    if "study" not in settings:
        slip = "".join(f"Did you mean 'study' for {key!r}? " for key in get_close_matches("study", settings, n=1))
        raise InputError(f'{slip}Say which study the file builds on, as in study = "multiple-choice".')
    study = _built_in(str(settings.pop("study")))
    name = str(settings.pop("name", path.stem))
    data = settings.pop("data", [])
    files = [_beside(path, file) for file in (data if isinstance(data, list) else [data])]
    types = get_type_hints(study.settings)
    for key, value in settings.items():
        is_path = key in _PATHS and types.get(key) == str | None  # task-learning's demonstrations are a kind.
        if is_path or (key in _MODELS and _is_folder_only_beside(path, value)):
            settings[key] = _beside(path, value)
    known = {one.name for one in fields(study.settings)}
    for key in settings.keys() - known:
        if get_close_matches(key, known | _OWN_KEYS, n=1) in [[own] for own in _OWN_KEYS]:
            raise InputError(unknown("key", key, _OWN_KEYS))
    _check_for_strays(study.settings.parse(settings), known, set(map(normal, slots(text))), path)
    return StudyFile(study, name, files or None, settings)


def _check_for_strays(settings: Settings, keys: set[str], inserted: set[str], path: Path) -> None:
    """In TOML, a setting that is added at the end of a file belongs to the last table."""
    advice = "Move it above the first [table], or give it another name."
    if unused := settings.factors.keys() & (keys - inserted):
        raise InputError(f"the setting {min(unused)} stands under [factors]. {advice}")
    levels = {f"factors.{name}": own for name, own in settings.factors.items() if isinstance(own, dict)}
    for table, texts in {"templates": settings.templates, **levels}.items():
        fixed = {name for name, text in texts.items() if not slots(str(text))}
        for name in sorted(fixed & keys):
            is_unlike_the_rest = table == "templates" and fixed <= keys and len(fixed) < len(texts)
            if is_unlike_the_rest or not isinstance(texts[name], str):
                raise InputError(f"the setting {name} stands under [{table}]. {advice}")
            log.warning("%s: %s is one of [%s]. As a setting, it would go above the first [table].", path, name, table)


def _beside(study_file: Path, name: object) -> Path:
    return study_file.parent / Path(str(name)).expanduser()


def _is_folder_only_beside(study_file: Path, model: object) -> bool:
    """A model's name is part of a run's identity, so it stays as written wherever it finds the same folder."""
    folder = _beside(study_file, model)
    return model != NONE and folder.is_dir() and folder.resolve() != Path(str(model)).expanduser().resolve()
