from pathlib import Path

import pytest
from helpers import ROOT, run_python

import logitbook


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_report_is_rebuilt_to_the_byte_without_a_model_and_states_the_estimates(model):
    logitbook.demo(model, limit=10)
    logitbook.extract("minimal-pairs", ROOT / "examples/pairs.csv", model=model, name="pairs")
    logitbook.extract(ROOT / "examples/questions.toml", model=model)
    logitbook.extract("surprisal", ["One text alone."], model=model)
    ran = run_python("import sys, logitbook; logitbook.report(out='again'); assert 'torch' not in sys.modules")
    assert (ran.returncode, ran.stderr) == (0, "")

    overview = logitbook.report().read_text()
    assert contents("again") == contents("report")
    row = logitbook.analyze("pairs", metric="accuracy").row(0, named=True)
    assert "{estimate:.1%} of trials (95% interval {ci_low:.1%} to {ci_high:.1%}; 8 trials)".format(**row) in overview
    assert "no interval: an interval needs at least two clusters" in overview


def test_a_page_does_not_grow_with_the_store(model):
    for name, n in {"few": 10, "many": 1000}.items():
        logitbook.score([f"This is text {number}." for number in range(n)], model, name=name)
    few, many = (logitbook.report().with_name(f"run-{name}.html").stat().st_size for name in ("few", "many"))
    assert many < 1.2 * few


def test_figures_are_saved_and_shown_in_a_notebook(model, cli):
    logitbook.extract("minimal-pairs", ROOT / "examples/pairs.csv", model=model, name="pairs")
    assert cli("report", "--figures", "svg,pdf,png").status == 0
    starts = {name: content[:4] for name, content in contents("report/figures").items()}
    marks = {"svg": b"<svg", "pdf": b"%PDF", "png": b"\x89PNG"}
    assert starts == {f"run-pairs-accuracy{by}.{kind}": marks[kind] for by in ("", "-by-attractor") for kind in marks}

    chart = logitbook.figures("pairs")["accuracy"]
    assert "Accuracy (%)" in chart._repr_mimebundle_()["text/html"]
    chart.save("mine.pdf")
    assert Path("mine.pdf").read_bytes().startswith(b"%PDF")


def test_only_our_own_pages_are_replaced_or_deleted(model):
    logitbook.score(["Hi."], model, name="secret", store="first.duckdb")
    logitbook.score(["Ho."], model, name="public")
    logitbook.report(store="first.duckdb")
    Path("report/run-mine.html").write_text("mine")
    logitbook.report()
    assert set(contents("report")) == {"index.html", "run-public.html", "run-mine.html", "logitbook.js"}

    Path("index.html").write_text("mine")
    with pytest.raises(logitbook.InputError, match="not a logitbook report"):
        logitbook.report(out=".")
    assert Path("index.html").read_text() == "mine"


def test_a_page_breaks_its_measure_down_by_the_users_conditions(model):
    for study in ("surprisal", "minimal-pairs"):
        logitbook.extract(ROOT / f"examples/studies/{study}.toml", model=model)
    assert list(logitbook.figures("minimal-pairs")) == ["accuracy", "accuracy-by-attractor"]
    splits = {name.partition("-by-")[2] for name in logitbook.figures("surprisal")}
    assert splits == {"", "condition", "critical", "condition-and-critical"}
