"""The prompts of Wang et al. (2023), for the rationalizer and the reasoner."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from logitbook.extract.rationales.questions import COLUMNS, YES_OR_NO, Question, QuestionSettings, questions
from logitbook.extract.writing.files import read
from logitbook.extract.writing.tasks import Ask
from logitbook.extract.writing.wording import after_context
from logitbook.store.errors import InputError

CONCLUSION = "So the answer is"
_SHIPPED = Path(__file__).parents[1] / "studies" / "data"
_DEMONSTRATION = re.compile(r"Q: (.*)((?:\n.+)*?)\nA: The answer is (.+?)\. (.+)")


class Shown(NamedTuple):
    """A demonstration."""

    text: str
    listed: Sequence[str]
    answer: str
    rationale: str
    context: str = ""


def lettered(options: Sequence[str], joiner: str = " ") -> str:
    return joiner.join(f"({chr(ord('a') + n) if n < 26 else n + 1}) {option}" for n, option in enumerate(options))


def _asked(question: Question | Shown) -> str:
    choices = "" if tuple(question.listed) == YES_OR_NO else "\nAnswer Choices:\n" + lettered(question.listed, "\n")
    return after_context(question.context, f"Q: {question.text}{choices}\nA:")


def _ask(prompt: str, *stop: str) -> Ask:
    return Ask(prompt, bare=prompt, stop=("\n", *stop), base_stop=())


def explaining(question: Question, option: str, shown: Sequence[Shown]) -> Ask:
    """The rationalizer is told that this option is the answer, whether it is or not."""
    opening = "".join(f"{_asked(one)} The answer is {one.answer}. {one.rationale}\n\n" for one in shown)
    return _ask(f"{opening}{_asked(question)} The answer is {option}.")


def reasoning(question: Question, shown: Sequence[Shown]) -> Ask:
    """A chain of thought comes first, and the answer after it."""
    opening = "".join(f"{_asked(one)} {concluded(one.rationale, one.answer)}\n\n" for one in shown)
    return _ask(opening + _asked(question), CONCLUSION)


def concluded(rationale: str, option: str) -> str:
    return f"{rationale} {CONCLUSION} {option}.".lstrip()


def reading(question: Question, rationale: str | None, *, with_question: bool) -> str:
    """What a reasoner reads. The rationale may be left out, or the question with its context."""
    asked = after_context(question.context, f"Question: {question.text}") if with_question else None
    parts = [asked, f"Answer Choices: {lettered(question.listed)}."]
    return " ".join(filter(None, [*parts, None if rationale is None else f"Explanation: {rationale}".rstrip()]))


def demonstrations(dataset: str, is_yes_or_no: bool, file: str | None, folder: Path | None) -> list[Shown]:
    """The user's; or those in the papers' folder; or the package's own, which are model-written."""
    plain = QuestionSettings()
    if not file and folder and (published := folder / "rationalizer_prompts.jsonl").exists():
        prompts = {row.cells["dataset"]: row.cells["prompt"] for row in read(published, plain, ["prompt"])[0]}
        prompt = prompts.get(dataset) or prompts["strategyqa" if is_yes_or_no else "commonsense_qa"]
        return [
            Shown(text, re.findall(r"^\(\w\) (.+)", options, re.MULTILINE) or YES_OR_NO, answer, rationale)
            for text, options, answer, rationale in _DEMONSTRATION.findall(prompt)
        ]
    [table] = read(file or _SHIPPED / ("yes_or_no.csv" if is_yes_or_no else "choices.csv"), plain, COLUMNS)
    found = questions(table, plain)
    for lacking in (one for one in found if not one.human):
        raise InputError(f"{lacking.where}: a demonstration needs a rationale, in a column of that name.")
    return [Shown(one.text, one.listed, one.answer or "", next(iter(one.human.values())), one.context) for one in found]
