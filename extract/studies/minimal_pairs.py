"""Does a model prefer the acceptable sentence of a pair?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitbook.extract.data.download import download_archive
from logitbook.extract.data.table import Table
from logitbook.extract.rows import PERHAPS_CONTEXT, Rows
from logitbook.extract.settings import Settings, setting
from logitbook.extract.studies import syntaxgym
from logitbook.extract.trials import Notes, Study, Trial

GOOD = ("good", "sentence_good", "good_sentence", "good_continuation", "grammatical", "acceptable")
BAD = ("bad", "sentence_bad", "bad_sentence", "bad_continuation", "ungrammatical", "unacceptable")

# Warstadt et al. (2020), CC BY 4.0
BLIMP_COMMIT = "3e56b06fcabca9b30822fc66435fca6b1aa40bb1"
BLIMP_URL = f"https://github.com/alexwarstadt/blimp/archive/{BLIMP_COMMIT}.zip"


@dataclass(frozen=True, kw_only=True)
class PairSettings(Settings):
    good: str | None = setting(None, "Column or template for the acceptable text (default: good, sentence_good...)")
    bad: str | None = setting(None, "Column or template for the unacceptable text (default: bad, sentence_bad...)")


def trials(table: Table, settings: PairSettings, notes: Notes) -> Iterator[Trial]:
    rows = Rows(table, settings, notes)
    if syntaxgym.is_suite(table):
        yield from syntaxgym.trials(rows, notes)
        return
    texts = {"good": rows.text("good", *GOOD), "bad": rows.text("bad", *BAD)}
    # Beside whole sentences, a `prefix` column only describes them.
    whole_sentences = table.find("sentence_good", "good_sentence")
    context = rows.context("context") if whole_sentences else rows.context("context", "prefix")
    rows.ask_about_context(lambda row: texts["good"].fill(row) + texts["bad"].fill(row), *PERHAPS_CONTEXT)
    rows.ask_about_repeat(context, texts.values())
    for cell in rows:
        before = context.fill(cell.row)
        pair = [rows.request(cell, before, text.fill(cell.row), member=member) for member, text in texts.items()]
        yield rows.trial(cell, pair, rows.paradigm(cell))


def blimp_by_default(data: Any, settings: PairSettings) -> Any:
    return download_archive(BLIMP_URL, "blimp") / f"blimp-{BLIMP_COMMIT}" / "data" if data is None else data


STUDY = Study(
    name="minimal-pairs",
    summary="Preference for the acceptable member of a pair; reads BLiMP files and SyntaxGym suites",
    settings=PairSettings,
    trials=trials,
    columns=(*GOOD, *BAD),
    find_data=blimp_by_default,
)
