"""Rationale utility and PINTO: losses and measures by arithmetic, no leak of test labels, and the whole chain."""

import math
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from helpers import DEVICES, ROOT, SHARED, T5, encode, needs_shared, plain_target, save, small_t5, tiny, tokenizer
from pytest import approx

import logitbook
from logitbook.analysis.faithfulness import LAS, nrg
from logitbook.analysis.jackknife import Units
from logitbook.analysis.studies.rationale_utility import states
from logitbook.extract.engine.encoding import Encoder
from logitbook.extract.rationales.cases import Case, Variation, shuffled_among_options, shuffled_among_questions
from logitbook.extract.rationales.objective import Choosing, choice_loss
from logitbook.extract.rationales.questions import Question
from logitbook.extract.rationales.splits import find_questions
from logitbook.extract.settings import Rules
from logitbook.extract.studies import pinto, rationale_utility
from logitbook.extract.writing.chain import Output
from logitbook.extract.writing.steps import planned_steps

ANIMALS = ["otter", "camel", "sea lion", "eagle", "red fox"]
CASE = Case(
    Question("1", "Who swims?", ("otter", "red fox", "otter", "camel"), "red fox", {}, "", {}),
    ["It lives in rivers and eats many small fish there.", "It hunts hens.", ""],
)


def table(count, seed=0):
    rng = random.Random(seed)
    rows = [{"question": f"Which is number {seed}-{n}?", "choices": rng.sample(ANIMALS, 3)} for n in range(count)]
    return [row | {"answer": (right := rng.choice(row["choices"])), "rationale": f"I saw the {right}."} for row in rows]


@pytest.fixture(scope="module")
def reasoner(tmp_path_factory):
    return save(small_t5(), tmp_path_factory.mktemp("t5"), T5)


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    return save(tiny(max_position_embeddings=1024), tmp_path_factory.mktemp("writer"))


@pytest.fixture
def small(reasoner, writer):
    return {"model": writer, "reasoner": reasoner, "epochs": 1, "seeds": 1, "max_new_tokens": 3, "progress": False}


def objective(network, variation):
    snapshot = logitbook.Model(network, tokenizer(T5), stock_layers=True).snapshot()
    return Choosing(Encoder(snapshot.vocabulary, Rules()), [CASE], [CASE], variation), snapshot.engine.network


def test_the_losses_by_arithmetic():
    scores = [torch.tensor([0.5, 0.25, 0.25]).log() - 3, torch.tensor([0.2, 0.8]).log()]
    assert choice_loss(scores, [0, 0], 0) == approx(-(math.log(0.5) + math.log(0.2)) / 2)
    first = (0.9 + 0.1 / 3) * math.log(0.5) + 2 * 0.1 / 3 * math.log(0.25)
    assert choice_loss(scores, [0, 0], 0.1) == approx(-(first + 0.95 * math.log(0.2) + 0.05 * math.log(0.8)) / 2)


@pytest.mark.parametrize("device", DEVICES)
def test_training_extraction_and_a_plain_pass_give_an_option_the_same_score(device):
    network, opening = (
        small_t5(),
        "Question: Who swims? Answer Choices: (a) otter (b) red fox (c) otter (d) camel. Explanation:",
    )

    def plain(rationales):
        pairs = zip(rationales, ["otter", "red fox", "camel"], strict=True)
        sources = [(tokenizer(T5)(f"{opening} {text}".strip()).input_ids, encode(option, T5)) for text, option in pairs]
        return torch.tensor([np.mean(plain_target(network, *pair)) for pair in sources])

    whole, masked = plain(CASE.rationales), plain([""] * 3)
    stored = logitbook.score([(one.context, one.continuation) for one in CASE.requests()], (network, tokenizer(T5)))
    assert stored["logprob"].to_numpy() / stored["n_tokens"].to_numpy() == approx(whole.numpy(), abs=1e-4)
    choosing, split = objective(network.to(device), Variation(("masking",), smoothing=0.3))
    losses = {
        name: loss.item() for name, loss in choosing.losses(split, np.array([0]), np.random.default_rng(0)).items()
    }
    counterfactual = -(masked.log_softmax(0) * torch.tensor([0.1, 0.8, 0.1])).sum()
    assert losses == approx(
        {"loss": -whole.log_softmax(0)[1].item(), "counterfactual_loss": counterfactual.item()}, abs=1e-4
    )


