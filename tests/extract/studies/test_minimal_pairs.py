import json
import math
import zipfile
from pathlib import Path

import pytest
from helpers import GPT2, SHARED, encode, needs_shared, plain_continuation, serving
from pytest import approx

import logitbook
from logitbook.extract.studies import minimal_pairs
from logitbook.extract.studies.predictions import parse_prediction

CONDITIONS = {"a": ["The cat", "", "sleeps"], "b": ["The cat", "that ran", "sleep"]}


def suite(*formulas, **changes):
    conditions = [
        {"condition_name": name, "regions": [{"region_number": n, "content": text} for n, text in enumerate(texts, 1)]}
        for name, texts in CONDITIONS.items()
    ]
    predictions = [{"type": "formula", "formula": formula} for formula in formulas]
    document = {
        "meta": {"name": "toy"},
        "predictions": predictions,
        "items": [{"item_number": 1, "conditions": conditions}],
    }
    Path("suite.json").write_text(json.dumps(document | changes))
    return "suite.json"


def estimates(name="minimal-pairs", **options):
    return dict(logitbook.analyze(name, **options).select("metric", "estimate").rows())


def test_accuracy_is_strict_and_a_prefix_gets_a_space(model, network):
    rows = [
        {"prefix": "The actor won the", "good": good, "bad": bad}
        for good, bad in [("award", "battle"), ("battle", "award"), ("race", "race")]
    ]
    scores = logitbook.extract("minimal-pairs", rows, model=model)
    assert scores["logprob"][0] == approx(sum(plain_continuation(network, "The actor won the", " award")), abs=1e-4)
    assert estimates() == approx({"accuracy": 1 / 3, "tie_rate": 1 / 3, "logprob_difference": 0})


def test_predictions_are_evaluated_on_region_surprisal(model, network):
    a, b = (
        [-value / math.log(2) for value in plain_continuation(network, "", text)]
        for text in ("The cat sleeps", "The cat that ran sleep")
    )
    formulas = {
        "(1;%a%) = (1;%b%)": 1,
        "(1;%a%) < (1;%b%)": 0,
        "(2;%a%) = 0": 1,
        f"(*;%b%) - (1;%b%) - (3;%b%) = {b[2] + b[3]:.5f}": 1,
        f"[(3;%a%) > {a[2] + 0.01:.5f}] | [(3;%a%) + -1 < {a[2]:.5f}]": 1,
        "((2;%b%) > 0) & ((2;%b%) < 0)": 0,
    }
    logitbook.extract("minimal-pairs", suite(*formulas), model=model)
    assert estimates() == {"accuracy": 0} | {f"prediction_{n}": held for n, held in enumerate(formulas.values(), 1)}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("__import__('os').getpid() > 0", "cannot read"),
        ("(1;%a%)", "cannot read"),
        ("(1;%a%) < ", "cannot read"),
        ("(" * 900 + "1 < 2" + ")" * 900, "cannot read"),
        ("(9;%a%) < (1;%b%)", "item 1: a prediction needs region 9"),
        ("(1;%c%) < (1;%b%)", "region 1 of 'c'"),
    ],
)
def test_bad_predictions(formula, message, model):
    with pytest.raises(logitbook.InputError, match=message):
        logitbook.extract("minimal-pairs", suite(formula), model=model)


@needs_shared
def test_a_real_syntaxgym_suite(model, network):
    path = SHARED / "prompting/syntaxgym_original"
    logitbook.extract("minimal-pairs", path, model=model)

    held = []
    for item in json.loads((path / "number_prep.json").read_text())["items"]:
        verb = {}
        for condition in item["conditions"]:
            texts = [region["content"] for region in condition["regions"]]
            logprobs = plain_continuation(network, "", " ".join(texts[:6]))
            verb[condition["condition_name"]] = sum(logprobs[len(encode(" ".join(texts[:5]))) :])
        held.append(all(verb[f"match_{number}"] > verb[f"mismatch_{number}"] for number in ("sing", "plural")))
    table = logitbook.analyze("minimal-pairs")
    assert table.select("dataset", "n").rows() == [("number_prep", 19), ("subordination", 23), ("(all)", 42)]
    assert table["estimate"][0] == approx(sum(held) / 19)


@needs_shared
def test_gpt2_on_real_blimp_files():
    logitbook.extract("minimal-pairs", SHARED / "prompting/blimp_original", model=GPT2, limit=60)
    table = logitbook.analyze("minimal-pairs").filter(metric="accuracy")
    assert table["n"].to_list() == [60, 60, 60, 60, 240]
    assert table.filter(dataset="anaphor_gender_agreement")["ci_low"].item() > 0.85
    assert logitbook.analyze("minimal-pairs", by="field")["field"].unique().sort().to_list() == [
        "morphology",
        "semantics",
        "syntax",
    ]


def test_blimp_is_fetched_once_when_no_data_is_given(model, monkeypatch, tmp_path):
    pair = {"sentence_good": "Cats purr.", "sentence_bad": "Cats purrs.", "UID": "toy", "pairID": "0"}
    with zipfile.ZipFile("blimp.zip", "w") as archive:
        archive.writestr(f"blimp-{minimal_pairs.BLIMP_COMMIT}/data/toy.jsonl", json.dumps(pair))
    with serving(tmp_path) as address:
        monkeypatch.setattr(minimal_pairs, "BLIMP_URL", f"{address}/blimp.zip")
        first = logitbook.extract("minimal-pairs", model=model)
    assert first.select("dataset", "item", "member").rows() == [("toy", "0", "good"), ("toy", "0", "bad")]
    assert logitbook.extract("minimal-pairs", model=model).equals(first)


@pytest.mark.parametrize(
    ("formula", "tree"),
    [
        ("1<2 | 3<4 & 5<6", ["&", ["|", ["<", 1, 2], ["<", 3, 4]], ["<", 5, 6]]),
        ("1<2 | [3<4 & 5<6]", ["|", ["<", 1, 2], ["&", ["<", 3, 4], ["<", 5, 6]]]),
        ("[1<2 | 3<4] & 5<6 & 7<8", ["&", ["|", ["<", 1, 2], ["<", 3, 4]], ["<", 5, 6], ["<", 7, 8]]),
    ],
)
def test_and_and_or_bind_alike_as_in_syntaxgym(formula, tree):
    assert parse_prediction(formula, None).tree == tree
