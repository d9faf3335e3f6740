"""Whatever a parser is given, it answers or raises InputError. What a standard library wrote comes back unchanged."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from logitbook import InputError
from logitbook.analysis.regression.design import make_design as regression_design
from logitbook.analysis.regression.design import variables
from logitbook.analysis.regression.formula import parse_formula
from logitbook.extract.data import delimited
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.sources import read_tables
from logitbook.extract.data.table import Row
from logitbook.extract.design import make_design
from logitbook.extract.options import parse_list
from logitbook.extract.studies import STUDIES
from logitbook.extract.studies.predictions import parse_prediction
from logitbook.extract.study_file import find_study
from logitbook.extract.templates import Template
from logitbook.store.text.syntax import pruned, spelled

fuzz = settings(max_examples=100, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)


def texts(*pieces, most=30):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


CELL = texts("a", "NA", "007", " ", ",", ";", "\t", '"', "\n", "\r", "\r\n", "é", "\ufeff", "\xa0", "\0", most=4)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | texts("a", "1", ",", "{", "}", "{text}", "~", "\0", most=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "label", "a"]), inner),
    max_leaves=6,
)


def rows_or_error(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    try:
        return [(row.where, row.cells) for row in read_tables(name, ReadOptions({"id", "text"}))[0]]
    except InputError as error:
        return str(error)


def design(study, data, **chosen):
    with suppress(InputError):
        make_design(STUDIES[study], data, STUDIES[study].settings.parse(chosen), None)


@fuzz
@given(st.lists(st.tuples(CELL, CELL), max_size=4), st.sampled_from(",;|"))
def test_what_the_csv_module_wrote_comes_back_with_its_lines(cells, separator):
    out, expected = io.StringIO(newline=""), []
    writer = csv.writer(out, delimiter=separator)
    for row in [("id", "text"), ("1", "a"), *cells]:
        line = len(out.getvalue().encode().splitlines()) + 1
        writer.writerow(row)
        if "".join(row).strip():
            expected.append((f"a.csv, line {line}", {n: c for n, c in zip(["id", "text"], row, strict=True) if c}))
    assert rows_or_error("a.csv", out.getvalue()) == expected[1:]


@fuzz
@given(
    st.sampled_from(["id,text\n", "text\n", "Title\n\nid\ttext\t\r", "id;;text\r\n", ""]),
    st.lists(st.lists(CELL | CELL.map('"{}"'.format), min_size=1, max_size=3), max_size=4),
    st.sampled_from(["a.csv", "a.tsv"]),
)
def test_arrow_and_python_read_a_grid_alike(header, rows, name):
    separator = next((one for one in "\t;" if one in header), ",")
    text = header + "\n".join(map(separator.join, rows))
    fast = rows_or_error(name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited._Delimited, "at_once", lambda *_: None)
        assert rows_or_error(name, text) == fast


@fuzz
@given(
    st.binary(max_size=40) | VALUES.map(json.dumps),
    st.sampled_from([".csv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx"]),
)
@example("[" * 100_000, ".json")
def test_any_bytes(content, suffix):
    found = rows_or_error(f"a{suffix}", content)
    assert found and (isinstance(found, list) or f"a{suffix}" in found)


@fuzz
@given(texts("{", "}", "{{", "}}", "{a}", "{b}", "a", " ", ".", "!r", ":", "[0]", "__class__"))
def test_a_template_fills_as_format_does_but_takes_only_names(text):
    values = {"a": "{b}", "b": "2"}
    with suppress(InputError):
        filled = Template.parse(text, values, "a.csv").of(values)
        with suppress(ValueError, KeyError, IndexError):
            assert filled == text.format(**values)


@fuzz
@given(st.lists(texts("a", " ", "'", '"', "\\", ",", "\n", "é", most=6), min_size=1, max_size=4))
def test_options_come_back_from_json_python_and_numpy(options):
    for spelling in (json.dumps(options), str(options), str(np.array(options, dtype=object))):
        assert parse_list(spelling) == options


@fuzz
@given(
    texts("[", "]", "{", "}", "(", ")", "'a'", '"b"', ",", ":", "1", "|", " ", "-", "b''", '"\\ud800"', most=9)
    | VALUES.map(json.dumps),
    st.sampled_from(["A", "a", "1", ""]),
)
@example('["a", "\\ud800"]', "A")
@example("[{(1,): 2}, 'a']", "A")
@example(f"[0x{'f' * 9000}, 'a']", "A")
def test_options_and_messages(cell, answer):
    design("multiple-choice", [{"question": "Which?", "choices": cell, "answer": answer}])
    design("score", [{"text": "Yes", "messages": cell}])


@fuzz
@given(texts("(1;%a%)", "(*;%b%)", "<", ">", "=", "&", "|", "+", "-", "(", ")", "[", "]", "1", ".", " ", "\r", most=9))
@example("(1;%a%) < " + "9" * 400)
@example("-" * 1900 + "1 < 2")
def test_predictions(formula):
    with suppress(InputError):
        assert parse_prediction(formula, Row({}, 1, "a.json")).tree[0] in "<>=&|"


@fuzz
@given(st.sampled_from(["meta", "region_meta", "predictions", "items", "conditions", "regions", "content"]), VALUES)
def test_suites(field, value):
    def part(name, usual):
        return {name: value if name == field else usual}

    regions = part("regions", [{"region_number": 1, **part("content", "Otters")}])
    items = part("items", [{"item_number": 1, **part("conditions", [{"condition_name": "a", **regions}])}])
    suite = part("meta", {"name": "s"}) | part("region_meta", {}) | part("predictions", ["(1;%a%) < 2"]) | items
    design("minimal-pairs", [suite])


TERMS = st.recursive(
    st.sampled_from(["x", "y", "kind", "`a b`", "0", "1", "2", "0.5", "True", "1e999", "np"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from([*"+-*/:^<|", "=="]), inner)
        | st.builds(
            "{}({}{})".format,
            st.sampled_from(["C", "I", "log", "poly", "bs", "scale", "-", "eval"]),
            inner,
            st.sampled_from(["", "", ", 0", ", 4", ", df=4"]),
        )
    ),
    max_leaves=4,
)
NUMBERS = np.random.default_rng(0).random((3, 30))
TABLE = pl.DataFrame({"x": NUMBERS[0], "y": NUMBERS[1], "a b": NUMBERS[2], "kind": list("abc") * 10})


@fuzz
@given(st.builds("{} ~ {}".format, st.just("y") | TERMS, TERMS) | texts(*"yx~+*:()`|.1 ,=", "I(", most=9))
def test_formulas(text):
    with suppress(InputError):
        formula = parse_formula(text)
        assert np.isfinite(regression_design(formula, variables(TABLE, [formula])).predictors).all()


@fuzz
@given(texts("(", ")", "(NP ", "(ROOT", "word", " ", "(A)", most=9), st.integers(1, 4))
def test_a_pruned_tree_spells_itself(parse, height):
    try:
        tree = pruned(parse, height)
    except InputError:
        return
    assert pruned(spelled(tree), height) == tree


def toml(value):
    match value:
        case dict():
            return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
        case list():
            return f"[{', '.join(map(toml, value))}]"
    return "2025-01-01" if value is None else str(value) if isinstance(value, float) else json.dumps(value)


@settings(fuzz, max_examples=300)
@given(st.sampled_from(list(STUDIES)), st.data())
def test_study_files(study, data):
    keys = st.sampled_from(["data", "name", "factors", "templates", *(f.name for f in fields(STUDIES[study].settings))])
    entries = data.draw(st.dictionaries(keys, VALUES, max_size=2))
    Path("a.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in {"study": study, **entries}.items()))
    with suppress(InputError):
        file = find_study("a.toml")
        if study in ("score", "surprisal", "minimal-pairs", "multiple-choice"):
            row = {"text": "a", "good": "a", "bad": "b", "question": "q", "choices": "a|b", "answer": "a"}
            design(study, file.data or [row], **file.settings)
