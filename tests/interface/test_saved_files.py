"""Each command gives the same for a clean file as for one that a spreadsheet saved."""

import csv
import tomllib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
STUDY_FILES = {file.stem: file for file in EXAMPLES.rglob("*.toml") if "data" in tomllib.loads(file.read_text())}


def both(rows, name="table.csv"):
    """The second has a title, empty rows, semicolons, CRLF, spaces around the column names, and is UTF-16."""
    header, *body = rows
    saved = [["My data", ""], [], [f" {title} " for title in header], *body, [""] * len(header)]
    for folder, content, encoding, separator in [("clean", rows, "utf-8", ","), ("saved", saved, "utf-16", ";")]:
        Path(folder).mkdir(exist_ok=True)
        with (path := Path(folder, name)).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(content)
        yield path


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(STUDY_FILES))
def test_studies(name, cli, folder):
    data = STUDY_FILES[name].parent / tomllib.loads(STUDY_FILES[name].read_text())["data"]
    with data.open(encoding="utf-8", newline="") as file:
        paths = list(both(list(csv.reader(file)), data.name))
    options = ["--model", folder, "--dry-run", "--format", "json"]
    clean, saved = (cli("extract", STUDY_FILES[name], "--data", path, *options).rows for path in paths)
    assert clean == saved


ROWS = [["id", "model", "prompt", "text", "rt"], *([n, "otter", f"Café {n}", " NA", n * n] for n in range(1, 6))]


@pytest.mark.parametrize(
    ("command", "query"),
    [
        ("score {file} --model {model} --set context=", "SELECT item, prompt, continuation, logprob FROM scores"),
        ("generate {file} --model {model} --max-new-tokens 2", "SELECT item, prompt, text FROM generations"),
        ("import {file} --model someone --set output=text", "SELECT item, prompt, text FROM generations"),
        ("import {file} --set value=rt", "SELECT model, item, value FROM measures"),
        ('sql FROM"t" --with t={file}', None),
        ("analyze {file} --value rt", None),
        ("regress rt~id --from {file}", None),
    ],
)
def test_commands(command, query, cli, folder, monkeypatch):
    found = []
    for path in [path.resolve() for path in both(ROWS)]:
        monkeypatch.chdir(path.parent)
        rows = cli(*(word.format(file=path.name, model=folder) for word in command.split()), "--format", "json").rows
        found.append(cli("sql", f"{query} ORDER BY item", "--format", "json").rows if query else rows)
    assert found[0] == found[1] != []


def test_model_info(cli, folder, column):
    _, saved = both([["model", "maker"], [folder, "Zoë"]])
    Path("a.txt").write_text("Hi")
    assert cli("score", "a.txt", "--model", folder, "--model-info", saved).status == 0
    assert column("SELECT maker FROM models") == ["Zoë"]
