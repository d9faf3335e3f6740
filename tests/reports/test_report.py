import re
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import pytest
from helpers import ABRIDGED, BERT, ROOT, abridged, run_python, tiny, tokenizer

import logitbook
from logitbook.reports.parts import Finding, Findings
from logitbook.reports.studies import PAGES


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


def test_limits_are_possible_values_and_examples_name_their_condition(model):
    texts = ["x" * 60, "Hi", "A b c d e f g.", "?"]
    logitbook.extract(
        "surprisal", {"id": [1, 1, 2, 2], "length": ["long", "short"] * 2, "text": texts}, model=model, name="run"
    )
    lowest = dict(logitbook.analyze("run", by="length").group_by("metric").agg(pl.min("ci_low")).rows())
    assert lowest["surprisal_bits"] == 0
    assert lowest["bits_per_byte"] >= 0
    assert lowest["perplexity"] >= 1
    assert re.search(r"item \d, length (long|short)", logitbook.report().with_name("run-run.html").read_text())


def test_findings_name_what_they_tested_and_give_no_range_of_equal_values(model):
    data = {"question": ["One?", "Two?", "Three?"], "reference": ["Paris", "Rome", "Oslo"]}
    options = {"templates": {"plain": "{question}", "qa": "Q: {question}"}, "metrics": "exact_match,bleu"}
    logitbook.extract("generate", data, model=model, max_new_tokens=1, **options)
    page = logitbook.report().read_text()
    assert "Exact match is 0.0% in each of 2 conditions (widest 95% interval 0.0% to 56.1%)." in page
    assert "0 of 1 paired difference (exact match)" in page


def test_a_run_whose_model_is_not_on_record_has_its_page(model):
    logitbook.score(["Hi.", "Ho."], model, name="run")
    with duckdb.connect("logitbook.duckdb") as connection:
        connection.execute("DELETE FROM raw_scorers")
    assert "From tiny" in logitbook.report().with_name("run-run.html").read_text()


def test_a_run_that_cannot_be_analysed_costs_no_other_its_page(model, monkeypatch, cli):
    logitbook.score(["Hi."], model, name="faulty")
    logitbook.extract("surprisal", ["Ho."], model=model, name="sound")
    monkeypatch.setitem(PAGES, "score", replace(PAGES["score"], findings=lambda _: [][0]))
    assert "faulty has no page. IndexError" in cli("report").err
    assert set(contents("report")) == {"index.html", "run-sound.html", "logitbook.js"}
    assert "<b>No page.</b> IndexError" in Path("report/index.html").read_text()
    with pytest.raises(IndexError):
        logitbook.figures("faulty")


def test_the_index_gives_each_model_a_finding_and_counts_the_rest(model):
    other = logitbook.Model(tiny(seed=1), tokenizer(), name="other")
    logitbook.extract(ROOT / "examples/questions.toml", model=[model, other], limit=2)
    index = logitbook.report().read_text()
    assert re.findall(r"<li><b>(\w+)</b>", index) == ["other", "other", "tiny", "tiny"]
    assert "4 more are on the run&#39;s page." in index


@pytest.mark.parametrize(
    ("leads", "wanted", "kept"),
    [("abcdef", 4, "abcdef"), ("aabbcc", 4, "abc"), ("aaaaab", 4, "aaab"), ("abcdefghijklmn", 4, "abcdefghijkl")],
)
def test_findings_are_cut_evenly(leads, wanted, kept):
    short = Findings("", [Finding(lead, "") for lead in leads]).abridged(wanted)
    assert ("".join(finding.lead for finding in short.findings), short.n_left_out) == (kept, len(leads) - len(kept))


def sweep(steps):
    """A run of models with these names and recorded steps."""
    networks = (abridged(seed=seed, num_hidden_layers=1) for seed in range(len(steps)))
    models = [logitbook.Model(own, tokenizer(ABRIDGED), name=name) for own, name in zip(networks, steps, strict=True)]
    logitbook.score(["Hi.", "Ho."], models, name="sweep")
    with duckdb.connect("logitbook.duckdb") as connection:
        connection.executemany("UPDATE raw_runs SET step = $2 WHERE model = $1", list(steps.items()))


def drawn(chart):
    """Its points, and whether lines join them."""
    specification = chart.to_dict()
    [points] = specification["datasets"].values()
    return pl.DataFrame(points), any(layer["mark"]["type"] == "line" for layer in specification["layer"])


