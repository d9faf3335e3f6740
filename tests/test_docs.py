"""The documented commands, code and queries, and the examples, run as written."""

import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import GPT2, ROOT, SMOL, SMOL_CHAT, T5, save, small_t5, tiny, tokenizer

import logitbook
from logitbook.analysis.studies import ANALYSES
from logitbook.extract.studies import STUDIES
from logitbook.reports.studies import PAGES

README, TUTORIAL, EXTENDING = ROOT / "README.md", ROOT / "docs/tutorial.md", ROOT / "docs/extending.md"
FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+\.\d+")


class Block(NamedTuple):
    language: str
    file: str  # A block with a title is a file for the reader to save.
    text: str


def blocks(page):
    return list(map(Block._make, FENCE.findall(page.read_text(encoding="utf-8"))))


def cells(table):
    words = [word for word in table.split() if word.strip("-")]
    return [float(word) if NUMBER.fullmatch(word) else word for word in words]


@pytest.fixture
def follow(cli):
    """Does what a reader would. An `output` block is what the last command printed."""

    def steps(blocks):
        for language, file, text in blocks:
            if file:
                Path(file).parent.mkdir(parents=True, exist_ok=True)
                Path(file).write_text(text, encoding="utf-8")
            elif language == "sh":
                for line in text.splitlines():
                    ran = cli(*shlex.split(line)[1:])
                    assert ran.status == 0, f"{line}\n{ran.err}"
                    assert ran.out
            elif language == "output":
                assert cells(ran.out) == pytest.approx(cells(text), abs=0.01), ran.out
            elif language == "python":
                exec(text, {})
            elif language == "sql":
                for query in text.strip().removesuffix(";").split(";"):
                    assert len(logitbook.sql(query)) > 0, query

    return steps


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Tiny random models, each with the tokenizer of the one that it is named after."""
    folder = tmp_path_factory.mktemp("stand_ins")
    for seed, name in enumerate([SMOL, SMOL_CHAT, GPT2, "distilbert/distilgpt2"]):
        words = tokenizer(name)
        ends = {"bos_token_id": words.bos_token_id, "eos_token_id": words.eos_token_id}
        save(tiny(seed=seed, vocab_size=len(words), max_position_embeddings=2048, **ends), folder / name, name)
    save(small_t5(), folder / T5, T5)
    return folder


@pytest.fixture
def _tiny_models(stand_ins):
    """A folder comes before the hub's model of that name."""
    shutil.copytree(stand_ins, ".", copy_function=os.link, dirs_exist_ok=True)


@pytest.mark.parametrize("page", [README, TUTORIAL], ids=lambda page: page.name)
def test_first_steps_with_real_models_in_an_empty_folder(page, follow):
    follow(blocks(page))
    assert "makes the expected choice" in Path("report/index.html").read_text(encoding="utf-8")


def test_the_demo(cli):
    rows = cli("demo", "--format", "json").rows
    direct = {row["experiment"]: row for row in rows if row["method"] == "Direct"}
    assert {experiment: row["n"] for experiment, row in direct.items()} == {"1": 40, "2": 40, "3a": 72, "3b": 72}
    assert direct["2"]["ci_low"] > 0.5
    assert "Does direct measurement do better than prompting?" in Path("report/index.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("_tiny_models")
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in sorted((ROOT / "docs").rglob("*.md"))
        if page not in (TUTORIAL, EXTENDING) and any(block.language in ("sh", "python") for block in blocks(page))
    ],
    ids=lambda page: page.name,
)
def test_page(page, follow):
    shutil.copytree(ROOT / "examples", "examples")
    follow(blocks(page))


@pytest.mark.parametrize("study", sorted(STUDIES.keys() - {"score", "generate"}))
def test_each_study_has_a_page_that_runs_its_example(study):
    first = blocks(ROOT / f"docs/studies/{study}.md")[0]
    assert first.language == "sh"
    assert first.text.startswith(f"logitbook extract examples/studies/{study}.toml ")
    assert f'study = "{study}"' in (ROOT / f"examples/studies/{study}.toml").read_text(encoding="utf-8")


@pytest.mark.usefixtures("_tiny_models")
def test_the_notebook():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    notebook = json.loads((ROOT / "examples/notebook.ipynb").read_text(encoding="utf-8"))
    names = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            exec("".join(cell["source"]), names)
    assert len(names["words"]) == 48
    assert Path("report/run-paths.html").exists()


@pytest.mark.usefixtures("_tiny_models")
def test_adding_a_study(follow, monkeypatch, column):
    follow(block for block in blocks(EXTENDING) if block.file)
    for folder, name, known in (
        ("extract", "STUDY", STUDIES),
        ("analysis", "ANALYSIS", ANALYSES),
        ("reports", "PAGE", PAGES),
    ):
        monkeypatch.setitem(known, "priming", runpy.run_path(f"{folder}/studies/priming.py")[name])
    follow(blocks(EXTENDING))

    related, unrelated = column("SELECT avg(logprob) FROM scores GROUP BY prime ORDER BY prime")
    assert logitbook.analyze("priming")["estimate"].item() == pytest.approx(related - unrelated)
    assert "nats from a related prime" in Path("report/index.html").read_text(encoding="utf-8")