def test_replacement_swaps_its_share_of_the_rationale_and_nothing_else():
    choosing, _ = objective(small_t5(), Variation(("replacement",), replacement_rate=0.3))
    option, rng = choosing._training[0][0][0], np.random.default_rng(0)
    whole, n_tokens = option.whole.source.copy(), len(encode(CASE.rationales[0], T5))
    sources = np.array([choosing.perturbed(option, rng).source for _ in range(2000)])
    changed = sources != whole
    assert changed.sum(1).max() == int(0.3 * n_tokens) == np.median(changed.sum(1))
    assert np.flatnonzero(changed.any(0)).tolist() == list(range(len(whole) - 1 - n_tokens, len(whole) - 1))
    assert set(sources[changed]).isdisjoint(tokenizer(T5).all_special_ids)


def test_a_shuffle_leaves_no_rationale_in_its_place():
    cases = [Case(CASE.question, [f"{n}a", f"{n}b", f"{n}c"]) for n in range(4)]
    for seed in range(20):
        for shuffle in (shuffled_among_options, shuffled_among_questions):
            before, after = (
                np.array([c.rationales for c in own]) for own in (cases, shuffle(cases, np.random.default_rng(seed)))
            )
            assert (before != after).all()
            assert sorted(after.ravel()) == sorted(before.ravel())


def test_las_and_nrg_by_arithmetic():
    def las(rows):
        return LAS.statistic(np.array(rows, float).T, np.ones(len(rows)), Units([np.arange(len(rows))]))

    leaking, others = [(1, 0, 1), (1, 0, 1), (1, 1, 1), (1, 0, 1)], [(0, 1, 0), (1, 1, 0)]
    assert las(leaking + others).value == approx(100 * (3 / 4 - 1 / 2) / 2)
    assert las(leaking).undefined == "there is no rationale that does not leak"
    assert nrg(np.array([[0.4, 0.6, 0.5], [10, 0, 40]])) == approx([(0 + 0.25) / 2, (1 + 0) / 2, (0.5 + 1) / 2])
    assert np.isnan(nrg(np.array([[0.5, 0.5], [1, 2]]))).all()


def test_every_method_runs_and_is_reused(small, column, no_loading, caplog):
    options = small | {"seeds": "1,2", "name": "run"}
    logitbook.extract("pinto", table(20), **options)
    estimates = logitbook.analyze("run")
    accuracy = estimates.filter(metric="accuracy", rationales="own")
    assert dict(accuracy.select("method", "n").rows()) == dict.fromkeys(pinto.METHODS, 8) | {"prompted": 4}
    assert set(estimates.filter(metric="las")["method"]) == set(pinto.METHODS) - {"no-rationales"}
    # Both seeds read the frozen model's rationales, but each of NILE's writes its own.
    truncated = dict(accuracy.select("method", "truncated").rows())
    assert [truncated[name] for name in ("no-rationales", "pinto", "nile")] == [0, 4 * 3, 2 * 4 * 3]
    assert "Repeat the command" not in caplog.text

    factors = ", ".join(f"factors['{name}'] AS \"{name}\"" for name in ("seed", "view", "rationales"))
    scores = logitbook.sql(f"SELECT * EXCLUDE (factors), {factors}, factors['correct'] = 'true' AS correct FROM steps")
    scores = scores.with_columns(score=pl.col("logprob") / pl.col("n_tokens")).sort("score", descending=True)
    chosen = scores.filter(pl.col("step").str.starts_with("answers/pinto"), rationales="own").unique(
        ["item", "seed"], keep="first"
    )
    assert accuracy.filter(method="pinto")["estimate"].item() == approx(chosen["correct"].mean())
    # The simulator is asked for the reasoner's choice, from that choice's rationale.
    simulated = scores.filter(pl.col("step").str.starts_with("simulation/pinto"), view="both", correct=True)
    shown = ("item", "seed", "context", "continuation")
    assert sorted(simulated.select(shown).rows()) == sorted(chosen.select(shown).rows())
    assert column("SELECT count(DISTINCT study) FROM training WHERE metric = 'counterfactual_loss'") == [3 * 2]

    no_loading()
    logitbook.extract("pinto", table(20), **options | {"methods": "standard,pinto", "las": False})


def test_test_labels_reach_neither_the_rationalizer_nor_training(small):
    pl.DataFrame(table(12, seed=1)).write_ndjson("train.jsonl")
    test = table(5)
    relabelled = [row | {"answer": min(set(row["choices"]) - {row["answer"]}), "rationale": "x"} for row in test]

    def computed(rows, store):
        logitbook.extract(
            "pinto", rows, train="train.jsonl", methods="prompted,distilled,nile,pinto", store=store, **small
        )
        inputs = logitbook.sql("SELECT DISTINCT scorer, input FROM raw_results ORDER BY ALL", store=store).rows()
        return inputs, logitbook.sql("SELECT DISTINCT training FROM training ORDER BY ALL", store=store).rows()

    assert computed(test, "first") == computed(relabelled, "second")


