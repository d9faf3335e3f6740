"""The data sets of the papers on generation and rationales: their splits, and where they come from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from logitbook.extract.data.download import download_file, download_hub_split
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


_SIDES = {"source": "src", "reference": "trg"}
PUBLISHED = {
    "roc_stories": Published("test", "train", _roc_stories),
    "writing_prompts": Published("test", None, lambda: _from_hub("euclaise/writingprompts", "test", None)),
    "common_gen": Published("validation", "train", lambda: _from_hub("allenai/common_gen", "validation", "train")),
    "amazon_reviews": Published("examples"),
    "paranmt_small": Published("test", "validation", lambda: _paraphrases("para")),
    "qqp_pos": Published("test", "validation", lambda: _paraphrases("quora")),
}


@dataclass(frozen=True)
class OnTheHub:
    repository: str
    configuration: str
    test: str  # the split whose answers are public
    has_validation: bool = False


QUESTION_SETS = {
    "commonsense_qa": OnTheHub("tau/commonsense_qa", "default", "validation"),
    "strategyqa": OnTheHub("ChilleD/StrategyQA", "default", "test"),
    "openbookqa": OnTheHub("allenai/openbookqa", "additional", "test", has_validation=True),
    "qasc": OnTheHub("allenai/qasc", "default", "validation"),
}
