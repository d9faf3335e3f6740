"""The metrics that a user may pick for `generate`, and the columns and models that each needs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.compute as pc

from logitbook.extract.conversion import listed
from logitbook.extract.data.table import Row, Table
from logitbook.extract.rows import Cell, Rows
from logitbook.extract.settings import setting
from logitbook.extract.trials import Notes
from logitbook.extract.writing import cells
from logitbook.extract.writing.files import as_json
from logitbook.extract.writing.judges import Judging
from logitbook.extract.writing.settings import NONE, Coherence, Fluency, Parsing
from logitbook.store.errors import InputError, unknown
from logitbook.store.text.units import COUNTERS

REFERENCE = ("reference", "references", "target", "answer")
# The column that each metric needs, if any
_METRICS = {
    **dict.fromkeys(["exact_match", "bleu", "meteor", "rouge"], "reference"),
    **dict.fromkeys(["repetition", "fluency", "coherence", "ted"]),
    **{"copy": "source", "coverage": "keywords", "count": "count", "judge": "label"},
}
_OPTIONAL = {
    "count": ("prefix", "last_word", "units"),
    "coherence": ("prefix",),
    "ted": ("reference", "exemplar", "reference_parse", "exemplar_parse"),
}
_GSM8K_MARK = "\n#### "
OF_REFERENCES = [name for name, needed in _METRICS.items() if "reference" in (needed, *_OPTIONAL.get(name, ()))]


@dataclass(frozen=True, kw_only=True)
class MetricSettings(Fluency, Coherence, Parsing):
    metrics: str | None = setting(None, f"Among {', '.join(_METRICS)} (default with a reference: exact_match)")
    reference: str | None = setting(None, "The right answer's column (default: reference, target or answer)")
    pattern: str | None = setting(None, "A regular expression. Its first group, or its match, is the answer")
    reference_pattern: str | None = setting(None, "The same for references, such as '#### (.+)' for GSM8K's")
    judge: str | None = setting(None, "For the metric judge: a classifier, an entailment model or a language model")

    def __post_init__(self) -> None:
        super().__post_init__()
        for pattern in (self.pattern, self.reference_pattern):
            try:
                pc.match_substring_regex(pa.array([""]), pattern or "")
            except pa.ArrowInvalid as error:
                raise InputError(f"The pattern {pattern!r} cannot be used. {error}") from None


def describing(
    rows: Rows, settings: MetricSettings, notes: Notes, output_parse: str | None = None
) -> Callable[[Cell], dict[str, str]]:
    """Notes the metrics, and gives each cell's factors with the columns that they need under their usual names."""
    table, reference = rows.table, None if settings.reference == "" else rows.column("reference", *REFERENCE)
    usual = ["exact_match"] * bool(reference)
    metrics = usual if settings.metrics is None else listed("metric", settings.metrics, _METRICS)
    spellings = {"keywords": cells.KEYWORD_COLUMNS, "count": ("count", "n")}
    columns = {
        name: column for name, column in {"reference": reference, "output_parse": output_parse}.items() if column
    }
    for metric in metrics:
        for name in filter(None, [_METRICS[metric], *_OPTIONAL.get(metric, ())]):
            if column := columns.get(name) or rows.claim(table.find(*spellings.get(name, [name]))):
                columns[name] = column
            elif name == _METRICS[metric]:
                raise InputError(f"{table.source} needs a column {name!r} for the metric {metric}.")
    _note(metrics, columns, table, settings, notes)
    if reference and settings.reference_pattern:
        _require_matches(table, reference, settings.reference_pattern)
        notes["reference_pattern"] = settings.reference_pattern
    elif reference and settings.reference_pattern is None and settings.pattern and "exact_match" in metrics:
        _ask_about_solutions(table, reference, settings.pattern)

    def describe(cell: Cell) -> dict[str, str]:
        values = {name: text for name, column in columns.items() if (text := cell.row.cells.get(column, "")).strip()}
        for name in {_METRICS[metric] for metric in metrics} - {None, *values}:
            raise cell.row.error(f"the cell for the {name} is empty.")
        return rows.factors(cell, _checked(cell.row, values), cells.RESERVED)

    return describe


def _require_matches(table: Table, column: str, pattern: str) -> None:
    """Not of a list, which may hold the bare answer, nor of other alphabets, which RE2 reads unlike the analysis."""
    cells = table.cells[column]
    fits = pc.or_(pc.match_substring_regex(cells, pattern), pc.match_substring_regex(cells, r"^\[|[^[:ascii:]]"))
    if (index := pc.index(fits, False).as_py()) >= 0:
        raise table.cell_error(column, index, f"has no match for the reference_pattern {pattern!r}.")


def _ask_about_solutions(table: Table, column: str, pattern: str) -> None:
    """No extracted answer would equal a worked solution."""
    cells = table.cells[column].filter(pc.invert(pc.starts_with(table.cells[column], "[")))
    rest = pc.replace_substring_regex(cells, pattern, "", max_replacements=1)
    has_more = pc.and_(pc.not_equal(rest, cells), pc.match_substring_regex(rest, r"\pL\s|\s\pL"))
    if (pc.mean(pc.or_(has_more, pc.match_substring(cells, _GSM8K_MARK))).as_py() or 0) > 0.5:
        raise InputError(
            f"{table.source}: the references in {column!r} hold more than the answer that the pattern takes. Take "
            "theirs with --set reference_pattern=REGEX. To keep them whole, use --set reference_pattern="
        )


def _checked(row: Row, values: dict[str, str]) -> dict[str, str]:
    if "keywords" in values:
        values["keywords"] = cells.stored_keywords(row, values["keywords"])
    if "count" in values:
        values |= {"count": str(cells.whole_number(row, "count", values["count"]))}
        if values.setdefault("units", "words") not in COUNTERS:
            raise row.error(unknown("unit", values["units"], COUNTERS))
        COUNTERS[values["units"]]("word")  # Is what it needs installed?
    if several := cells.references(values.get("reference", "")):
        values["references"] = as_json(several)
        del values["reference"]
    if "label" in values:
        values["label"] = values["label"].strip()
    return {name: cells.checked_parse(row, name, v) if name.endswith("_parse") else v for name, v in values.items()}


def _note(metrics: list[str], columns: dict[str, str], table: Table, settings: MetricSettings, notes: Notes) -> None:
    notes["metrics"] = list(dict.fromkeys([*notes.get("metrics", []), *metrics]))
    notes["pattern"] = settings.pattern
    for metric, name in {"fluency": "fluency", "coherence": "encoder", "ted": "parser"}.items():
        if metric in metrics and getattr(settings, name) != NONE:
            notes[name] = getattr(settings, name)
        elif metric in metrics and metric != "ted":
            raise InputError(f"The metric {metric} needs a model, as in --set {name}=MODEL.")
    if "ted" in metrics and settings.parser == NONE and "output_parse" not in columns:
        raise InputError("The metric ted needs --set parser=bllip, or imported outputs with a column output_parse.")
    if "judge" in metrics:
        if settings.judge is None:
            raise InputError("The metric judge needs a model, as in --set judge=facebook/bart-large-mnli.")
        known = notes.get("judges", {}).get("", {}).get("classes", [])
        classes = {*known, *(label.strip() for label in table.cells[columns["label"]].drop_null().to_pylist())}
        notes["judges"] = {"": asdict(Judging(settings.judge, sorted(classes)))}
