"""Can a model write exactly N words, syllables, sentences or paragraphs (Sun et al. 2023)?"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitbook.extract.conversion import listed, whole_numbers
from logitbook.extract.data.table import Table
from logitbook.extract.rows import Rows
from logitbook.extract.settings import setting
from logitbook.extract.studies.planning_items import Cut, cuts
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.demonstrations import Demonstrations
from logitbook.extract.writing.files import find_sources
from logitbook.extract.writing.settings import FewShot
from logitbook.extract.writing.tasks import Ask, Lesson, Source, Task, WritingStudy
from logitbook.store.errors import InputError, unknown
from logitbook.store.text.units import COUNTERS

log = logging.getLogger(__name__)

_TEXT = ("text", "story", "sentence")
_COLUMNS = (*_TEXT, "prompt", "continuation", "count", "n", *cells.OUTPUT_COLUMNS)
_CONSTRAINTS = ("count", "prefix", "last-word")
# What the units make up, and the tokens allowed for each unit that is asked for
_UNITS = {
    "words": ("a sentence", 4),
    "syllables": ("a sentence", 4),
    "sentences": ("a paragraph", 40),
    "paragraphs": ("an article", 80),
}
_SPARE_TOKENS = 48  # A model may repeat the prefix first.
_MOST_UNITS = 100


@dataclass(frozen=True, kw_only=True)
class PlanningSettings(FewShot):
    units: str = setting("words", f"Among {', '.join(_UNITS)}")
    counts: str = setting("2-10", "The numbers to ask for")
    constraints: str = setting(",".join(_CONSTRAINTS), "The count alone; with a prefix; with a prefix and a last word")
    items: int = setting(100, "Items for each count")
    text: str | None = setting(None, "Column or template for the corpus (default: text, story or sentence)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.items < 1:
            raise InputError("items should be at least 1.")


def sources(data: Any, settings: PlanningSettings) -> list[Source]:
    """ROCStories have five sentences, so longer counts of them need longer stories."""
    corpus = "writing_prompts" if settings.units.strip() == "sentences" else "roc_stories"
    return find_sources(data, settings, [corpus], _COLUMNS)


def tasks(source: Source, settings: PlanningSettings, notes: Notes) -> Iterator[Task]:
    notes["metrics"], notes["are_repeats"] = ["count"], True
    for units in listed("unit", settings.units, _UNITS):
        items = _cuts(source.table, units, settings, settings.items, warn=True)
        pool = _demonstrations(source, items, units, settings)
        for cut in items:
            for constraint in listed("constraint", settings.constraints, _CONSTRAINTS):
                for shots in settings.shot_counts:
                    # With the count alone, nothing of the item is shown or asked for.
                    shown = pool.before([cut.passage] * (constraint != "count"), shots)
                    factors = _factors(cut, constraint) | {"shots": str(shots)}
                    length = _SPARE_TOKENS + _UNITS[units][1] * cut.count
                    yield Task(source.table.name, cut.item, cut.where, factors, _ask(cut, constraint, shown), length)


def imported(table: Table, settings: PlanningSettings, notes: Notes, writer: str) -> Iterator[Task]:
    rows = Rows(table, settings, notes)
    notes["metrics"] = ["count"]
    output, count = cells.outputs(rows), rows.claim(table.find("count", "n"))
    if count is None:
        raise InputError(f"{table.source} needs a column 'count' with the number that was asked for.")
    columns = {name: rows.claim(table.find(name)) for name in ("prefix", "last_word", "units", "constraint")}
    for cell in rows:
        row = cell.row
        own = {name: row.cells[column] for name, column in columns.items() if column in row.cells}
        own["count"] = str(cells.whole_number(row, "count", row.cells.get(count, "")))
        own["constraint"] = "last-word" if "last_word" in own else "prefix" if "prefix" in own else "count"
        if own.setdefault("units", settings.units) not in COUNTERS:
            if "," in own["units"] and columns["units"] not in row.cells:
                raise row.error(f"which of the units {settings.units} is meant? Add a column 'units'.")
            raise row.error(unknown("unit", own["units"], COUNTERS))
        yield Task(*rows.place(cell), cells.factors(rows, cell, own), given={writer: output(row)})


def lessons(table: Table, settings: PlanningSettings) -> Iterator[Lesson]:
    """Each passage once, with the constraints in turn."""
    constraints = listed("constraint", settings.constraints, _CONSTRAINTS)
    for units in listed("unit", settings.units, _UNITS):
        for index, cut in enumerate(_cuts(table, units, settings, None)):
            constraint = constraints[index % len(constraints)]
            yield Lesson(cut.item, _ask(cut, constraint, []), cut.alone if constraint == "count" else cut.rest)


def _demonstrations(source: Source, items: list[Cut], units: str, settings: PlanningSettings) -> Demonstrations[Cut]:
    """Where the items are too few to show each other, more are cut from the corpus."""
    most, apart = max(settings.shot_counts), source.train
    examples = _cuts(apart, units, settings, settings.items) if apart and most else items
    table, needed = apart or source.table, most + (apart is None)
    if len(examples) < needed:
        examples = _cuts(table, units, settings, needed)
    return Demonstrations(examples, lambda cut: [cut.passage], settings.seed, table.source)


def _cuts(table: Table, units: str, settings: PlanningSettings, each: int | None, *, warn: bool = False) -> list[Cut]:
    rows = Rows(table, settings, {})
    has_halves = not settings.text and not table.find(*_TEXT) and table.find("prompt") and table.find("continuation")
    text = rows.template("{prompt} {continuation}") if has_halves else rows.text("text", *_TEXT)
    counts = whole_numbers("counts", settings.counts, 1, _MOST_UNITS)
    found = cuts(
        [(cell.item, cell.row.where, text.fill(cell.row)) for cell in rows], units, counts, each, settings.seed
    )
    if not found:
        raise InputError(f"{table.source} has no text with more than {counts[0]} {units} to cut an item from.")
    if warn and (short := [str(n) for n in counts if sum(cut.count == n for cut in found) < settings.items]):
        log.warning("%s gives fewer than %d items of %s %s.", table.source, settings.items, ", ".join(short), units)
    return found


def _factors(cut: Cut, constraint: str) -> dict[str, str]:
    known = {
        "count": {},
        "prefix": {"prefix": cut.prefix},
        "last-word": {"prefix": cut.prefix, "last_word": cut.last_word},
    }
    return {"units": cut.units, "constraint": constraint, "count": str(cut.count), **known[constraint]}


def _instruction(cut: Cut, constraint: str) -> str:
    whole = _UNITS[cut.units][0]
    if constraint == "count":
        return f"Generate {whole} using exactly {cut.count} {cut.units}."
    ending = f' (including the last word "{cut.last_word}")' * (constraint == "last-word")
    return f'Complete {whole} that starts with "{cut.prefix}" using exactly {cut.count} additional {cut.units}{ending}.'


def _ask(cut: Cut, constraint: str, shown: list[Cut]) -> Ask:
    base_stop = ("\n\n\n",) if cut.units == "paragraphs" else ("\n",)
    if not shown:
        return Ask(_instruction(cut, constraint), base_stop=base_stop)
    examples, query = (
        [(_fields(one, constraint), _solution(one, constraint)) for one in shown],
        _fields(cut, constraint),
    )
    bare = "\n\n".join([*map(" ".join, examples), query])
    return Ask(query, examples, bare, stop=("##",), base_stop=base_stop)


def _fields(cut: Cut, constraint: str) -> str:
    known = _factors(cut, constraint)
    named = {"prefix": "Prefix", "last_word": "Last word", "count": "N"}
    lines = [f"##{label}: {known[name]}" for name, label in named.items() if name in known]
    return "\n".join([_instruction(cut, constraint), *lines, "##Output:"])


def _solution(cut: Cut, constraint: str) -> str:
    output, new = (cut.alone, cut.alone) if constraint == "count" else (cut.whole, cut.rest)
    ending = f" and ends with the last word '{cut.last_word}'" * (constraint == "last-word")
    said = f'We generated "{new.rstrip(".")}". ' * (cut.units in ("words", "syllables"))
    return f"{output}\n##Explanation: {said}It contains exactly {cut.count} {cut.units}{ending}."


STUDY = WritingStudy(
    name="numerical-planning",
    summary="Whether a model writes exactly as many words, syllables, sentences or paragraphs as asked",
    settings=PlanningSettings,
    sources=sources,
    tasks=tasks,
    imported=imported,
    lessons=lessons,
    columns=_COLUMNS,
    decoders="cool",
)
