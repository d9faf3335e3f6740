"""Which files hold each task's demonstrations and test items."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from logitbook.extract.conversion import listed
from logitbook.extract.data.download import download_hub_split
from logitbook.extract.data.formats import FORMATS
from logitbook.extract.data.sources import paths_in
from logitbook.extract.icl.paper_tasks import PAPER_TASKS
from logitbook.extract.icl.settings import InContextSettings
from logitbook.store.errors import InputError

TEST_SPLITS = ("validation", "valid", "val", "dev", "test")  # The last one present is used.


@dataclass(frozen=True)
class Source:
    name: str
    test: Any
    train: Any = None  # None: the test data is split


def find_sources(data: Any, settings: InContextSettings) -> list[Source]:
    """A file, a frame, a train and a test file, a folder of those two, or a folder of such folders."""
    if data is None:
        return [_from_hub(name) for name in _chosen(list(PAPER_TASKS), settings)]
    sources = _given(data)
    if settings.train is not None:
        if len(sources) > 1:
            raise InputError("The setting `train` goes with one file of test items.")
        return [Source(sources[0].name, sources[0].test, Path(settings.train))]
    if len(by_name := {source.name: source for source in sources}) < len(sources):
        raise InputError(f"Two data sets have one name: {', '.join(source.name for source in sources)}.")
    return [by_name[name] for name in _chosen(list(by_name), settings)]


def _chosen(names: list[str], settings: InContextSettings) -> list[str]:
    return sorted(listed("data set", settings.datasets, names) if settings.datasets else names)


def _given(data: Any) -> list[Source]:
    if isinstance(data, dict) and data.keys() == {"train", "test"}:
        return [Source("data", data["test"], data["train"])]
    are_names = isinstance(data, list | tuple) and all(isinstance(entry, str | PathLike) for entry in data)
    if not (paths := paths_in(list(map(Path, data)) if are_names else data)):  # A bare text would have no label.
        return [Source("data", data)]
    files, sources = [], []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inner := [
            source for folder in sorted(path.glob("[!.]*/")) for source in _paired(_files(folder)) if source.train
        ]:
            sources += inner + [source for source in _paired(_files(path)) if source.train]
        elif not (own := _paired(_files(path))):
            raise InputError(f"{path} holds no data files ({', '.join(FORMATS)}).")
        else:
            sources += [source for source in own if source.train] or own
    return sources + _paired(files)


def _files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.~]*")) if file.suffix.lower() in FORMATS.keys() - {".txt"}]


def _paired(files: list[Path]) -> list[Source]:
    """Files whose names differ only in `train` and `test` belong together. Any other file is a task of its own."""
    pattern = re.compile(rf"(?<![a-z])(train|{'|'.join(TEST_SPLITS)})(?![a-z])", re.IGNORECASE)
    groups: dict[tuple[Path, str], dict[str, Path]] = {}
    for file in files:
        split = match[1].lower() if (match := pattern.search(file.stem)) else file.name
        groups.setdefault((file.resolve().parent, pattern.sub("", file.stem, 1).strip("._- ")), {})[split] = file
    sources = []
    for (folder, name), splits in groups.items():
        if "train" in splits and (tests := [splits[split] for split in TEST_SPLITS if split in splits]):
            sources.append(Source(name or folder.name, tests[-1], splits["train"]))
        else:
            sources += [Source(file.stem, file) for file in splits.values()]
    return sources


def _from_hub(name: str) -> Source:
    repository, configuration, test_split = PAPER_TASKS[name].source
    train = download_hub_split(repository, configuration, "train")
    return (
        Source(name, download_hub_split(repository, configuration, test_split), train)
        if test_split
        else Source(name, train)
    )
