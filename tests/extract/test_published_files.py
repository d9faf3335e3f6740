"""Data sets as their authors published them: with no header, stray quotes or Latin-1."""

from pathlib import Path

import pytest
from helpers import SHARED, needs_shared

from logitbook import InputError
from logitbook.extract.data.sources import read_tables
from logitbook.extract.settings import Settings, read_options

FOLDER = SHARED / "icl" / "as-published"


def rows(path, **settings):
    return [list(row.cells.values()) for row in read_tables(path, read_options(Settings.parse(settings), []))[0]]


@needs_shared
@pytest.mark.parametrize(
    ("name", "encoding", "separator", "header"),
    [
        ("mrpc_dev.head.tsv", "utf-8-sig", "\t", None),
        ("Ethos_Dataset_Multi_Label.head.csv", "utf-8", ";", None),
        ("poem_sentiment_train.head.tsv", "utf-8", "\t", "id,text,label"),
        ("Sentences_AllAgree.head.txt", "latin-1", "@", "text,label"),
        ("trec_train.head.txt", "utf-8", " ", "label,text"),
    ],
)
def test_each_line_is_a_row(name, encoding, separator, header):
    found = rows(FOLDER / name, header=header, delimiter=separator if name.endswith(".txt") else None)
    lines = (FOLDER / name).read_text(encoding).splitlines()[-100:]
    assert len(found) == 100 and len(set(map(len, found))) == 1
    plain = (lambda line: line.replace('"', "")) if name.endswith(".csv") else str
    assert [plain(separator.join(cells)) for cells in found] == list(map(plain, lines))


def test_further_delimiters_belong_to_the_text():
    Path("a.txt").write_text('"Ask @otter@good\nFine@bad\n')
    assert rows("a.txt", header="text,label", delimiter="@") == [['"Ask @otter', "good"], ["Fine", "bad"]]
    with pytest.raises(InputError, match=r"line 1: .* --set delimiter"):
        rows("a.txt", header="text,label")


def test_a_sweep_on_a_file_with_no_header(cli, folder):
    Path("a.tsv").write_text("".join(f"Review {n}\t{['bad', 'good'][n % 2]}\n" for n in range(12)))
    command = ["extract", "task-learning", "--data", "a.tsv", "--model", folder, "--set", "k=2", "--dry-run"]
    assert "--set header=text,label" in cli(*command).err
    assert cli(*command, "--set", "header=text,label").status == 0


def test_a_query_is_told_how_to_name_an_encoding(cli):
    Path("a.csv").write_text("text\nZażółć gęślą jaźń\n", encoding="cp1250")
    command = ["sql", "FROM t", "--with", "t=a.csv", "--format", "json"]
    assert "--encoding cp1250" in cli(*command).err
    assert cli(*command, "--encoding", "cp1250").rows == [{"text": "Zażółć gęślą jaźń"}]
