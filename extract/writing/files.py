"""A writing study's data: the paper's files by their names, or the user's own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from logitbook.extract.data.sources import read_tables, the_folder
from logitbook.extract.data.table import Table
from logitbook.extract.settings import read_options
from logitbook.extract.writing.published import PUBLISHED, QUESTION_SETS
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Source
from logitbook.store.errors import InputError


def find_sources(data: Any, settings: WritingSettings, names: Sequence[str], columns: Iterable[str]) -> list[Source]:
    """With no data, the named sets are fetched. A folder that has their files stands for them alone."""
    columns, own = list(columns), getattr(settings, "train", None)

    def one(found: Any, name: str) -> Table | None:
        if len(tables := read(found, settings, columns) if found else []) > 1:
            raise InputError(f"{found} has several files, and train should be one.")
        return replace(tables[0], name=name) if tables else None

    found = (
        {name: get() for name in names if (get := PUBLISHED[name].download)} if data is None else in_folder(data, names)
    )
    sources = [
        Source(test, one(train, name), True) for name, (data, train) in found.items() if (test := one(data, name))
    ]
    if not found and data is not None:
        sources = [Source(table) for table in read(data, settings, columns)]
    return [replace(source, train=one(own, source.table.name)) if own else source for source in sources]


def read(data: Any, settings: WritingSettings, columns: Iterable[str], *, keeps_empty: bool = False) -> list[Table]:
    """All the files of a published data set have its name, so that their items can be paired."""
    tables = read_tables(data, replace(read_options(settings, columns), keeps_empty=keeps_empty))
    published = [table.name.partition(".")[0] for table in tables]
    if settings.dataset and len(tables) == 1:
        return [replace(tables[0], name=settings.dataset)]
    return [
        replace(table, name=name) if name in (*PUBLISHED, *QUESTION_SETS) and published.count(name) == 1 else table
        for table, name in zip(tables, published, strict=True)
    ]


def in_folder(data: Any, names: Sequence[str]) -> Mapping[str, tuple[Path, Path | None]]:
    if (folder := the_folder(data)) is None:
        return {}
    files = {
        name: [folder / f"{name}.{split}.jsonl" for split in (PUBLISHED[name].test, PUBLISHED[name].train)]
        for name in names
    }
    return {name: (test, train if train.exists() else None) for name, (test, train) in files.items() if test.exists()}


def as_json(values: Iterable[str]) -> str:
    return json.dumps(list(values), ensure_ascii=False)
