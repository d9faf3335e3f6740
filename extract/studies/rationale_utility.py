"""Does a model's explanation of the right answer help a frozen reader (Sun et al. 2023)?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from logitbook.extract.conversion import listed
from logitbook.extract.data.table import Row, Table
from logitbook.extract.rationales.questions import COLUMNS, Question, QuestionSettings, questions
from logitbook.extract.rationales.splits import find_questions
from logitbook.extract.rationales.wording import lettered
from logitbook.extract.rows import Rows, beside
from logitbook.extract.settings import setting
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import as_json
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.extract.writing.wording import after_context

_OPENING = "Question: {question}\nOptions: {options}\nExplain the rationale behind choosing the correct "
_ALLOWED, _SILENCE = "option {answer}", ". Do not mention the correct answer explicitly."
_TOKENS = 128
_SEEN = re.compile(r"true|yes|seen|[ty]|1([.,]0+)?", re.IGNORECASE)
_UNSEEN = re.compile(r"false|no|unseen|[fn]|0([.,]0+)?|", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class UtilitySettings(QuestionSettings):
    datasets: str = setting("commonsense_qa", "Of the papers', with no --data or with their folder")
    reader: str = setting("google/flan-t5-base", "The frozen model that answers with and without the rationale")
    leakage: str = setting("allowed,forbidden", "Whether the rationale may state the answer")
    protocol: Literal["corrected", "paper"] = setting("corrected", "The paper's forbidding prompt withholds the answer")


def tasks(source: Source, settings: UtilitySettings, notes: Notes) -> Iterator[Task]:
    _note(settings, notes)
    table = source.table
    for question, row in zip(questions(table, settings), table, strict=True):
        place, factors = (_dataset(question, table), question.item, question.where), _factors(question, row, table)
        yield Task(*place, factors, given=question.human)
        for leakage in listed("kind of leakage", settings.leakage, ["allowed", "forbidden"]):
            yield Task(*place, beside(factors, {"leakage": leakage}), _ask(question, leakage, settings), _TOKENS)


def imported(table: Table, settings: UtilitySettings, notes: Notes, writer: str) -> Iterator[Task]:
    _note(settings, notes)
    output = cells.outputs(Rows(table, settings, notes))
    for question, row in zip(questions(table, settings), table, strict=True):
        yield Task(
            _dataset(question, table),
            question.item,
            question.where,
            _factors(question, row, table),
            given={writer: output(row)},
        )


def lessons(table: Table, settings: UtilitySettings) -> Iterator[Lesson]:
    found = (question for question in questions(table, settings) if question.human)
    return (Lesson(one.item, _ask(one, "allowed", settings), next(iter(one.human.values()))) for one in found)


def _note(settings: UtilitySettings, notes: Notes) -> None:
    notes |= {"metrics": ["utility"], "reader": settings.reader, "protocol": settings.protocol}


def _ask(question: Question, leakage: str, settings: UtilitySettings) -> Ask:
    ending = _ALLOWED if leakage == "allowed" else ("answer" if settings.protocol == "paper" else _ALLOWED) + _SILENCE
    text = (_OPENING + ending).format(question=question.text, options=lettered(question.listed), answer=question.answer)
    return Ask(after_context(question.context, text))


def _dataset(question: Question, table: Table) -> str:
    return question.factors.get(table.find("dataset") or "", table.name)


def _factors(question: Question, row: Row, table: Table) -> dict[str, str]:
    own = question.asked | {"options": as_json(question.listed), "answer": question.answer or ""}
    if (is_seen := _is_seen(row, table)) is not None:
        own["seen"] = str(is_seen).lower()
    users = {name: value for name, value in question.factors.items() if name != table.find("seen")}
    return beside(users, own, (*cells.RESERVED, "leakage", "context"))


def _is_seen(row: Row, table: Table) -> bool | None:
    """Flan's training data holds the very rows that have an ECQA rationale. Other files can say so in `seen`."""
    if column := table.find("seen"):
        cell = row.cells.get(column, "").strip()
        if not (_SEEN.fullmatch(cell) or _UNSEEN.fullmatch(cell)):
            raise row.error(f"{cell!r} in the column {column!r} should be true or false, yes or no, or 1 or 0.")
        return bool(_SEEN.fullmatch(cell))
    ecqa = table.find("ecqa_explanation")
    return bool(row.cells.get(ecqa, "").strip()) if ecqa else None


STUDY = WritingStudy(
    name="rationale-utility",
    summary="How much a model's rationale of the right answer helps a frozen reader, with and without leakage",
    settings=UtilitySettings,
    sources=find_questions,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=COLUMNS,
)
