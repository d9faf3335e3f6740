"""The built-in studies and their settings."""

from __future__ import annotations  # `inspect.signature` would look for Polars otherwise.

import json
from dataclasses import MISSING, fields
from inspect import get_annotations
from typing import TYPE_CHECKING

from logitbook.extract.keywords import checked
from logitbook.extract.studies import STUDIES
from logitbook.extract.study_file import find_study
from logitbook.extract.training.recipe import Recipe
from logitbook.frames import frame

if TYPE_CHECKING:
    import polars as pl


@checked
def studies(study: str | None = None) -> pl.DataFrame:
    """The built-in studies, or one study's settings."""
    return frame(study_rows(study))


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
