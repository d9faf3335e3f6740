"""Which questions are trained on, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from logitbook.extract.conversion import listed
from logitbook.extract.data.download import download_hub_split
from logitbook.extract.data.sources import the_folder
from logitbook.extract.data.table import Table
from logitbook.extract.rationales.questions import COLUMNS, Question, QuestionSettings, questions
from logitbook.extract.writing.files import read
from logitbook.extract.writing.published import QUESTION_SETS
from logitbook.extract.writing.tasks import Source
from logitbook.store.keys import digest

_VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.2


@dataclass(frozen=True)
class QuestionSource(Source):
    validation: Table | None = None


@dataclass(frozen=True)
class Splits:
    name: str
    train: list[Question]
    validation: list[Question]
    test: list[Question]


def find_questions(data: Any, settings: QuestionSettings) -> list[QuestionSource]:
    folder, sources = the_folder(data), []
    for name in listed("data set", settings.datasets, QUESTION_SETS):
        own = QUESTION_SETS[name]
        splits = [own.test, "train", *["validation"] * (own.test == "test")]
        if data is None:
            on_hub = splits[: 2 + own.has_validation]
            files = [download_hub_split(own.repository, own.configuration, split) for split in on_hub]
        else:
            files = [folder / f"{name}.{split}.jsonl" for split in splits] if folder else []
        tables = [replace(read(file, settings, COLUMNS)[0], name=name) if file.exists() else None for file in files]
        test, train, validation = [*tables, None, None, None][:3]
        if test:
            sources.append(QuestionSource(test, train, True, validation))
    sources = sources or [QuestionSource(table) for table in read(data, settings, COLUMNS)]
    if own_train := getattr(settings, "train", None):
        return [replace(source, train=read(own_train, settings, COLUMNS)[0], validation=None) for source in sources]
    return sources


def split(source: QuestionSource, settings: QuestionSettings, *, tested: bool = True) -> Splits:
    """What is not split already is split by the questions' texts, so that none stands on two sides."""

    def below(share: float, pool: Sequence[Question], purpose: str) -> list[Question]:
        order = sorted({one.identity for one in pool}, key=lambda identity: digest(settings.seed, purpose, identity))
        chosen = set(order[: max(round(share * len(order)), 1)])
        return [one for one in pool if one.identity in chosen]

    def without(pool: Sequence[Question], others: Sequence[Question]) -> list[Question]:
        taken = {one.identity for one in others}
        return [one for one in pool if one.identity not in taken]

    own = questions(source.table, settings)
    if source.train or source.is_held_out:
        test, rest = own, questions(source.train, settings) if source.train else []
    else:
        test, rest = below(_TEST_SHARE, own, "test") if tested else [], own
    rest = without(rest, test)
    validation = (
        without(questions(source.validation, settings), test)
        if source.validation
        else [one for one in rest if one.factors.get("inhouse_train") == "false"]
        or below(_VALIDATION_SHARE, rest, "validation")
    )
    return Splits(source.table.name, without(rest, validation), validation, test)
