"""Which option does a model find most likely?"""

from collections.abc import Iterator
from dataclasses import dataclass

from logitbook.extract.data.table import Table
from logitbook.extract.options import ANSWER_COLUMNS, OPTION_COLUMNS, QUESTION_COLUMNS, Options, QuestionColumns
from logitbook.extract.rows import PASSAGES, Rows
from logitbook.extract.settings import setting
from logitbook.extract.templates import Template, slots
from logitbook.extract.trials import Notes, Study, Trial


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings(QuestionColumns):
    pmi: bool = setting(True, "Also score each option without the question, for PMI")
    pmi_context: str = setting("Answer:", "The context that stands in for the question there")


def trials(table: Table, settings: ChoiceSettings, notes: Notes) -> Iterator[Trial]:
    rows = Rows(table, settings, notes)
    question = rows.column("question", *QUESTION_COLUMNS)
    if question is None and settings.context is None and not settings.templates and not table.find("context"):
        raise table.missing("'question' or 'context'", "question")
    context = _context(rows, settings, question)
    rows.ask_about_context(context.fill, *PASSAGES, "prompt")
    answer = rows.column("answer", *ANSWER_COLUMNS)
    if answer is None:
        raise table.missing("'answer'", "answer")
    options = Options(rows, settings.choices, answer, settings.answer_format)

    contexts = {"question": context} | ({"nothing": rows.template(settings.pmi_context)} if settings.pmi else {})
    for cell in rows:
        if question and not cell.row.cells.get(question, "").strip():
            raise cell.row.error(f"item {cell.item!r} has no question.")
        texts, right = options.of(cell.row)
        requests = [
            # By text, since a list may hold the right answer twice.
            rows.request(cell, before, text, option=str(index), correct=str(text == right).lower(), given=given)
            for given, template in contexts.items()
            for before in [template.fill(cell.row)]
            for index, text in enumerate(texts)
        ]
        yield rows.trial(cell, requests)


def _context(rows: Rows, settings: ChoiceSettings, question: str | None) -> Template:
    """A context column is a passage to put before the question. Only a template takes the question's place."""
    if question is None or slots(settings.context or "") or (settings.templates and settings.context is None):
        return rows.context("context")
    passage = None if settings.context == "" else rows.column("context", "context")
    opening = ("", passage), ("\n" * bool(passage), None)
    return Template((*opening, ("Question: ", question), ("\nAnswer:", None)))


STUDY = Study(
    name="multiple-choice",
    summary="Accuracy by summed, per-token, per-byte and PMI scores",
    settings=ChoiceSettings,
    trials=trials,
    columns=(*QUESTION_COLUMNS, *ANSWER_COLUMNS, *OPTION_COLUMNS),
)