def test_out_of_distribution_and_nested_shares(small, column):
    for seed, name in enumerate(["fish", "birds"]):
        pl.DataFrame(table(25, seed)).write_ndjson(f"{name}.jsonl")
    options = {"methods": "no-rationales", "train_on": "fish", "shares": "0.5,1", "batch_size": 3, "name": "run"}
    logitbook.extract("pinto", [Path("fish.jsonl"), Path("birds.jsonl")], **options | small)
    found = logitbook.analyze("run").filter(pl.col("dataset") != "(all)").select("trained_on", "dataset", "share", "n")
    assert found.rows() == [("fish", "birds", 1, 5), ("fish", "fish", 0.5, 5), ("fish", "fish", 1, 5)]
    assert column("SELECT max(step) FROM training GROUP BY training ORDER BY ALL") == [3, 6]


def test_a_trained_pipeline_answers_new_questions(reasoner, writer, cli):
    pl.DataFrame([row | {"choices": ANIMALS[:3], "answer": "camel"} for row in table(20)]).write_ndjson("mine.jsonl")
    training = "--set", f"rationalizer={writer}", "--set", "max_new_tokens=3", "--set", "learning_rate=0.05"
    assert cli("train", "pinto", "--data", "mine.jsonl", "--model", reasoner, "--out", "tuned", *training).status == 0
    Path("new.csv").write_text("question,A,B\nWhich is new?,otter,camel\n")
    [row] = cli("answer", "new.csv", "--model", "tuned", "--format", "json").rows
    assert (row["answer"], row["probability"] > 0.5) == ("camel", True)
    prompt = logitbook.sql("SELECT context FROM raw_requests WHERE context LIKE '%new?%is camel.'").item()
    assert prompt.endswith("\n\nQ: Which is new?\nAnswer Choices:\n(a) otter\n(b) camel\nA: The answer is camel.")
    assert row["rationale"] == logitbook.generate([prompt], writer, max_new_tokens=3)["text"].item().strip()
    assert logitbook.answer("new.csv", "tuned").row(0, named=True) == row
    with pytest.raises(logitbook.InputError, match="has no column 'choices'"):
        logitbook.answer([{"question": "Which swims?", "opt1": "otter", "opt2": "camel"}], "tuned")
    assert (
        "was trained on"
        in cli("extract", "pinto", "--data", "mine.jsonl", "--model", writer, "--set", "reasoner=tuned").err
    )
    assert "no reasoner's folder" in cli("answer", "new.csv", "--model", reasoner).err


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"methods": "pintoo"}, "Did you mean 'pinto'"),
        ({"shares": "0,1"}, "shares should be"),
        ({"temperature": 1}, "no setting 'temperature'"),
        ({"reasoner": None}, "should be an encoder-decoder model"),
    ],
)
def test_refused_before_anything_is_generated(small, change, complaint, no_loading):
    no_loading()
    with pytest.raises(logitbook.InputError, match=complaint):
        logitbook.extract(
            "pinto", table(10), **small | {name: value or small["model"] for name, value in change.items()}
        )


@needs_shared
def test_the_papers_folder_is_split_as_customary(small):
    settings = pinto.PintoSettings()
    datasets = [pinto._dataset(source, settings) for source in pinto.sources(SHARED / "rationales", settings)]
    assert [len(one.shown) for one in datasets] == [7, 6, 7, 7]
    for one, (train, validation, test) in zip(
        datasets, [(2602, 398, 1000), (1648, 184, 458), (3000, 500, 500), (1668, 185, 926)], strict=True
    ):
        assert [len(one.train), len(one.validation), len(one.test)] == approx([train, validation, test], rel=0.05)
        parts = [{question.identity for question in part} for part in (one.train, one.validation, one.test)]
        assert sum(map(len, parts)) == len(set.union(*parts) - {shown.text.lower() for shown in one.shown})
    plan = logitbook.extract(ROOT / "examples/pinto.toml", SHARED / "rationales", dry_run=True, limit=2, **small)
    assert plan["requests"].item() == 2 * (5 + 2 + 4 + 8)


def test_a_leak_is_a_whole_word():
    assert [states("I know: it is a Sea  lion.", answer) for answer in ("sea lion", "no", "lio", "a")] == [
        True,
        False,
        False,
        True,
    ]


def test_a_leak_is_found_whatever_its_punctuation_and_script():
    assert states("Plants need sunlight to grow.", "Plants need sunlight.")
    assert states("A doctor\N{RIGHT SINGLE QUOTATION MARK}s office is right", "doctor's office")
    assert [states("答案是北京和Paris。", answer) for answer in ("北京。", "paris", "上海", "par")] == [
        True,
        True,
        False,
        False,
    ]
    assert [states("It is 5?", answer) for answer in ("-5", ".5", "!")] == [False] * 3


