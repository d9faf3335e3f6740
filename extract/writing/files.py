"""A writing study's data: the paper's files by their names, or the user's own."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from logitbook.extract.data.download import download_file, download_hub_split
from logitbook.extract.data.sources import read_tables
from logitbook.extract.data.table import Table
from logitbook.extract.design import read_options
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Source
from logitbook.store.text.units import sentences

GITHUB = "https://raw.githubusercontent.com"
_ROC = "yxuansu/SimCTG/6f4e34770396c90c9d826aad64a0c719e6353661/data/ROCStories/rocstories_test.txt"
_PARAPHRASES = "Rage-Against-The-Machine-Learning-NLP/CRL-EGPG_From-Scratch/3bfb5322484de1cdaa4230321bd6dd654c76ddd0"


@dataclass(frozen=True)
class Published:
    test: str
    train: str | None = None
    download: Callable[[], tuple[Any, Any]] | None = None  # gives data for both


def _lines(path: str) -> list[str]:
    return download_file(f"{GITHUB}/{path}", f"generation/{path}", None).read_text(encoding="utf-8").splitlines()


def _roc_stories() -> tuple[Any, None]:
    stories = (sentences(line.partition("\t")[2]) for line in _lines(_ROC))
    return [{"prompt": first, "continuation": " ".join(rest)} for first, *rest in stories], None


def _paraphrases(folder: str) -> tuple[Any, ...]:
    return tuple(
        {name: _lines(f"{_PARAPHRASES}/data/{folder}/{split}_{side}.txt") for name, side in _SIDES.items()}
        for split in ("test", "valid")
    )


def _from_hub(repository: str, test: str, train: str | None) -> tuple[Any, Any]:
    return download_hub_split(repository, "default", test), train and download_hub_split(repository, "default", train)


_OF_QUESTIONS = ("commonsense_qa", "strategyqa", "openbookqa", "qasc")
_SIDES = {"source": "src", "reference": "trg"}
PUBLISHED = {
    "roc_stories": Published("test", "train", _roc_stories),
    "writing_prompts": Published("test", None, lambda: _from_hub("euclaise/writingprompts", "test", None)),
    "common_gen": Published("validation", "train", lambda: _from_hub("allenai/common_gen", "validation", "train")),
    "amazon_reviews": Published("examples"),
    "paranmt_small": Published("test", "validation", lambda: _paraphrases("para")),
    "qqp_pos": Published("test", "validation", lambda: _paraphrases("quora")),
}


def find_sources(data: Any, settings: WritingSettings, names: Sequence[str], columns: Iterable[str]) -> list[Source]:
    """With no data, the named sets are fetched. A folder that has their files stands for them alone."""
    columns, own = list(columns), getattr(settings, "train", None)

    def one(found: Any, name: str) -> Table | None:
        return replace(read(found, settings, columns)[0], name=name) if found else None

    found = (
        {name: get() for name in names if (get := PUBLISHED[name].download)} if data is None else in_folder(data, names)
    )
    sources = [
        Source(test, one(train, name), True) for name, (data, train) in found.items() if (test := one(data, name))
    ]
    if not found and data is not None:
        sources = [Source(table) for table in read(data, settings, columns)]
    return [replace(source, train=one(own, source.table.name)) if own else source for source in sources]


def read(data: Any, settings: WritingSettings, columns: Iterable[str]) -> list[Table]:
    """All the files of a published data set have its name, so that their items can be paired."""
    tables = read_tables(data, read_options(settings, columns))
    published = [table.name.partition(".")[0] for table in tables]
    if settings.dataset and len(tables) == 1:
        return [replace(tables[0], name=settings.dataset)]
    return [
        replace(table, name=name) if name in (*PUBLISHED, *_OF_QUESTIONS) and published.count(name) == 1 else table
        for table, name in zip(tables, published, strict=True)
    ]


def the_folder(data: Any) -> Path | None:
    [path, *others] = data if isinstance(data, list) and data and isinstance(data[0], PathLike) else [data]
    is_folder = not others and isinstance(path, str | PathLike) and Path(path).expanduser().is_dir()
    return Path(path).expanduser() if is_folder else None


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
