"""A file gives its writer's characters, and the run records its encoding."""

import json
from pathlib import Path

import pytest

import logitbook
from logitbook.extract.data.text_file import TextFile
from logitbook.extract.study_file import find_study

WESTERN = [
    *("Café", "The naïve otter", "It\u2019s “fine”…", "£5 or €6", "El niño", "è già così", "crème brûlée", "Straße"),
    *("Smörgåsbord på ön", "20°C ± 2", "à"),
]


def saved(text, encoding):
    Path("a.csv").write_bytes((content := f"id,text\r\n1,{text}\r\n2,Otters swim.\r\n").encode(encoding))
    return content


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, encoding) for text in WESTERN for encoding in ("cp1252", "utf-8")),
        *((text, "utf-8") for text in ("§¶†‡•¿¡«»", "🦦 ∑∫√ ŋʃʒ ▁the Ġcat", '<meta charset="latin1"> é', "Ã©", "a\0")),
        ("Wydry pływają w rzece, a później śpią na brzegu.", "cp1250"),
        ("Выдры плавают в реке и спят на берегу.", "cp1251"),  # noqa: RUF001
        ("Οι βίδρες κολυμπούν στο ποτάμι και κοιμούνται στην όχθη.", "cp1253"),  # noqa: RUF001
        *(("Café 水獺", encoding) for encoding in ("utf-16", "utf-32")),
    ],
)
def test_found_unasked(text, encoding):
    content = saved(text, encoding)
    file = TextFile.read(Path("a.csv"))
    assert (file.utf8.decode(), file.encoding.removesuffix("-le")) == (content, encoding)


@pytest.mark.parametrize(("text", "encoding"), [("Zażółć gęślą jaźń", "cp1250"), ("Выдры плавают", "cp1251")])
def test_another_code_page_is_named(text, encoding, model, column):
    saved(text, encoding)
    assert logitbook.score("a.csv", model, encoding=encoding)["continuation"][0] == text
    assert json.loads(*column("SELECT data FROM runs"))[0]["encoding"] == encoding


def test_the_run_records_what_was_found_and_the_user_sees_a_sample(model, column, caplog):
    saved("Café", "cp1252")
    logitbook.score("a.csv", model)
    assert json.loads(*column("SELECT data FROM runs"))[0]["encoding"] == "cp1252"
    assert "read as cp1252" in caplog.text and "Café" in caplog.text


def test_a_named_encoding_that_does_not_fit_is_refused_with_the_line():
    Path("a.csv").write_bytes("text\nCafé crème\nnaï".encode()[:-1])
    with pytest.raises(logitbook.InputError, match=r"a\.csv, line 3: this is not utf-8"):
        TextFile.read(Path("a.csv"), "utf-8")


@pytest.mark.parametrize("name", ["rot13", "utf-9", "a\0"])
def test_what_is_no_text_encoding(name):
    with pytest.raises(logitbook.InputError, match="no encoding"):
        logitbook.score(["Hi"], "./no/model", encoding=name)


def test_study_files_and_plain_tables():
    Path("a.toml").write_text('study = "score"\nname = "café"', encoding="utf-16")
    assert find_study("a.toml").name == "café"
    Path("a.csv").write_text("kind;rt\nżółć;1\nżółć;3\n", encoding="cp1250")
    found = logitbook.analyze("a.csv", value="rt", by="kind", encoding="cp1250")
    assert found.select("kind", "estimate").rows() == [("żółć", 2)]
