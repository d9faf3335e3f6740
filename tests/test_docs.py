"""The documented commands, code and queries run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

import logitbook

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name)
def test_commands_and_code(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    for line in "".join(blocks(page, "sh")).splitlines():
        ran = cli(*shlex.split(line)[1:])
        assert ran.status == 0, f"{line}\n{ran.err}"
        assert ran.out
    for code in blocks(page, "python"):
        exec(code, {})


def test_the_demo(cli):
    rows = cli("demo", "--format", "json").rows
    direct = {row["experiment"]: row for row in rows if row["method"] == "Direct"}
    assert {experiment: row["n"] for experiment, row in direct.items()} == {"1": 40, "2": 40, "3a": 72, "3b": 72}
    assert direct["2"]["ci_low"] > 0.5
    assert "Direct measurement does better" in Path("report/index.html").read_text()


def test_the_stores_page_lists_the_views_columns_and_its_queries_run(model):
    logitbook.extract("minimal-pairs", ROOT / "examples/pairs.csv", model=model)
    page = ROOT / "docs/store.md"
    common = {"run", "model", "item", "trial_id", "request_id", "factors", "dataset", "member", "attractor"}
    views = re.findall(r"^\| `(\w+)` \| [^|]+ \| (`.*) \|$", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(views) == 13
    for view, listed in views:
        expected = set(re.findall(r"`(\w+)`", listed)) | (
            set() if view in ("runs", "models", "steps", "training", "replies", "usage") else common
        )
        assert set(logitbook.sql(f"FROM {view}").columns) == expected
    for query in "".join(blocks(page, "sql")).strip().removesuffix(";").split(";"):
        assert len(logitbook.sql(query)) > 0
