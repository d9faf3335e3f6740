"""Small inputs that stand for huge ones are refused, and a colleague's files run no code."""

import json
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import logitbook
from logitbook.cli import main

SHEET = "xl/worksheets/sheet1.xml"


def text(name, content):
    Path(name).write_text(content)
    return ["score", name]


def study(content):
    text("a.csv", "text\n" + "".join(f"Otter {number}\n" for number in range(2000)))
    return ["extract", text("a.toml", f'study = "score"\ndata = "a.csv"\n{content}')[1]]


def factors(n_factors, n_levels):
    return "[factors]\n" + "".join(f"f{index} = {list(range(n_levels))}\n" for index in range(n_factors))


def large_file():
    with Path("a.csv").open("wb") as file:
        file.truncate(2_000_000_001)
    return ["score", "a.csv"]


def parquet(wrap=lambda values: values):
    values = pa.DictionaryArray.from_arrays(np.zeros(100_000, "int32"), ["a" * 1_000_000])
    pyarrow.parquet.write_table(
        pa.table({"text": wrap(values)}), "a.parquet", store_schema=False, write_statistics=False
    )
    return "a.parquet"


def in_lists(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def workbook(rows, shared=""):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.save("plain.xlsx")
    with ZipFile("plain.xlsx") as plain, ZipFile("a.xlsx", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name in set(plain.namelist()) - {SHEET, "xl/sharedStrings.xml"}:
            archive.writestr(name, plain.read(name))
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>text</t></si><si><t>{shared}</t></si></sst>")
        with archive.open(SHEET, "w") as sheet:
            for piece in ['<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c></row>', *rows]:
                sheet.write(piece.encode())
            sheet.write(b"</sheetData></worksheet>")
    return ["score", "a.xlsx"]


def shared_rows(count):
    return [f'<row r="{n}"><c r="A{n}" t="s"><v>1</v></c></row>' for n in range(2, count + 2)]


def regress(terms):
    columns = {name: [f"{name}{(row * step) % 401}" for row in range(900)] for step, name in enumerate("abc", 1)}
    pl.DataFrame({"y": range(900), **columns}).write_csv("a.csv")
    return ["regress", f"y ~ {terms}", "--from", "a.csv"]


CASES = {
    "file": (large_file, "the limit is 2,000,000,000"),
    "text": (lambda: text("a.txt", "a" * 10_000_001), "line 1: a text may have at most 10,000,000"),
    "columns": (lambda: text("a.csv", "text" + ",a" * 1_000_000), "columns, and the limit is 10,000"),
    "keys": (lambda: text("a.jsonl", json.dumps(dict.fromkeys(range(12_000), 1))), "the limit is 10,000"),
    "cells": (lambda: text("a.csv", "text" + "," * 9000 + "\na" * 30_000), "the limit is 200,000,000"),
    "nesting": (lambda: text("a.json", "[" * 1_000_000), "too deeply"),
    "parquet": (lambda: ["score", parquet()], "once unpacked"),
    "parquet lists": (lambda: ["score", parquet(in_lists)], "once unpacked"),
    "parquet joined": (lambda: ["sql", "FROM t", "--with", f"t={parquet()}"], "once unpacked"),
    "far cell": (lambda: workbook(['<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>']), "its farthest"),
    "shared text": (lambda: workbook(shared_rows(30_000), "a" * 1_000_000), "bytes of text"),
    "packed workbook": (lambda: workbook([" " * 1_000_000] * 501), "once unpacked"),
    "study file": (lambda: study("#" * 2_000_000), "the limit is 2,000,000"),
    "study nesting": (lambda: study("context = " + "[" * 100_000), "a.toml"),
    "study key": (lambda: study("a." * 500_000 + "a = 1"), "a.toml"),
    "template": (lambda: study(f'context = "{"a " * 500_001}"'), "the limit is 1,000,000"),
    "combinations": (lambda: study(factors(30, 10)), "the limit is 100,000"),
    "crossed rows": (lambda: study(factors(4, 10)), "the limit is 10,000,000"),
    "crossed text": (lambda: study(f'context = "{"a " * 450_000}"\n{factors(1, 10)}'), "bytes of text"),
    "levels of levels": (
        lambda: study('[factors]\nf0 = ["a"]\n' + "".join(f'f{n + 1} = ["{f"{{f{n}}}" * 9}"]\n' for n in range(40))),
        "bytes of text",
    ),
    "power": (lambda: regress("(a + b + c)^20"), "more than 2,000 terms"),
    "product": (lambda: regress("*".join("abc" * 20)), "more than 2,000 terms"),
    "interaction": (lambda: regress("a:b:c"), "10,000 columns"),
    "repeated text": (lambda: regress("I(a * 99999999999)"), "the column 'a'"),
}


def command(case):
    arguments = CASES[case][0]()
    return arguments + ["--model", "./no/model"] * (arguments[0] in ("score", "extract"))


@pytest.mark.parametrize("case", [case for case in CASES if case != "packed workbook"])
def test_refused(case, capsys):
    assert main(command(case)) == 2
    assert CASES[case][1] in (message := capsys.readouterr().err)
    assert len(message) < 1000


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit")
@pytest.mark.parametrize("case", CASES)
def test_refused_under_a_cap_on_memory_and_time(case):
    capped = ["bash", "-c", 'ulimit -d 2000000 -t 20; exec "$@"', "-", sys.executable, "-m", "logitbook"]
    ran = subprocess.run(capped + command(case), capture_output=True, text=True)
    assert ran.returncode == 2 and CASES[case][1] in ran.stderr, ran.stderr


def test_a_workbook_within_the_limits_is_read():
    workbook([*shared_rows(3), '<row r="1048576"><c r="XFD1048576" s="0"/></row>'], "Otters")
    assert logitbook.sql("FROM t", tables={"t": "a.xlsx"})["text"].to_list() == ["Otters"] * 3


CODE = "__import__('pathlib').Path('ran').touch()"


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: study(f"context = {json.dumps('{' + CODE + '}')}"),
        lambda: study('[templates]\na = "{text.__class__}"'),
        lambda: study("trust_remote_code = true"),
        lambda: study("allow_pickle = true"),
        lambda: regress(f"I({CODE})"),
        lambda: regress(f"I(`a`) + {{{CODE}}}"),
        lambda: regress(f"I(`{CODE}`)"),
        lambda: regress(f"a + (I({CODE}) | b)"),
        lambda: regress("I(np.savetxt(a, y))"),
        lambda: [*regress("a"), "--baseline", f"I({CODE})"],
    ],
)
def test_no_code_is_run(arguments, cli, folder):
    given = arguments()
    assert cli(*given, *["--model", folder] * (given[0] == "extract")).status == 2
    assert not Path("ran").exists()
