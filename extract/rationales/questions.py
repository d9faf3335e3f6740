"""Multiple-choice questions, from the papers' files or the user's own, split for training."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from logitbook.extract.data.download import download_hub_split
from logitbook.extract.data.table import Row, Table
from logitbook.extract.options import (
    ANSWER_COLUMNS,
    OPTION_COLUMNS,
    QUESTION_COLUMNS,
    Options,
    QuestionColumns,
    parse_list,
)
from logitbook.extract.rows import Rows
from logitbook.extract.settings import listed, setting
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import read, the_folder
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Source
from logitbook.store.keys import digest

COLUMNS = (*QUESTION_COLUMNS, *ANSWER_COLUMNS, *OPTION_COLUMNS)
YES_OR_NO = ("no", "yes")

# The columns of human rationales, the best first, and the names of their writers
_HUMAN = {
    **dict.fromkeys(["rationale", "explanation"], "human"),
    "ecqa_explanation": "ECQA",
    "abstractive_explanation": "CoS-E",
    **dict.fromkeys(["facts", "facts_text", "combinedfact", "fact1"], "human"),
}
_TRUTH = {"true": "yes", "yes": "yes", "false": "no", "no": "no"}
_VALIDATION_SHARE, _TEST_SHARE = 0.1, 0.2


@dataclass(frozen=True)
class _Published:
    repository: str
    configuration: str
    test: str  # the split whose answers are public
    has_validation: bool = False


PUBLISHED = {
    "commonsense_qa": _Published("tau/commonsense_qa", "default", "validation"),
    "strategyqa": _Published("ChilleD/StrategyQA", "default", "test"),
    "openbookqa": _Published("allenai/openbookqa", "additional", "test", has_validation=True),
    "qasc": _Published("allenai/qasc", "default", "validation"),
}


@dataclass(frozen=True, kw_only=True)
class QuestionSettings(WritingSettings, QuestionColumns):
    datasets: str = setting(",".join(PUBLISHED), "Of the papers', with no --data or with their folder")
    rationale: str | None = setting(None, "The column of human rationales, if any (default: rationale or explanation)")


@dataclass(frozen=True)
class Question:
    item: str
    text: str
    listed: tuple[str, ...]
    answer: str | None
    human: dict[str, str]  # rationales by their writers, the best first
    where: str = field(repr=False)
    factors: dict[str, str] = field(repr=False)

    @property
    def options(self) -> list[str]:
        """An option that is listed twice is one candidate."""
        return list(dict.fromkeys(self.listed))

    @property
    def identity(self) -> str:
        return identity(self.text)


def identity(question: str) -> str:
    """The same for a question in another case or spacing."""
    return " ".join(question.lower().split())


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
    for name in listed("data set", settings.datasets, PUBLISHED):
        own = PUBLISHED[name]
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


def questions(
    table: Table, settings: QuestionSettings, *, answered: bool = True, may_lack_options: bool = True
) -> list[Question]:
    """Questions with no options are answered by yes or no."""
    rows = Rows(table, settings, {})
    text = cells.filled(rows, "question", *QUESTION_COLUMNS)
    answer = rows.column("answer", *ANSWER_COLUMNS) if answered else None
    if answered and answer is None:
        raise table.missing("'answer'", "answer")
    truths = table.cells[answer].to_pylist() if answer else []
    is_yes_or_no = (
        may_lack_options
        and not Options.are_in(table, settings.choices)
        and all(str(t).strip().lower() in _TRUTH for t in truths)
    )
    options = None if is_yes_or_no else Options(rows, settings.choices, answer, settings.answer_format)
    named = {settings.rationale: "human"} if settings.rationale else _HUMAN
    human = {column: writer for name, writer in named.items() if (column := rows.claim(table.find(name)))}
    if settings.rationale and not human:
        raise table.missing(repr(settings.rationale), "rationale")

    found, items = [], set()
    for cell in rows:
        row = cell.row
        if cell.item in items:
            raise row.error(f"a second question is called {cell.item!r}.")
        items.add(cell.item)
        texts, right = options.of(row) if options else (YES_OR_NO, answer and _TRUTH[row.cells[answer].strip().lower()])
        shown = tuple(map(_one_line, texts))
        if "" in shown or len(set(shown)) < 2:
            raise row.error("a question needs at least two different options, and none may be empty.")
        written = _rationales(row, human)
        found.append(
            Question(
                cell.item, _one_line(text(row)), shown, right and _one_line(right), written, row.where, cell.factors
            )
        )
    return found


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


def _rationales(row: Row, columns: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for column, writer in columns.items():
        text = row.cells.get(column, "")
        if text.startswith('["') and column.lower() == "facts":
            text = " ".join(map(str, parse_list(text)))
        if text.strip():
            found.setdefault(writer, _one_line(text))
    return found


def _one_line(text: str) -> str:
    return " ".join(text.split())
