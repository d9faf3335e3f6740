"""Files as people save them give the clean file's rows, or a message with the place and the cause."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import logitbook
from logitbook.extract.design import make_design
from logitbook.extract.models.suggestions import suggestion
from logitbook.extract.studies import STUDIES
from logitbook.extract.study_file import find_study

ROWS = [
    {"id": "007", "context": 'She said, "go"; then', "continuation": " NA"},
    {"id": "1e3", "context": "Café\nau", "continuation": " lait "},
    {"id": "TRUE", "context": "", "continuation": "null"},
]
CSV = 'id,context,continuation\n007,"She said, ""go""; then", NA\n1e3,"Café\nau", lait \nTRUE,,null\n'
QUOTED = '{0}\n007{1}"She said, ""go""; then"{1} NA\n1e3{1}"Café\nau"{1} lait \nTRUE{1}{1}null\n'
TEXT_FILES = {
    "clean.csv": CSV,
    "bom.csv": "\ufeff" + CSV,
    "title.csv": "My stimuli, version 2,\n\n" + CSV + ",,\n\n",
    "joined.csv": CSV.replace("TRUE", "\ufeffid,context,continuation\nTRUE"),
    "one-word-title.csv": "Text\n" + CSV,
    "semicolons.csv": QUOTED.format("id;context;continuation", ";"),
    "header-case.CSV": QUOTED.format(" ID , Context,CONTINUATION,", ","),
    "tabs.csv": QUOTED.format("id\tcontext\tcontinuation", "\t"),
    "spreadsheet.tsv": QUOTED.format("id\tcontext\tcontinuation", "\t"),
    "spreadsheet.txt": QUOTED.format("Stimuli\t\t\nid\tcontext\tcontinuation", "\t"),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "lines.json": "\n".join(map(json.dumps, ROWS)),
    "list.json": json.dumps(ROWS, indent=1),
    "list.jsonl": json.dumps(ROWS),
    "separator-line.csv": "sep=;\n" + QUOTED.format("id;context;continuation", ";"),
    "wrapped.json": json.dumps({"data": ROWS}),
    "described.json": json.dumps({"version": 1, "tags": ["new"], "data": ROWS}),
    "columns.json": json.dumps({column: [row[column] for row in ROWS] for column in ROWS[0]}),
    "pandas.json": pd.DataFrame(ROWS, index=[10, 2, 5]).to_json(),
}


def read(data, **settings):
    study = STUDIES["score"]
    [requests] = make_design(study, data, study.settings.parse(settings), None).parts(None, 1)
    return requests.select(["item", "context", "continuation"]).rename_columns({"item": "id"}).to_pylist()


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_files(name):
    assert read(write(name, TEXT_FILES[name])) == ROWS


def test_a_space_after_each_separator_is_dropped_unless_it_may_join_two_texts(model):
    write("pairs.csv", 'good, bad\nHe runs., "He, run."\n')
    pairs = logitbook.extract("minimal-pairs", "pairs.csv", model=model)
    assert pairs["continuation"].to_list() == ["He runs.", "He, run."]

    write("spaced.csv", "context, continuation\nThe, cat\n")
    with pytest.raises(logitbook.InputError, match="may or may not be meant as text"):
        read("spaced.csv")
    assert read(write("tabs.tsv", 'id\t text\n1\t "Hi\n2\t there"\n'))[1]["continuation"] == ' there"'
    assert read("spaced.csv", delimiter=",")[0]["continuation"] == " cat"


def test_tabs_in_a_text_file_part_cells_only_under_a_header():
    assert read(write("a.txt", "id\ttext\r\n7\tOtters\r\n", "utf-16"))[0]["continuation"] == "Otters"
    with pytest.raises(logitbook.InputError, match="looks like a table"):
        read(write("a.txt", "1\tOtters\n2\tOwls\n"))
    assert read("a.txt", header="text")[1]["continuation"] == "2\tOwls"
    for text in ("\tIndented\n\tlines", "A poem\ntext\tin it", "One\ttab\nNone"):
        assert [row["continuation"] for row in read(write("a.txt", text))] == text.split("\n")


def test_a_lone_columns_name_may_be_one_of_its_texts():
    assert len(read(write("one.csv", "text\nword\ntext\n"))) == 2


def test_a_column_without_a_name_gets_one(model, column):
    logitbook.score(pl.DataFrame({"": [7], "text": ["Hi."]}), model)
    assert column("SELECT column_1 FROM scores") == [7]
    with pytest.raises(logitbook.InputError, match="null character in the name"):
        read([{"a\0": 7, "text": "Hi."}])


def test_empty_entries_of_a_list_are_counted(caplog):
    assert len(read(["Hi.", "", " ", "Ho."])) == 2
    assert "empty rows (2) are left out" in caplog.text


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ('[templates]\nplain = "{text}"\nsystem = "Be brief."', r"system stands under \[templates\]"),
        ('[factors.tone]\nkind = "Please"\nchat = true', r"chat stands under \[factors.tone\]"),
        ("[factors]\nseed = [1, 2]", r"seed stands under \[factors\]"),
        ('[factors]\n"" = [1, 2]', "A factor cannot be called ''"),
    ],
)
def test_a_study_file_with_a_misplaced_line_is_refused(folder, ending, message):
    with pytest.raises(logitbook.InputError, match=message):
        logitbook.extract(write("study.toml", f'study = "score"\n{ending}'), ["Hi."], model=folder)


def test_a_text_that_may_be_a_level_or_a_setting_is_a_level_and_is_named(caplog):
    found = find_study(write("study.toml", 'study = "score"\n[factors.cue]\nnone = ""\ncontext = "It rained."'))
    assert found.settings["factors"] == {"cue": {"none": "", "context": "It rained."}}
    assert "context is one of [factors.cue]" in caplog.text


def test_a_template_or_a_factor_in_use_may_have_a_settings_name():
    tables = '[templates]\nchat = "{seed}: {text}"\n[factors]\nseed = [1, 2]'
    assert find_study(write("study.toml", f'study = "score"\n{tables}')).settings["factors"] == {"seed": [1, 2]}


def test_parquet_workbooks_frames_and_lists():
    pl.DataFrame(ROWS).write_parquet("rows.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes about the study"])
    sheet = book.create_sheet("Stimuli")
    for row in [["Stimuli"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        sheet.append([None, *row])
    book.save("rows.xlsx")
    for data in ("rows.parquet", Path("rows.xlsx"), pl.DataFrame(ROWS), pd.DataFrame(ROWS), ROWS):
        assert read(data) == ROWS


def test_numbers_in_a_workbook_are_not_given_decimals():
    pd.DataFrame({"id": [1, 2], "text": [1984, 2.5]}).to_excel("numbers.xlsx", index=False)
    assert [(row["id"], row["continuation"]) for row in read("numbers.xlsx")] == [("1", "1984"), ("2", "2.5")]


def workbook(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_merged_cell_belongs_to_each_of_its_rows():
    rows = [["Stimuli"], [], ["context", "text"], [], ["Soup is", " hot"], [None, " tall"], [None, "Tea"], ["A", " b"]]
    found = read(workbook([*rows, [], ["C", " d"]], "A1:B2", "A3:A4", "B3:B4", "A5:A6", "A8:A9", "B8:B9"))
    assert [row["context"] + row["continuation"] for row in found] == [
        "Soup is hot",
        "Soup is tall",
        "Tea",
        "A b",
        "C d",
    ]


def test_merged_cells_count_as_text(monkeypatch):
    monkeypatch.setattr("logitbook.extract.data.workbook.MOST_FILE_BYTES", 5000)
    with pytest.raises(logitbook.InputError, match="text in merged cells"):
        read(workbook([["context", "text"], ["a" * 1000, "b"], *[[None, "b"]] * 6], "A2:A8"))


def test_an_error_cell_is_refused_where_it_is_used_and_else_missing():
    name = workbook([["#REF!"], ["text", "rt"], ["Otters", "#DIV/0!"], ["Owls", 2]])
    assert len(read(name)) == 2
    assert logitbook.sql("SELECT rt FROM t", tables={"t": name})["rt"].to_list() == [None, 2]
    for settings in ({"context": "rt"}, {"context": "{rt}:"}, {"id": "rt"}):
        with pytest.raises(logitbook.InputError, match="row 3: the column 'rt' has the error #DIV/0!"):
            read(name, **settings)
    with pytest.raises(logitbook.InputError, match="row 2: the column 'text' has the error #NAME"):
        read(workbook([["text"], ["#NAME?"], ["Otters"]]))


def test_a_stray_quote_in_a_corpus_swallows_no_row():
    rows = read(write("corpus.tsv", 'id\ttext\n1\t"Never closed\n2\tHe is 6 feet 2"\n3\tLast\n'))
    assert [row["continuation"] for row in rows] == ['"Never closed', 'He is 6 feet 2"', "Last"]


@pytest.mark.parametrize(
    ("split", "texts"),
    [
        ("lines", ["One.", "Two.", "Three."]),
        ("paragraphs", ["One.\nTwo.", "Three."]),
        ("file", ["One.\nTwo.\n\nThree."]),
    ],
)
def test_plain_text(split, texts):
    assert [row["continuation"] for row in read(write("a.txt", "One.\r\nTwo.\r\n\r\nThree.\r\n"), split=split)] == texts


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "context,continuation\nOtters, swim\nOtters,\n", "a.csv, line 3: item '2' has no text"),
        ("a.csv", "id,text\n1,fine\n2,one, two\n", "a.csv, line 3: 3 cells under a header of 2"),
        ("a.csv", "text\nfine\none, two\n", "a.csv, line 3: 2 cells under a header of 1"),
        ("a.csv", 'id,text\n1,"open\n2,more\n', "a.csv, line 2: a quoted cell"),
        ("a.csv", "id,sentence\n1,Hi\n", "--set continuation=COLUMN"),
        ("a.csv", "id,text\n,Hi\n", "a.csv, line 2: the item's name"),
        ("a.csv", "text,Text\na,b\n", "two columns of one name"),
        ("a.csv", "id,text\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\ud83e"}', "a.jsonl, line 2: the text holds half"),
        ("a.jsonl", '{"messages": "Hi", "text": "a"}', "a.jsonl, line 1: `messages` should be a list"),
        ("a.parquet", "text", "cannot be read as Parquet"),
        ("a.xlsx", "text", "cannot be read as a workbook"),
        ("a.docx", "text", "no known kind"),
    ],
)
def test_bad_files_are_refused_before_the_model_is_looked_at(name, text, message, cli):
    ran = cli("score", write(name, text), "--model", "./no/such/model")
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert not Path("logitbook.duckdb").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strde": 3}, "Did you mean 'stride'"),
        ({"alternatives": "many"}, "whole number"),
        ({"pll": "plane"}, "Did you mean 'plain'"),
        ({"context": "contxt"}, "no column 'contxt'"),
        ({"context": "{contxt}:"}, "Did you mean 'context'"),
        ({"context": "{context.__class__}"}, "no column or factor"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(logitbook.InputError, match=message):
        read(ROWS, **settings)


def test_a_limit_takes_nested_samples_of_whole_items_from_each_data_set():
    rows = [{"dataset": name, "id": item, "text": text} for name in "ab" for item in range(50) for text in "xy"]

    def sample(limit, **settings):
        [requests] = make_design(STUDIES["score"], rows, STUDIES["score"].settings(**settings), limit).parts(None, 1)
        return set(requests.column("request_id").to_pylist())

    assert len(sample(5)) == 20
    assert sum(request < 100 for request in sample(5)) == 10
    assert all(request ^ 1 in sample(5) for request in sample(5))
    assert sample(5) < sample(20) < sample(1000) == set(range(200))
    assert sample(5, seed=1) != sample(5) != {*range(10), *range(100, 110)}


def test_a_folder_leaves_out_only_what_is_not_data():
    Path("data").mkdir()
    for name in ("licensed_npi.txt", "LICENSE.txt", "readme_study.txt", "README.txt", ".hidden.txt"):
        write(f"data/{name}", name)
    assert [row["continuation"] for row in read("data")] == ["licensed_npi.txt", "readme_study.txt"]


def test_a_folder_names_the_data_that_it_cannot_read(caplog):
    Path("data").mkdir()
    for name in ("a.txt", "b.csv.gz", "c.XLS", "notes.md"):
        write(f"data/{name}", name)
    assert len(read("data")) == 1
    assert caplog.messages[0].endswith(": b.csv.gz, c.XLS.")


def test_an_error_far_down_a_large_file_has_its_line():
    rows = '1,"two\r\nlines"\r\n\r\n,\r\n' * 60_000
    for last, message in {"2,\r\n": "item '2' has no text", "2,a,b\r\n": "3 cells"}.items():
        with pytest.raises(logitbook.InputError, match=f"line 240003: {message}"):
            read(write("a.csv", f"Title\r\nid,text\r\n{rows}{last}"))


def test_a_title_does_not_let_a_stray_quote_swallow_rows():
    assert len(read(write("a.tsv", 'Corpus\nid\ttext\n1\t"Never closed\n2\t6 feet 2"\n3\tLast\n'))) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "pair.csv"], "Did you mean pairs.csv?"),
        (["score", "pairs.csv"], "Did you mean 'Continuaton'? Then use --set continuation=Continuaton"),
        (["score", "pairs.csv", "--set", "continuation=god"], "Did you mean 'good'?"),
        (["score", "pairs.csv", "--set", "continuation=good"], "--set context=contxt"),
        (["score", "pairs.csv", "--set", "continuation=good"], "Did you mean 'models/otter-small'?"),
        (["extract", "minimal-pair"], "Did you mean 'minimal-pairs'?"),
        (["extract", "key.toml"], "Did you mean 'data'?"),
        (["extract", "study.toml"], "Did you mean 'study' for 'stduy'?"),
    ],
)
def test_a_slip_gets_a_suggestion(arguments, message, cli):
    write("pairs.csv", "contxt,Continuaton,good\na,b,c\n")
    write("key.toml", 'study = "score"\ndta = "pairs.csv"')
    write("study.toml", 'stduy = "score"')
    Path("models/otter-small").mkdir(parents=True)
    write("models/otter-small/config.json", "{}")
    ran = cli(*arguments, "--model", "./models/oter-small")
    assert ran.status == 2 and message in ran.err


def test_a_mistyped_hub_id_is_looked_for_in_the_cache(monkeypatch):
    Path("hub/models--Otters--pup-135M").mkdir(parents=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "hub")
    assert suggestion("otters/pup-135") == suggestion("pup-135m") == " Did you mean 'Otters/pup-135M'?"
    assert suggestion("Otters/pup-135M") == suggestion("gpt2") == ""


@pytest.mark.parametrize("text", ["word,rt\nswam,1\nfrom,2\nhome,3\n", "word\nswam\nfrom\nhome\n"])
def test_a_word_of_the_query_in_a_cell_is_no_header(text):
    assert logitbook.sql("FROM t", tables={"t": write("a.csv", text)})["word"].to_list() == ["swam", "from", "home"]


def test_rows_that_are_not_read_as_data_are_announced(caplog):
    read(write("a.csv", "Exported,today\n\nid,text\n1,Hi\n"))
    logitbook.sql("FROM t", tables={"t": write("b.csv", "0,Hi\n1,Ho\n")})
    assert caplog.messages == [
        "a.csv: the header is taken from line 3, and what is above it is left out.",
        "b.csv: line 1 is taken as the header, though it looks like data.",
    ]


def test_a_sentence_with_many_commas_does_not_set_the_separator():
    write("a.tsv", '#1 ID\t#1 String\n1\tOne, two, three, four\n2\t"Five\n3\tSix\n')
    assert logitbook.sql("FROM t", tables={"t": "a.tsv"})["#1 ID"].to_list() == [1, 2, 3]
