"""The report in Chromium."""

import csv
import io
import math
import re
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from helpers import ROOT, T5, save, small_t5, tiny, tokenizer
from polars.testing import assert_frame_equal

import logitbook

HOSTILE = '</script><b id="in">&amp;$x_1%'


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_study")
    others = [logitbook.Model(tiny(seed=n, num_hidden_layers=2 + n), tokenizer(), name=f"deeper{n}") for n in (1, 2)]
    options = {"model": [model, *others], "store": folder / "logitbook.duckdb"}
    logitbook.extract("prompting", ROOT / "interface/demo_data", name="prompting", limit=8, **options)
    logitbook.extract("minimal-pairs", ROOT / "examples/pairs.csv", name="pairs", **options)
    logitbook.extract(ROOT / "examples/questions.toml", **options)
    logitbook.extract("surprisal", ROOT / "examples/stories.csv", name="stories", limit=3, **options)
    small = {"limit": 3, "k": "1,2", "seeds": "1,2", **options}
    logitbook.extract("task-learning", ROOT / "examples/reviews.csv", name="tasks", template="1", **small)
    logitbook.extract("label-sensitivity", ROOT / "examples/reviews.csv", name="labels", shares="0,1", **small)
    logitbook.score(["Hi there.", "Ho."], name="scores", **options)
    roomy = [logitbook.Model(tiny(seed=n, max_position_embeddings=1024), tokenizer(), name=f"roomy{n}") for n in (1, 2)]
    writing = options | {"model": roomy, "max_new_tokens": 5, "limit": 4}
    judge = save(tiny(max_position_embeddings=1024), folder / "judge")
    logitbook.extract(ROOT / "examples/keywords.toml", **writing)
    logitbook.extract("numerical-planning", ROOT / "examples/stories.csv", counts="2,3", items=4, **writing)
    logitbook.extract("content-control", tasks="topic,sentiment", judge=judge, fluency=judge, **writing)
    logitbook.extract("stories", ROOT / "examples/stories.csv", prefix_words=4, encoder="none", **writing)
    logitbook.extract("paraphrase", ROOT / "examples/paraphrases.csv", **writing)
    questions, reasoner = ROOT / "examples/questions.csv", save(small_t5(), folder / "t5", T5)
    logitbook.extract("rationale-utility", questions, reader=reasoner, **writing)
    training = {"reasoner": reasoner, "methods": "standard,pinto", "seeds": 1, "epochs": 1, "shares": "0.5,1"}
    logitbook.extract("pinto", questions, **training | writing | {"model": roomy[0]})
    return logitbook.report(store=options["store"], out=folder / "report").parent


def downloaded(control):
    with control.page.expect_download() as download:
        control.click()
    return Path(download.value.path()).read_bytes()


def test_every_page_draws_and_fits_a_phone(report, visit):
    pages = sorted(report.glob("*.html"))
    assert len(pages) == 1 + 2 * 14 - 1
    for path in pages:
        page = visit(path, width=375)
        assert page.locator(".chart svg").count() > 0 or path.name == "index.html"
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path.name
        assert {link.get_attribute("href") for link in page.locator("nav a").all()} <= {path.name for path in pages}


def test_the_pages_read_well(report, visit):
    slips = r"\b1 (trials|rationales|comparisons)|\d (0 to 1|cosine) \(|(in|higher) bleu|-0\.0+\b|; p [=<]"
    for path in report.glob("*.html"):
        assert not re.search(slips, re.sub(r"<script.*?</script>", "", path.read_text())), path.name
    assert " truncated and " in (report / "run-rationale-utility-questions.html").read_text()
    assert not any(
        "e+" in text
        for text in visit(report / "run-numerical-planning-stories.html").locator("svg text").all_text_contents()
    )


def test_the_code_beside_each_table_gives_its_download(report, visit, monkeypatch):
    monkeypatch.chdir(report.parent)
    for name in ("index", "run-prompting", "run-questions", "run-tasks", "run-labels", "run-pairs", "versus-pairs"):
        for tools in visit(report / f"{name}.html").locator(".tools").all():
            expected = eval(tools.locator("pre").text_content())
            saved = pl.read_csv(downloaded(tools.get_by_text("CSV")), schema=expected.schema, null_values="")
            assert_frame_equal(saved, expected)


def test_a_chart_downloads_as_a_picture(report, visit):
    figure = visit(report / "run-prompting.html").locator("figure").first
    svg = ElementTree.fromstring(downloaded(figure.get_by_text("SVG")))
    assert "Accuracy (%)" in "".join(svg.itertext())
    assert downloaded(figure.get_by_text("PNG")).startswith(b"\x89PNG")


def test_pointing_at_a_token_shows_its_alternatives(model, visit):
    logitbook.score(["Otters swim."], model, name="one")
    token = visit(logitbook.report().with_name("run-one.html")).locator(".token").last
    assert not token.locator(".tip").is_visible()
    token.hover()
    last = "position = (SELECT max(position) FROM tokens)"
    stored = logitbook.sql(f"SELECT token FROM top_tokens WHERE {last} AND rank <= 5 ORDER BY rank")["token"]
    assert token.locator(".tip").is_visible()
    assert token.locator("code").all_text_contents() == stored.to_list()
    bits = -logitbook.sql(f"SELECT logprob FROM tokens WHERE {last}").item() / math.log(2)
    assert f"{bits:.1f} bits" in token.locator(".tip").inner_text()


def test_users_text_stays_text(network, visit):
    rows = [{"id": HOSTILE, "dataset": name, "context": HOSTILE, "continuation": HOSTILE} for name in (HOSTILE, "=1+1")]
    models = [logitbook.Model(own, tokenizer(), name=HOSTILE + n) for own, n in [(network, "1"), (tiny(seed=1), "2")]]
    logitbook.score(rows, models, name="../" + HOSTILE)
    index, own, versus = (visit(path) for path in sorted(logitbook.report().parent.glob("*.html")))
    for page in (index, own, versus):
        assert page.locator("#in").count() == 0
        assert HOSTILE in page.locator("body").inner_text()
    assert HOSTILE in own.locator(".chart svg").first.text_content()
    own.locator(".chart .mark-symbol.role-mark path").first.hover(force=True)
    assert own.locator("#vg-tooltip-element").is_visible()
    assert own.locator("#in").count() == 0

    tools = own.locator(".tools").first
    table = csv.DictReader(io.StringIO(downloaded(tools.get_by_text("CSV")).decode("utf-8-sig")))
    assert {row["dataset"] for row in table} == {HOSTILE, "'=1+1", "(all)"}
    escaped = r'\textless{}/script\textgreater{}\textless{}b id="in"\textgreater{}\&amp;\$x\_1\%'
    assert escaped in downloaded(tools.get_by_text("LaTeX")).decode()
