"""Which files hold each task's demonstrations and test items."""

import logging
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
from logitbook.extract.icl.splits import missed_pairs, paired
from logitbook.store.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str
    test: Any
    train: Any = None  # None: the test data is split
    stand_ins: tuple[Path, ...] = ()  # for a test file whose labels are withheld


def find_sources(data: Any, settings: InContextSettings) -> list[Source]:
    """A file, a frame, a train and a test file, a folder of those two, or a folder of such folders."""
    if data is None:
        return [_from_hub(name) for name in chosen(list(PAPER_TASKS), settings)]
    sources = _given(data)
    if settings.train is not None:
        if len(sources) > 1:
            raise InputError("The setting `train` goes with one file of test items.")
        return [Source(sources[0].name, sources[0].test, Path(settings.train))]
    # Any other name may be in a column `dataset`, which only reading all the files can show.
    wanted = {name.strip() for name in (settings.datasets or "").split(",")}
    return [one for one in sources if one.name in wanted] if wanted <= {one.name for one in sources} else sources


def chosen(names: list[str], settings: InContextSettings) -> list[str]:
    if len(set(names)) < len(names):
        raise InputError(f"Two data sets have one name: {', '.join(names)}.")
    return sorted(listed("data set", settings.datasets, names) if settings.datasets else names)


def _given(data: Any) -> list[Source]:
    if isinstance(data, dict) and data.keys() == {"train", "test"}:
        return [Source("data", data["test"], data["train"])]
    are_names = isinstance(data, list | tuple) and all(isinstance(entry, str | PathLike) for entry in data)
    if not (paths := paths_in(list(map(Path, data)) if are_names else data)):  # A bare text would have no label.
        return [Source("data", data)]
    sources = [source for path in paths if path.is_dir() for source in _in_folder(path)]
    sources += _paired([path for path in paths if not path.is_dir()])
    for complaint in missed_pairs([source.test for source in sources if not source.train]):
        raise InputError(complaint)  # Each would be halved as a task of its own.
    return sources


def _in_folder(path: Path) -> list[Source]:
    """Where there are pairs of files, here or one folder down, only those."""
    *inner, own = (_paired(_files(folder)) for folder in [*sorted(path.glob("[!.]*/")), path])
    pairs = [source for sources in [*inner, own] for source in sources if source.train]
    if not (pairs or own):
        raise InputError(f"{path} holds no data files ({', '.join(FORMATS)}).")
    for sources in [*inner, own] if pairs else inner:
        if complaint := next(missed_pairs([source.test for source in sources if not source.train]), None):
            log.warning("Two files are left out. %s", complaint)
    return pairs or own


def _files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.~]*")) if file.suffix.lower() in FORMATS.keys() - {".txt"}]


def _paired(files: list[Path]) -> list[Source]:
    """A file with no counterpart is a task of its own."""
    pairs, single = paired(files)
    sources = [Source(name, test, train, tuple(others)) for name, train, (test, *others) in pairs]
    return sources + [Source(file.stem, file) for file in single]


def _from_hub(name: str) -> Source:
    repository, configuration, test_split = PAPER_TASKS[name].source
    train = download_hub_split(repository, configuration, "train")
    return (
        Source(name, download_hub_split(repository, configuration, test_split), train)
        if test_split
        else Source(name, train)
    )
