import pytest
from helpers import tiny, tokenizer
from pytest import approx

import logitbook

PAIRS = [
    {"frame": number // 5, "metric": number % 2, "good": f"{number} cats purr.", "bad": f"{number} cats hum."}
    for number in range(20)
]


def test_models_are_compared_on_shared_items(model, caplog):
    logitbook.extract("minimal-pairs", PAIRS, model=model, name="run")
    other = logitbook.Model(tiny(seed=1), tokenizer(), name="other")
    logitbook.extract("minimal-pairs", PAIRS, model=other, name="run", limit=12)

    shared = logitbook.analyze("run").filter(metric="logprob_difference")
    assert shared.select("model", "n", "coverage").rows() == [("other", 12, 1), ("tiny", 12, 0.6)]
    assert "complete and alike for every model" in caplog.text
    by_hand = logitbook.sql("""SELECT 2 * avg(if(member = 'good', logprob, -logprob)) FROM scores
        WHERE model = 'tiny' AND item IN (SELECT item FROM scores WHERE model = 'other')""")
    assert shared["estimate"][1] == approx(by_hand.item())
    assert logitbook.analyze("run", items="own").filter(metric="accuracy")["n"].to_list() == [12, 20]
    assert "have not all done the same trials" in logitbook.report().with_name("run-run.html").read_text()


def test_clusters_and_factors(model):
    logitbook.extract("minimal-pairs", PAIRS, model=model, name="run")
    assert logitbook.analyze("run", cluster="frame").select("n", "n_clusters").unique().rows() == [(20, 4)]
    assert logitbook.analyze("run", by=["metric"])["factor_metric"].to_list() == [0, 0, 0, 1, 1, 1]
    for name, options, message in [
        ("rum", {}, "Did you mean 'run'"),
        ("run", {"by": "fame"}, "Did you mean 'frame'"),
        ("run", {"by": "member"}, "constant within a trial"),
        ("run", {"where": {"frame": 9}}, "no frame '9'"),
        ("run", {"clutser": "frame"}, "Did you mean 'cluster'"),
    ]:
        with pytest.raises(logitbook.InputError, match=message):
            logitbook.analyze(name, **options)


def test_a_missing_label_is_no_class():
    table = {
        "id": range(5),
        "label": ["none", "none", "for", "for", "NA"],
        "said": ["none", "none", "for", "for", "for"],
    }
    found = logitbook.analyze(table, value="label,said", metric="balanced_accuracy")
    assert found.select("estimate", "n").row(0) == (1, 4)
    assert logitbook.analyze(table, value="id", where={"item": 3})["estimate"].item() == 3


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_runs_factor_named_like_a_pattern_splits_its_estimates_and_its_page(model, name):
    rows = [{"good": one["good"], "bad": one["bad"], name: "ab"[one["metric"]]} for one in PAIRS[:4]]
    logitbook.extract("minimal-pairs", rows, model=model, name="run")
    assert logitbook.analyze("run", by=name, metric="accuracy")[f"factor_{name}"].to_list() == ["a", "b"]
    assert f"Differences by {name}" in logitbook.report().with_name("run-run.html").read_text()


def test_a_factor_that_differs_within_a_trial_is_named_with_a_way_to_analyse_it(model):
    logitbook.extract("minimal-pairs", PAIRS[:4], model=model, name="run")
    with pytest.raises(logitbook.InputError, match=r"'member' differs .* --value logprob") as refusal:
        logitbook.analyze("run", by="frame,member")
    found = logitbook.analyze(str(refusal.value).split('"')[1], value="logprob", by="frame,member")
    assert found.select("member", "n").rows() == [("bad", 4), ("good", 4)]


@pytest.mark.parametrize("name", ["model", "Run"])
def test_a_factor_may_be_named_like_a_fixed_column(model, name, caplog):
    rows = [{"id": n // 2, name: ["human", "machine"][n % 2], "text": f"{n**3} cats."} for n in range(6)]
    scores, own = logitbook.score(rows, model, name="run")["logprob"].to_numpy().reshape(3, 2), f"factor_{name}"
    for by in (name, own):
        found = logitbook.analyze("run", by=by, metric="logprob")
        assert found.select("model", own).rows() == [("tiny", "human"), ("tiny", "machine")]
        assert found["estimate"].to_list() == approx(scores.mean(0))
    assert logitbook.analyze("run", where={own: "human"})["estimate"][0] == approx(scores[:, 0].mean())
    assert logitbook.compare("run", between=own)["difference"].item() == approx(scores.mean(0) @ [1, -1])
    with pytest.raises(logitbook.InputError, match="needs two levels"):
        logitbook.compare("run", between=name)
    assert f"The data's column is {own}" in caplog.text


def test_a_factor_may_be_named_like_a_choice_in_the_analysis(model):
    rows = [{"question": f"{n}?", "options": ["a", "b"], "answer": "a", "scoring": n % 2} for n in range(4)]
    logitbook.extract("multiple-choice", rows, model=model, name="run")
    found = logitbook.analyze("run", by="factor_scoring", where={"scoring": "sum"}, metric="accuracy")
    assert found.select("factor_scoring", "scoring", "n").rows() == [(0, "sum", 2), (1, "sum", 2)]
