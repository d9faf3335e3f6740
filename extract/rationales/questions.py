"""Multiple-choice questions, from the papers' files or the user's own."""

from dataclasses import dataclass, field

from logitbook.extract.data.table import Row, Table
from logitbook.extract.options import (
    ANSWER_COLUMNS,
    OPTION_COLUMNS,
    QUESTION_COLUMNS,
    Options,
    QuestionColumns,
    parse_list,
)
from logitbook.extract.rows import PASSAGES, Rows
from logitbook.extract.settings import setting
from logitbook.extract.writing import cells
from logitbook.extract.writing.published import QUESTION_SETS
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.wording import after_context
from logitbook.store.text.units import one_line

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


@dataclass(frozen=True, kw_only=True)
class QuestionSettings(WritingSettings, QuestionColumns):
    inapplicable = tuple(name for name in WritingSettings.inapplicable if name != "context")

    context: str | None = setting(None, "The column of a passage to put before the question (default: context)")
    datasets: str = setting(",".join(QUESTION_SETS), "Of the papers', with no --data or with their folder")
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
    context: str = field(default="", repr=False)  # a passage that stands before it

    @property
    def asked(self) -> dict[str, str]:
        """As factors."""
        return {"question": self.text} | ({"context": self.context} if self.context else {})

    @property
    def options(self) -> list[str]:
        """An option that is listed twice is one candidate."""
        return list(dict.fromkeys(self.listed))

    @property
    def identity(self) -> str:
        return identity(self.text, self.context)


def identity(question: str, context: str) -> str:
    """The same for a question in another case or spacing."""
    return after_context(one_line(context.lower()), one_line(question.lower()))


def questions(
    table: Table, settings: QuestionSettings, *, answered: bool = True, may_lack_options: bool = True
) -> list[Question]:
    """Questions with no options are answered by yes or no."""
    rows = Rows(table, settings, {})
    text = cells.filled(rows, "question", *QUESTION_COLUMNS)
    passage = _context_column(rows, settings)
    rows.ask_about_context(text, *PASSAGES)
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
        shown = tuple(map(one_line, texts))
        if "" in shown or len(set(shown)) < 2:
            raise row.error("a question needs at least two different options, and none may be empty.")
        asked = one_line(text(row)), shown, right and one_line(right)
        context = row.cells.get(passage or "", "").strip()
        found.append(Question(cell.item, *asked, _rationales(row, human), row.where, cell.factors, context))
    return found


def _context_column(rows: Rows, settings: QuestionSettings) -> str | None:
    """By default, not one that the user has made part of the question, or the rationale."""
    chosen = filter(None, [settings.question, settings.rationale])
    is_taken = any(rows.table.find("context") in cells.named_columns(rows.table, own) for own in chosen)
    return rows.column("context") if is_taken else rows.column("context", "context")


def _rationales(row: Row, columns: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for column, writer in columns.items():
        text = row.cells.get(column, "")
        if text.startswith('["') and column.lower() == "facts":
            text = " ".join(map(str, parse_list(text)))
        if text.strip():
            found.setdefault(writer, one_line(text))
    return found