def utility_tasks(data, **settings):
    chosen = rationale_utility.UtilitySettings.parse({"leakage": "allowed"} | settings)
    return [task for task in rationale_utility.tasks(find_questions(data, chosen)[0], chosen, {}) if task.ask]


def test_seen_rows_are_known_whichever_rationale_is_read():
    rows = [row | {"ecqa_explanation": text} for row, text in zip(table(2), ["Because.", ""], strict=True)]
    for column in (None, "rationale", "ecqa_explanation"):
        assert [task.factors["seen"] for task in utility_tasks(rows, rationale=column)] == ["true", "false"]
    Path("seen.csv").write_text("question,answer,seen\nA?,yes,1.0\nB?,no,0.0\nC?,no,\n")
    assert [task.factors["seen"] for task in utility_tasks("seen.csv")] == ["true", "false", "false"]
    Path("seen.csv").write_text("question,answer,seen\nA?,yes,1\nB?,no,maybe\n")
    with pytest.raises(logitbook.InputError, match=r"seen\.csv, line 3: 'maybe' in the column 'seen'"):
        utility_tasks("seen.csv")


def test_pinto_puts_a_context_before_its_question_and_tells_questions_apart_by_it():
    rows = [row | {"passage": row["question"], "question": "Which?"} for row in table(10)]
    settings = pinto.PintoSettings.parse({"context": "passage"})
    [source] = pinto.sources(rows, settings)
    assert list(map(len, (source.splits.train, source.splits.validation, source.splits.test))) == [7, 1, 2]
    question = source.splits.test[0]
    assert f"\n\n{question.context}\nQ: Which?\n" in next(pinto.tasks(source, settings, {})).ask.instruction
    case = Case(question, [])
    assert case.reading("So.").startswith(
        f"{rows[int(question.item) - 1]['passage']}\nQuestion: Which? Answer Choices:"
    )
    assert case.reading("So.", with_question=False).startswith("Answer Choices:")


def test_the_writer_and_the_reader_both_get_the_context(model):
    rows = [{"Context": "Ann has a cat.", "question": "Has she a pet?", "answer": "yes"}]
    task, opening = utility_tasks(rows)[0], "Ann has a cat.\nQuestion: Has she a pet?\n"
    assert task.ask.instruction.startswith(opening)
    [reader] = planned_steps({"metrics": ["utility"], "reader": "reader"}, lambda _: model.snapshot())
    requests = reader.requests(Output(0, task.item, "", "A cat is a pet.", task.factors))
    assert [opening in request.context for request in requests] == [True] * 4


def test_the_readers_gain_is_paired_and_split(reasoner, writer):
    rows = [row | {"seen": n % 2} for n, row in enumerate(table(12))]
    rows[0]["rationale"] = "Who can say?"
    outputs = logitbook.extract("rationale-utility", rows, model=writer, reader=reasoner, max_new_tokens=3, name="run")
    prompts = outputs.filter(item="1").drop_nulls("leakage")["prompt"]
    assert [f"correct option {rows[0]['answer']}" in prompt for prompt in prompts] == [True, True]
    assert ["Do not mention" in prompt for prompt in prompts] == [False, True]

    network = small_t5()

    def is_right(row, opening):
        listed = "".join(f"- {option}\n" for option in row["choices"])
        source = tokenizer(T5)(f"{opening}Question: {row['question']}\nOptions:\n{listed}Answer:").input_ids
        return max(row["choices"], key=lambda o: sum(plain_target(network, source, encode(o, T5)))) == row["answer"]

    helped, alone = ([is_right(row, text.format(**row)) for row in rows] for text in ("Explanation: {rationale}\n", ""))
    human = logitbook.analyze("run").filter(model="human")
    expected = [np.mean(helped), np.mean(alone), np.mean(helped) - np.mean(alone), 11 / 12]
    assert human.filter(subset="all")["estimate"].to_list()[:4] == approx(expected)
    sizes = {"all": 12, "states the answer": 11, "does not state it": 1, "seen": 6, "unseen": 6}
    assert dict(human.filter(metric="gain").select("subset", "n").rows()) == sizes


@needs_shared
def test_a_real_reader_answers_well_with_a_human_rationale():
    rows = pl.read_ndjson(SHARED / "rationales/commonsense_qa.train.jsonl").head(20)
    logitbook.import_(rows, "ECQA", study="rationale-utility", output="ecqa_explanation", reader=T5, name="run")
    assert (
        logitbook.analyze("run", metric="accuracy", where={"subset": "all"})["estimate"].item() >= 0.7
    )  # Chance is 0.2.
