import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SHARED, needs_shared, plain_continuation
from pytest import approx

import logitbook

OPTIONS = ["red", "light green", "blue"]


def right_answers(rows, model, **settings):
    scores = logitbook.extract("multiple-choice", rows, model=model, pmi=False, **settings)
    return scores.filter(correct=True)["continuation"].to_list()


@pytest.mark.parametrize(
    "options",
    [
        {"choices": OPTIONS},
        {"choices": "red | light green | blue"},
        {"choices": str(OPTIONS)},
        {"choices": str(np.array(OPTIONS))},
        {"options": {"label": ["A", "B", "C"], "text": OPTIONS}},
        {"choices": [{"label": label, "text": text} for label, text in zip("ABC", OPTIONS, strict=True)]},
        dict(zip(["A", "B", "C", "D"], [*OPTIONS, ""], strict=True)),
        dict(zip(["Option 1", "Option 2", "Option 3"], OPTIONS, strict=True)),
    ],
)
def test_ways_to_write_options(options, model):
    assert right_answers([{"question": "Grass?", **options, "answer": "b"}], model) == [" light green"]


@pytest.mark.parametrize("answers", [("red", "Blue"), ("A", "(c)"), (0, 2), (1, 3)])
def test_ways_to_write_answers(answers, model):
    assert right_answers([{"question": "?", "choices": OPTIONS, "answer": a} for a in answers], model) == [
        " red",
        " blue",
    ]


def test_an_ambiguous_or_impossible_answer_is_refused(model):
    rows = [{"question": "?", "choices": OPTIONS, "answer": 1}]
    with pytest.raises(logitbook.InputError, match="from-0 or from-1"):
        right_answers(rows, model)
    assert right_answers(rows, model, answer_format="from-1") == [" red"]
    with pytest.raises(logitbook.InputError, match="row 2: the answer 'mauve' names none"):
        right_answers([*rows, {**rows[0], "answer": "mauve"}], model)


def test_all_four_scores_come_from_one_extraction(model, network):
    path = ROOT / "examples/questions.csv"
    logitbook.extract("multiple-choice", path, model=model)

    wins = {"sum": [], "per-token": [], "per-byte": [], "pmi": []}
    for row in csv.DictReader(path.read_text().splitlines()):
        scores = []
        for option in (row[letter] for letter in "ABC"):
            own = plain_continuation(network, f"Question: {row['question']}\nAnswer:", " " + option)
            prior = sum(plain_continuation(network, "Answer:", " " + option))
            scores.append([sum(own), np.mean(own), sum(own) / len(option.encode()), sum(own) - prior])
        for name, best in zip(wins, np.argmax(scores, 0), strict=True):
            wins[name].append("ABC"[best] == row["answer"])
    found = logitbook.analyze("multiple-choice").filter(metric="accuracy")
    assert dict(found.select("scoring", "estimate").rows()) == approx(
        {name: np.mean(won) for name, won in wins.items()}
    )
    assert found["estimate"].n_unique() > 1
    assert logitbook.analyze("multiple-choice", where={"scoring": "pmi"})["scoring"].unique().to_list() == ["pmi"]


def test_a_study_file_crosses_templates_and_factors(model):
    scores = logitbook.extract(ROOT / "examples/questions.toml", model=model).filter(
        item="1", given="question", option=0
    )
    assert scores.select("instruction", "template", "context").rows() == [
        ("none", "labelled", "Question: What do bees make from nectar?\nAnswer:"),
        ("none", "bare", "What do bees make from nectar?"),
        ("brief", "labelled", "Answer in a few words.\nQuestion: What do bees make from nectar?\nAnswer:"),
        ("brief", "bare", "Answer in a few words.\nWhat do bees make from nectar?"),
    ]
    assert logitbook.analyze("questions", where={"scoring": "sum"}).filter(metric="accuracy")["n"].to_list() == [12] * 4
    assert logitbook.analyze("questions", by="topic").select("n", "n_clusters").unique().rows() == [(24, 6)]


def test_a_mistake_in_a_study_file_names_the_file(model):
    Path("mine.toml").write_text('study = "multiple-choice"\n[templats]\na = "{question}"')
    with pytest.raises(logitbook.InputError, match=r"mine\.toml: .*Did you mean 'templates'"):
        logitbook.extract("mine.toml", model=model)


@needs_shared
def test_real_files(model):
    files = [SHARED / f"rationales/{name}.validation.jsonl" for name in ("commonsense_qa", "openbookqa", "qasc")]
    logitbook.extract("multiple-choice", files, model=model, limit=5)
    assert logitbook.analyze("multiple-choice", where={"scoring": "sum"}).filter(metric="accuracy")["n"].to_list() == [
        5,
        5,
        5,
        15,
    ]


def test_a_named_passage_comes_before_the_question_and_other_columns_are_no_options(model):
    rows = [{"i": 7, "passage": "It rained.", "question": "Wet?", "A": "yes", "B": "no", "answers": "A"}]
    scores = logitbook.extract("multiple-choice", rows, model=model, context="passage", answer="answers", pmi=False)
    context = "It rained.\nQuestion: Wet?\nAnswer:"
    assert scores.select("context", "continuation").rows() == [(context, " yes"), (context, " no")]


def test_a_crossed_factor_cannot_take_a_name_of_the_studys_own(model):
    with pytest.raises(logitbook.InputError, match="'option'"):
        logitbook.extract("multiple-choice", ROOT / "examples/questions.csv", model=model, factors={"option": [1, 2]})


def test_a_gap_in_the_options_letters_is_refused(model):
    rows = [{"question": "Which?", "A": "this", "B": "that", "D": "neither", "answer": "A"}]
    with pytest.raises(logitbook.InputError, match=r"skip from 'B' to 'D'.*choices=A,B,D"):
        logitbook.extract("multiple-choice", rows, model=model)


@pytest.mark.parametrize(
    "choices",
    [
        [{"id": "b", "text": "Pike"}, {"id": "a", "text": "Owls"}],
        {"Pike": 1, "Owls": 0},
        {"4": 1, "5": 0},
        {"choices": ["Pike", "Owls"], "labels": [1, 0]},
    ],
    ids=str,
)
def test_objects_are_never_scored_as_options(choices, model):
    with pytest.raises(logitbook.InputError, match="row 1: the options should be a list of texts"):
        logitbook.extract("multiple-choice", [{"question": "Who?", "choices": choices, "answer": "b"}], model=model)


def test_objects_in_the_options_columns_are_refused(model):
    with pytest.raises(logitbook.InputError, match="'A'"):
        logitbook.extract(
            "multiple-choice", [{"question": "Who?", "A": {"id": 1}, "B": "Owls", "answer": "B"}], model=model
        )


def test_the_hubs_options_as_pandas_saves_them(model):
    choices = {"text": np.array(["Pike", "An array(s)"], object), "label": np.array(["B", "A"], object)}
    pd.DataFrame([{"question": "Who?", "choices": choices, "answerKey": "A"}]).to_csv("arc.csv", index=False)
    scores = logitbook.extract("multiple-choice", "arc.csv", model=model, pmi=False)
    assert scores.select("continuation", "correct").rows() == [(" Pike", False), (" An array(s)", True)]
