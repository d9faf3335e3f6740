from pathlib import Path

import pyarrow as pa
import pytest

import logitbook
from logitbook.store.text.numerals import read_numbers

WRONG = object()


@pytest.mark.parametrize(
    "column",
    [
        {"1.5": 1.5, " -2 ": -2, "\N{MINUS SIGN}3": -3, "1E3": 1000, "TRUE": 1, "NA": None, "": None, "1.234": 1.234},
        {"0,5": 0.5, "1,234": 1.234, "1.234,5": 1234.5, "1 234,5": 1234.5, "1,5E-03": 0.0015, "7": 7},
        {"0.5": 0.5, "1,234": 1234, "1,234.5": 1234.5},
        {"1,234": WRONG, "7": 7},
        {"0,5": 0.5, "1.234": WRONG},
        {"0,5": 0.5, "0.5": 0.5, "1,234": WRONG},
        {"#DIV/0!": WRONG, "12%": WRONG, "1,2,3": WRONG, "1 2": WRONG, "about 3": WRONG},
    ],
)
def test_a_column_has_one_decimal_mark(column):
    numbers, wrong = (side.to_pylist() for side in read_numbers(pa.array(list(column))))
    assert [WRONG if bad else number for number, bad in zip(numbers, wrong, strict=True)] == list(column.values())


def test_decimal_commas_through_each_command(column):
    Path("a.csv").write_text("id;code;rt;x\n1;007;0,5;1\n2;1e3;1,250;2\n3;NA;NA;3\n4;TRUE;2,75;4\n")
    joined = logitbook.sql("SELECT code, rt FROM t", tables={"t": "a.csv"})
    assert joined.rows() == [("007", 0.5), ("1e3", 1.25), ("NA", None), ("TRUE", 2.75)]
    assert logitbook.analyze("a.csv", value="rt")["estimate"][0] == pytest.approx(1.5)
    assert logitbook.regress("rt ~ x", "a.csv")["estimate"].to_list() == pytest.approx([-0.25, 0.75])
    logitbook.import_("a.csv", "someone", value="rt")
    assert column("SELECT value FROM measures ORDER BY item") == [0.5, 1.25, 2.75]


def test_a_point_beside_decimal_commas_is_not_guessed():
    Path("a.csv").write_text("rt;count\n0,5;35\n1,5;1.200\n")
    for verb, *model in [(logitbook.analyze,), (logitbook.import_, "someone")]:
        with pytest.raises(logitbook.InputError, match=r"line 3: '1\.200' in the column 'count'"):
            verb("a.csv", *model, value="count")