@pytest.mark.parametrize(
    ("steps", "series", "are_joined"),
    [
        ({"step0": 0, "step20": 20, "step100": 100, "final": None}, {""}, True),
        ({f"{seed}/step{n}": n for seed in "ab" for n in (0, 20, 100)}, {"a/step*", "b/step*"}, True),
        ({"a": 0, "b": 20, "c": 100, "d": 100}, {""}, False),
    ],
)
def test_a_sweep_is_drawn_against_the_steps_that_it_has(steps, series, are_joined):
    sweep(steps)
    points, joined = drawn(logitbook.figures("sweep")["mean-log-probability-by-training-step"])
    assert points["x"].to_list() == [step for step in steps.values() if step is not None]
    assert (set(points["series"]), joined) == (series, are_joined)
    page = logitbook.report().with_name("run-sweep.html").read_text()
    assert ("with no training step on record: final." in page) == ("final" in steps)


def test_models_are_in_natural_order_and_the_last_is_the_baseline():
    names = [f"step{n}" for n in (100, 200, 500, 1000, 2000)]
    sweep(dict.fromkeys(names))
    folder = logitbook.report().parent
    index, own, versus = ((folder / f"{name}.html").read_text() for name in ("index", "run-sweep", "versus-sweep"))
    assert re.findall(r"<b>(step\d+)</b>", index) == re.findall(r"<b>(step\d+)</b>", own) == names
    assert re.findall(r"<td>(step\d+)", index) == names * 2
    assert drawn(logitbook.figures("sweep")["mean-log-probability"])[0]["line"].to_list() == names
    assert re.findall(r"Disagreements of (\w+) and (\w+)", versus) == [(name, "step2000") for name in names[:-1]]


def sized(name, layers):
    if name == "causal":
        return logitbook.Model(abridged(num_hidden_layers=layers), tokenizer(ABRIDGED), name=f"{name}{layers}")
    network = tiny("bert", "AutoModelForMaskedLM", vocab_size=30522, pad_token_id=0, num_hidden_layers=layers)
    return logitbook.Model(network, tokenizer(BERT), name=f"{name}{layers}")


@pytest.mark.parametrize(("study", "figure"), [("score", "mean-log-probability"), ("surprisal", "mean-surprisal")])
def test_masked_models_are_tested_and_drawn_apart(study, figure):
    models = [*(sized("causal", n) for n in (1, 2, 3)), *(sized("masked", n) for n in (1, 2))]
    logitbook.extract(study, ["Hi there.", "Ho."], model=models, name="run")
    versus = logitbook.report().with_name("versus-run.html").read_text()
    pairs = [("causal1", "causal2"), ("causal1", "causal3"), ("causal2", "causal3"), ("masked1", "masked2")]
    assert re.findall(r"Disagreements of (\w+) and (\w+)", versus) == pairs
    assert len(drawn(logitbook.figures("run")[f"{figure}-by-parameters"])[0]) == 3


def test_a_masked_models_surprisal_is_compared_with_another_kinds_only_if_asked():
    models = [sized("causal", 1), sized("causal", 2), sized("masked", 1)]
    logitbook.extract("surprisal", ["Hi there.", "Ho."], model=models, name="run")
    alike, *mixed = logitbook.compare("run").to_dicts()
    assert (alike["b"], alike["p_adjusted"]) == ("causal2", pytest.approx(alike["p"]))
    assert [(row["b"], row["difference"], row["p"]) for row in mixed] == [("masked1", None, None)] * 2
    assert "masked model" in mixed[0]["reason"]

    means = dict(logitbook.sql("SELECT model, avg(surprisal_bits) FROM words GROUP BY model").rows())
    asked = logitbook.compare("run", levels="causal1,masked1")
    assert asked["difference"].item() == pytest.approx(means["causal1"] - means["masked1"])


def test_a_masked_models_score_is_not_called_a_log_probability(model):
    scores = logitbook.score(["Hi there.", "Ho."], [model, sized("masked", 1)], name="run")
    estimates = logitbook.analyze("run")
    assert estimates.select("model", "metric").rows() == [
        ("masked1", "pseudo_logprob"),
        ("masked1", "pseudo_logprob_per_token"),
        ("tiny", "logprob"),
        ("tiny", "logprob_per_token"),
    ]
    mean = scores.filter(model="masked1")["logprob"].mean()
    assert estimates["estimate"][0] == pytest.approx(mean)
    assert f"<b>masked1</b> gives a mean pseudo-log-likelihood of {mean:.2f} nats" in logitbook.report().read_text()
    assert set(contents("report")) == {"index.html", "run-run.html", "logitbook.js"}
