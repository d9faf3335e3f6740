"""What people call their splits, in a column or in the names of files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from logitbook.extract.icl.paper_tasks import PAPER_TASKS
from logitbook.store.errors import InputError

TRAIN = "train"
_TESTS = ("test", "eval", "holdout", "dev", "val", "valid", "validation")  # The first one present is used.
_SPELLINGS = {"training": TRAIN, "testing": "test", "evaluation": "eval", "heldout": "holdout", "development": "dev"}
_WORDS = "|".join(sorted([TRAIN, *_TESTS, *_SPELLINGS], key=len, reverse=True))
_SPLIT = re.compile(rf"({_WORDS})(?:set|data|split)?", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SHARD = re.compile(r"^-\d+-of-\d+(-[0-9a-f]+)?")  # as on the hub
_SHARD_OR_SIZE = re.compile(rf"{_SHARD.pattern}|^[._ -]*\d+k?", re.IGNORECASE)
_HUB_FOLDERS = ("data", "default", "plain_text")  # They stand inside the folder that has the data set's name.


class Pair(NamedTuple):
    name: str
    train: Path
    tests: list[Path]  # the best first


def split_named(text: str) -> str | None:
    """`Training set` is train."""
    match = _SPLIT.fullmatch(re.sub(r"[\s_-]", "", text))
    return match and _SPELLINGS.get(match[1].lower(), match[1].lower())


def splits_to_test(present: Collection[str | None]) -> list[str]:
    """The best first. There are none without a train split."""
    return [name for name in _TESTS if name in present and TRAIN in present]


def paired(files: list[Path]) -> tuple[list[Pair], list[Path]]:
    """(Files whose names differ only in their splits, the other files). Numbers count if they can, as folds do."""
    pairs, single = [], list(dict.fromkeys(files))
    taken: set[tuple[Path, str]] = set()
    for ignored in (_SHARD, _SHARD_OR_SIZE):
        groups: dict[tuple[Path, str], dict[str | None, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for file in single:
            for split, name in _readings(file, ignored):
                groups[file.resolve().parent, name][split].append(file)
        for (folder, name), splits in groups.items():
            if (tests := splits_to_test(splits)) and (folder, name) not in taken:  # train_100 may stand beside train.
                taken.add((folder, name))
                for several in (splits[split] for split in (TRAIN, tests[0]) if len(splits[split]) > 1):
                    raise InputError(f"{several[0]} and {several[1]} are the same split. Join them, or give only one.")
                [train] = splits[TRAIN]
                pairs.append(Pair(name or _folder_name(train), train, [splits[split][0] for split in tests]))
                single = [file for file in single if not any(file in own for own in splits.values())]
    return pairs, single


def _readings(file: Path, ignored: re.Pattern[str]) -> Iterator[tuple[str | None, str]]:
    """Each split that the name may stand for, and the rest of the name. In tweet_eval_train there are two."""
    for match in _SPLIT.finditer(file.stem):
        rest = file.stem[: match.start()] + ignored.sub("", file.stem[match.end() :])
        yield split_named(match[0]), rest.strip("._- ")


def _folder_name(file: Path) -> str:
    folder = file.resolve().parent
    return folder.parent.name if folder.name in _HUB_FOLDERS and "-of-" in file.stem else folder.name


def missed_pairs(files: list[Path]) -> Iterator[str]:
    """A complaint for each two unpaired files that still look like one task's splits."""
    splits = {file: set(map(split_named, _WORD.findall(file.stem))) for file in files if file.stem not in PAPER_TASKS}
    for train in (file for file, own in splits.items() if TRAIN in own):
        for test in (file for file, own in splits.items() if TRAIN not in own):
            if splits_to_test({TRAIN, *splits[test]}) or split_named(train.stem):
                yield (
                    f"{train} seems to hold the demonstrations for {test}, but the two are not named alike in one "
                    f"folder. To pair them, use --data {test} --set train={train}. If they are two tasks, rename them."
                )
