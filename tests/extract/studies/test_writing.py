"""The studies of generated text, from data to estimates."""

import json
import os
import re
from pathlib import Path

import duckdb
import polars as pl
import pytest
import torch
import transformers
from helpers import (
    BERT,
    ROOT,
    SHARED,
    SMOL_CHAT,
    needs_shared,
    plain_continuation,
    save,
    scripted,
    serving,
    tiny,
    tokenizer,
)
from pytest import approx

import logitbook
from logitbook.analysis.runs import Run
from logitbook.analysis.text.constraints import produced
from logitbook.analysis.text.imported import of_the_same_items
from logitbook.analysis.text.outputs import _ASKED
from logitbook.extract.models.kinds import Style
from logitbook.extract.models.label import Label
from logitbook.extract.studies import content_control, generate, numerical_planning, paraphrase
from logitbook.extract.studies.planning_items import Cut, cuts
from logitbook.extract.writing import instruments, judges, procedure, published
from logitbook.extract.writing.chain import Chain
from logitbook.extract.writing.importing import read_outputs
from logitbook.extract.writing.plan import Plan
from logitbook.extract.writing.settings import WritingSettings
from logitbook.store.text.units import COUNTERS

EXAMPLES = ROOT / "examples"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUICK = {"max_new_tokens": 4, "progress": False}


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    network = tiny(max_position_embeddings=1024)
    return logitbook.Model(save(network, tmp_path_factory.mktemp("roomy")), name="base", device="cpu")


@pytest.fixture(scope="module")
def chatty():
    network = tiny(max_position_embeddings=1024, vocab_size=49152, bos_token_id=1, eos_token_id=2)
    return logitbook.Model(network, tokenizer(SMOL_CHAT), name="chat")


@pytest.mark.parametrize("units", ["words", "syllables", "sentences", "paragraphs"])
def test_planning_items_have_a_solution_and_no_demonstration_gives_it_away(roomy, units):
    texts = pl.read_csv(EXAMPLES / "stories.csv")["text"].to_list()
    corpus = [re.sub(r"\. ", ".\n\n", f"{text} {other}") for text, other in zip(texts, texts[::-1], strict=True)]
    options = {"units": units, "counts": "2,3", "items": 3, "shots": "0,2", **QUICK}
    outputs = logitbook.extract("numerical-planning", corpus, model=roomy, **options)
    assert len(outputs) == 2 * 3 * 3 * 2
    for row in outputs.filter(constraint="last-word").iter_rows(named=True):
        ends = [match.end() for text in corpus for match in re.finditer(re.escape(row["prefix"]), text)]
        rests = [text[end:stop] for text in corpus for end in ends for stop in range(end, len(text) + 1)]
        assert any(rest.endswith(row["last_word"]) and COUNTERS[units](rest) == row["count"] for rest in rests)
        assert row["prompt"].count(f"##Prefix: {row['prefix']}\n") == (row["shots"] > 0)
        assert row["prompt"].count("##Explanation:") == row["shots"]


def test_one_prompt_without_random_draws_is_one_observation(roomy):
    options = {"counts": "2,3", "items": 5, "shots": "0", "constraints": "count", "model": roomy, **QUICK}
    logitbook.extract("numerical-planning", EXAMPLES / "stories.csv", name="run", decoders="greedy,nucleus", **options)
    assert logitbook.analyze("run", metric="mse").select("decoder", "n").rows() == [("greedy", 2), ("nucleus", 10)]


def test_each_style_of_model_gets_its_own_wording_and_they_pair_by_item(roomy, chatty):
    rows = [{"prompt": f"Ann had {n} otters.", "continuation": "They swam. They swam."} for n in range(5)]
    options = {"decoders": "greedy,nucleus", "encoder": "none", "name": "run", **QUICK}
    outputs = logitbook.extract("stories", rows, model=[roomy, chatty], **options)
    first = outputs.filter(item="1").unique("model", maintain_order=True)
    asked = "Please continue writing this story within 4 very short sentences: Ann had 0 otters."
    assert first.select("model", "prompt").rows() == [
        ("base", rows[0]["prompt"]),
        ("chat", asked),
        ("human", rows[0]["prompt"]),
    ]
    assert json.loads(first["messages"][1]) == [{"role": "user", "content": asked}]

    estimates = logitbook.analyze("run", metric="rep_2")
    assert estimates.filter(model="human").select("estimate", "truncated").rows() == [(approx(100 / 3), 0)]
    assert estimates.filter(model="base")["truncated"].to_list() == [5, 5]
    differences = logitbook.compare("run", baseline="human", metric="words")
    assert sorted(differences.select("a", "decoder", "estimate_b", "n").rows()) == [
        (model, decoder, 4, 5) for model in ("base", "chat") for decoder in ("greedy", "nucleus")
    ]


def test_coherence_is_the_cosine_of_mean_pooled_embeddings():
    texts = ["The otter swam.", "It caught a fish in the river.", "Taxes are due."]
    rows = [{"prefix": texts[0], "output": text} for text in [texts[1], f"the otter swam, {texts[2]}", texts[0]]]
    logitbook.import_(rows, "them", study="stories", name="run")
    encoder, own = transformers.AutoModel.from_pretrained(MINILM), tokenizer(MINILM)
    with torch.no_grad():
        vectors = torch.cat([encoder(**own(text, return_tensors="pt"))[0].mean(1) for text in texts])
    [row] = logitbook.analyze("run", metric="coherence").iter_rows(named=True)
    assert row["estimate"] == approx(float(torch.cosine_similarity(vectors[:1], vectors[1:]).mean()), abs=1e-4)
    assert (row["n"], row["empty"]) == (2, 1)


def test_the_syntax_prompt_holds_the_models_own_explanation():
    network, own = scripted("\n\n", " It", " asks", "\n")
    network.config.max_position_embeddings = 1024
    options = {"shots": "0,1", "model": (network, own), "name": "run", "progress": False}
    outputs = logitbook.extract("paraphrase", EXAMPLES / "paraphrases.csv", **options)
    row = pl.read_csv(EXAMPLES / "paraphrases.csv").row(0, named=True)
    prompts = dict(outputs.filter(item="1", shots=0).select("method", "prompt").rows())
    assert prompts["direct"] == f"Paraphrase {row['source']}\nAnswer:"
    assert f"syntactic structure from {row['exemplar']};" in prompts["exemplar"]
    assert "structure of (ROOT (S (SBAR) (,) (NP) (VP) (.))). It asks Please only" in prompts["syntax"]
    assert not outputs.filter(pl.col("prompt").str.contains(pl.col("reference"), literal=True))["item"].to_list()
    copying = logitbook.analyze("run", metric="copy_rate").group_by("model").agg(pl.mean("estimate")).sort("model")
    assert copying.rows() == [("LlamaForCausalLM", 0), ("copy", 1)]


def test_shards_that_were_explained_in_other_words_are_completed_with_one_set_of_prompts(model, monkeypatch, column):
    def extract(explanation, **place):
        monkeypatch.setattr(Chain, "generate", lambda _, __, ___, asks, *rest: [(explanation, False)] * len(asks))
        asked = {"methods": "syntax", "shots": 0, "limit": 2, "max_new_tokens": 1, "progress": False}
        logitbook.extract("paraphrase", EXAMPLES / "paraphrases.csv", model=model, **asked, **place)

    extract("It asks.", store="first", shard=(1, 2))
    extract("It tells.", store="second", shard=(2, 2))
    logitbook.merge("first", "second")
    assert column("SELECT n_requests - n_stored FROM runs WHERE model = 'tiny'") == [1]
    extract("It tells.")
    assert column("SELECT contains(prompt, 'It asks.') FROM generations WHERE model = 'tiny'") == [True, True]


@pytest.mark.skipif("NLTK_DATA" not in os.environ, reason="the parser's model is not installed")
def test_the_parsers_trees_are_stored(column):
    pytest.importorskip("bllipparser")
    row = {"source": "x", "reference": "The dog slept.", "exemplar": "Did the cat eat?", "output": "A man ran."}
    logitbook.import_([row], "them", study="paraphrase", parser="bllip", name="run")
    assert column("SELECT text FROM steps")[0] == "(ROOT (S (NP (DT A) (NN man)) (VP (VBD ran)) (. .)))"
    assert logitbook.analyze("run", metric="ted_r,ted_e")["estimate"].to_list() == [0, 2]


def test_a_missing_parser_gives_its_command_before_anything_is_generated(folder, no_loading, monkeypatch):
    monkeypatch.setattr("logitbook.store.errors.find_spec", lambda name: None)
    no_loading()
    with pytest.raises(logitbook.LogitbookError, match="pip install bllipparser"):
        logitbook.extract("paraphrase", EXAMPLES / "paraphrases.csv", model=folder, parser="bllip")


def classifier(labels, folder):
    options = {"vocab_size": 30522, "pad_token_id": 0, "id2label": dict(enumerate(labels))}
    network = tiny("bert", "AutoModelForSequenceClassification", **options)
    return network, save(network, folder, BERT)


REVIEWS = [
    {"stars": stars, "output": text} for stars, text in enumerate(["Awful.", "Poor one", "Fine", "", "Great!"], 1)
]


@torch.no_grad()
@pytest.mark.parametrize("kind", ["classifier", "entailment", "prompted"])
def test_a_judges_scores_and_verdicts(kind, network, folder, column, tmp_path):
    texts, stars, own = [row["output"] for row in REVIEWS if row["output"]], "12345", tokenizer(BERT)
    if kind == "classifier":
        judge, path = classifier(["5 stars", "4 stars", "3 stars", "2 stars", "1 star"], tmp_path / "judge")
        expected = [judge(**own(text, return_tensors="pt")).logits[0].flip(0).tolist() for text in texts]
    elif kind == "entailment":
        judge, path = classifier(["contradiction", "entailment", "neutral"], tmp_path / "judge")
        pairs = [[own(text, f"This is a {n}-star review.", return_tensors="pt") for n in stars] for text in texts]
        expected = [[float(judge(**pair).logits[0, 1]) for pair in row] for row in pairs]
    else:
        path, opening = folder, "Classify each text. Stars is one of: 1, 2, 3, 4, 5.\n\n"
        expected = [
            [sum(plain_continuation(network, f"{opening}Text: {t}\nStars:", f" {n}")) for n in stars] for t in texts
        ]
    logitbook.import_(REVIEWS, "them", study="content-control", judge=path, fluency="none", name="run")
    assert column("SELECT coalesce(value, logprob) FROM steps") == approx(
        [v for row in expected for v in row], abs=1e-3
    )
    right = sum(row.index(max(row)) + 1 == wanted for row, wanted in zip(expected, [1, 2, 3, 5], strict=True))
    assert logitbook.analyze("run", metric="success").select("estimate", "n", "empty").rows() == [(right / 5, 5, 1)]


def test_a_classifier_without_the_classes_is_refused(tmp_path):
    _, path = classifier(["POSITIVE", "NEGATIVE"], tmp_path / "judge")
    with pytest.raises(logitbook.InputError, match=r"no label for the class '1'.*POSITIVE"):
        logitbook.import_(REVIEWS, "them", study="content-control", judge=path)


def test_the_judge_is_tested_on_examples_that_it_is_not_shown(roomy, tmp_path, column):
    path = save(tiny(max_position_embeddings=1024), tmp_path / "judge")
    options = {"tasks": "sentiment", "items": 2, "judge": path, "fluency": "none", "name": "run", **QUICK}
    logitbook.extract("content-control", model=roomy, **options)
    sizes = logitbook.analyze("run", metric="success").select("model", "shots", "n").rows()
    assert sizes == [("base", 0, 10), ("base", 5, 10), ("labelled examples", None, 45)]
    for prompt in column("SELECT DISTINCT context FROM steps"):
        assert len(set(re.findall("Text: .*", prompt))) == 6


def test_steps_resume_and_a_new_step_regenerates_nothing(roomy, network, folder, monkeypatch, no_loading, caplog):
    prompts, options = ["Otters", "The soup"], {"name": "run", **QUICK}
    outputs = logitbook.generate(prompts, roomy, **options)["text"].str.strip_chars()
    options |= {"metrics": "fluency", "fluency": folder}
    with monkeypatch.context() as killed:
        killed.setattr(procedure.Procedure, "take_steps", lambda self: None)
        logitbook.generate(prompts, roomy, **options)
    assert logitbook.analyze("run")["metric"].to_list() == ["words"]
    assert "the step fluency is unfinished for base" in caplog.text

    monkeypatch.setattr("logitbook.extract.generation.pipeline.generate", lambda *_: pytest.fail("it generated again"))
    logitbook.generate(prompts, roomy, **options)
    nats = -torch.tensor([value for text in outputs for value in plain_continuation(network, "", text)])
    assert logitbook.analyze("run", metric="perplexity")["estimate"].item() == approx(
        float(nats.mean().exp()), rel=1e-3
    )
    no_loading()
    logitbook.generate(prompts, roomy, **options)
    assert logitbook.sql("SELECT model FROM models").rows() == [("base",)]


@pytest.mark.parametrize("imports_first", [False, True])
def test_imported_outputs_join_a_run_and_follow_its_items(roomy, imports_first):
    file, options = EXAMPLES / "paraphrases.csv", {"name": "run", "progress": False}
    steps = [
        lambda: logitbook.extract("paraphrase", file, model=roomy, methods="direct", shots=0, limit=3, **options),
        lambda: logitbook.import_(file, "people", study="paraphrase", output="reference", **options),
    ]
    for step in steps[:: -1 if imports_first else 1]:
        step()
    found = logitbook.analyze("run", metric="bleu")
    assert found.select("model", "n").rows() == [("base", 3), ("copy", 3), ("people", 3)]
    assert found["estimate"][-1] == approx(100)
    assert logitbook.analyze("run", metric="bleu", items="own")["n"][-1] == 8

    logitbook.import_(file, "people", study="paraphrase", output="source", **options)  # It replaces the first.
    assert logitbook.analyze("run", metric="copy_rate")["estimate"][-1] == 1
    with pytest.raises(logitbook.InputError, match="--study paraphrase"):
        logitbook.import_(file, "people", output="source", **options)


def test_a_study_file_crosses_templates_with_decoders(roomy):
    outputs = logitbook.extract(EXAMPLES / "keywords.toml", model=roomy, **QUICK)
    cells = outputs.group_by("template", "decoder", "temperature").len().sort("template", "decoder").rows()
    assert cells == [
        (template, *rest) for template in ("plain", "polite") for rest in [("greedy", 0, 6), ("warm", 0.7, 12)]
    ]
    found = logitbook.analyze("keywords", metric="keyword_coverage")
    assert found["n_clusters"].to_list() == [6] * 4


@needs_shared
@pytest.mark.parametrize(
    ("study", "requests"),
    [
        ("numerical-planning", 5400),
        ("content-control", 2 * (750 + 992)),
        ("stories", 5 * 1404),
        ("paraphrase", 2 * (5400 - 79)),
    ],
)
def test_the_papers_folder(study, requests, roomy, folder, no_loading):
    steps = {"content-control": {"judge": folder, "fluency": "none"}, "stories": {"encoder": "none"}}.get(study, {})
    no_loading()
    plan = logitbook.extract(study, SHARED / "generation", model=roomy, dry_run=True, **steps)
    assert plan.select("requests", "overflows").rows() == [(requests, 0)]


def test_published_data_is_fetched_from_its_origin(roomy, monkeypatch, tmp_path):
    served = {published._ROC: "A title\tAnn ran. She fell. It hurt.\n"}
    for split in ("test", "valid"):
        served |= {
            f"{published._PARAPHRASES}/data/quora/{split}_{side}.txt": f"{split} {side}\n" for side in ("src", "trg")
        }
    for path, text in served.items():
        (file := Path("origin", path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    with serving(tmp_path / "origin") as address:
        monkeypatch.setattr(published, "GITHUB", address)
        stories = logitbook.extract(
            "stories", model=roomy, datasets="roc_stories", encoder="none", decoders="greedy", **QUICK
        )
        pairs = logitbook.extract("paraphrase", model=roomy, datasets="qqp_pos", shots=1, **QUICK)
    assert stories.select("prompt", "text").row(1) == ("Ann ran.", "She fell. It hurt.")
    assert pairs["prompt"][0] == "Paraphrase valid src\nAnswer: valid trg\n\nParaphrase test src\nAnswer:"


@needs_shared
def test_paraphrase_demonstrations_come_from_the_training_file_and_never_hold_the_answer(roomy, cli):
    file, settings = SHARED / "generation", paraphrase.ParaphraseSettings(shots="5", datasets="qqp_pos")
    [source] = paraphrase.sources(file, settings)
    training = set(source.train.cells["reference"].to_pylist())
    for task in (task for task in paraphrase.tasks(source, settings, {}) if task.ask):
        assert all(task.factors["reference"] != answer for _, answer in task.ask.demonstrations)
        assert task.factors["method"] != "direct" or {answer for _, answer in task.ask.demonstrations} <= training
    with pytest.raises(logitbook.InputError, match="has no exemplar for the method exemplar"):
        logitbook.extract("paraphrase", file, model=roomy, train=file / "qqp_pos.validation.jsonl")


def test_a_users_columns_are_never_taken_for_the_studys_own(roomy):
    tree, options = "(ROOT (S (NP) (VP)))", {"model": roomy, "shots": 0, "name": "run", **QUICK}
    own = {"reference_parse": tree, "output_parse": tree, "references": "Smith 2020"}
    rows = [{"source": f"a {n}", "reference": f"b {n}", "method": n % 2, "decoder": n, **own} for n in range(4)]
    logitbook.extract("paraphrase", rows, **options)
    estimates = logitbook.analyze("run")
    assert "ted_r" not in estimates["metric"]
    assert estimates.filter(model="copy", metric="rouge_1").select("method", "estimate", "n").rows() == [(None, 50, 4)]


def test_an_imported_story_is_not_its_own_prefix():
    rows = [{"prompt": "Ann ran.", "text": " ".join(["word"] * 40)}]
    assert (
        logitbook.import_(rows, "them", study="stories", output="text", encoder="none")["prefix"].item() == "Ann ran."
    )


def test_each_import_is_measured_as_it_was_asked_to_be():
    rows = [{"output": "<think>5?</think> It is 4 or four", "answer": ["4", "vier"], "keywords": "four, five"}] * 2
    logitbook.import_(rows, "b", name="run", pattern=r"\d")
    logitbook.import_(rows, "a", name="run", pattern="four", metrics="exact_match,coverage")
    found = logitbook.analyze("run", metric="exact_match,keyword_coverage").select("model", "metric", "estimate").rows()
    assert found == [("a", "exact_match", 0), ("a", "keyword_coverage", 0.5), ("b", "exact_match", 1)]


def test_imports_of_other_items_are_not_paired(roomy, caplog):
    logitbook.generate(["Otters", "Camels"], roomy, name="run", **QUICK)
    for name, prompts in {"same": ["Otters", "Camels"], "swapped": ["Camels", "Otters"]}.items():
        logitbook.import_([{"prompt": prompt, "output": "x"} for prompt in prompts], name, name="run")
    assert logitbook.analyze("run")["model"].to_list() == ["base", "same"]
    assert "swapped is left out, as its item '1' has another prompt" in caplog.text


def test_an_import_is_not_crossed_with_a_study_files_templates():
    rows = [
        {"keywords": "otter", "template": name, "output": text}
        for name, text in {"plain": "Otters", "polite": "No"}.items()
    ]
    logitbook.import_(rows, "them", study=EXAMPLES / "keywords.toml", name="run")
    assert logitbook.analyze("run", metric="keyword_coverage").select("template", "estimate").rows() == [
        ("plain", 1),
        ("polite", 0),
    ]


def test_an_imported_topic_that_the_judge_was_not_asked_about_is_refused(folder):
    options = {"study": "content-control", "fluency": "none", "name": "run"}
    logitbook.import_([{"topic": topic, "output": "x"} for topic in ("sport", "food")], "a", judge=folder, **options)
    with pytest.raises(logitbook.InputError, match=r"row 1: .* 'Sport'. Did you mean 'sport'"):
        logitbook.import_([{"topic": "Sport", "output": "x"}], "b", **options)


@pytest.mark.parametrize(("rest", "word"), [('said "go."', "go"), ("किताब मेरी।", "मेरी")])
def test_a_last_word_loses_its_punctuation_and_keeps_its_marks(rest, word):
    assert Cut("1", "", "words", 2, "", "", rest).last_word == word


def tasks_of(module, data, **asked):
    settings = module.STUDY.settings.parse(asked)
    return [task for source in module.sources(data, settings) for task in module.tasks(source, settings, {})]


def plan_of(rows, **asked):
    """The key, and each trial's number and decoding."""
    plan = Plan(generate.STUDY, generate.GenerateSettings.parse(asked), [], tasks_of(generate, rows, **asked), {}, None)
    return plan.family, [(one.number, one.requests[0].decoding) for one in plan._trials(Style.CHAT, str, {})]


def test_the_order_of_the_decoders_changes_nothing():
    assert plan_of(["Otters"], decoders="greedy,nucleus") == plan_of(["Otters"], decoders="nucleus,greedy")


def test_rows_of_one_item_and_prompt_get_draws_of_their_own():
    _, trials = plan_of([{"id": "x", "prompt": "Otters"}] * 3, temperature=1)
    assert [decoding.repeat for _, decoding in trials] == [0, 1, 2]


def test_templates_that_no_prompt_uses_are_refused():
    rows, templates = [{"question": "Why?"}], {"a": "A {question}"}
    assert tasks_of(generate, rows, prompt="{template} So", templates=templates)[0].ask.instruction == "A Why? So"
    with pytest.raises(logitbook.InputError, match="templates would have no effect"):
        tasks_of(generate, rows, prompt="question", templates=templates)


def test_keywords_with_only_spaces_between_them_are_refused():
    rows = [{"keywords": cell} for cell in ("ice cream", '["New York City"]', "dog catch frisbee")]
    with pytest.raises(logitbook.InputError, match="row 3: put commas"):
        tasks_of(content_control, rows, shots=0)


@pytest.mark.parametrize(
    ("text", "units", "n_items"),
    [("`` Go. '' He left. `` Why? '' she said.", "sentences", 1), ("No whammies, no whammies", "words", 0)],
)
def test_a_planning_item_passes_with_its_own_solution(text, units, n_items):
    found = cuts([("1", "", text)], units, [2], None, 0)
    assert [produced(cut.whole, units, cut.prefix, cut.last_word) for cut in found] == [(2, True)] * n_items


def test_few_planning_items_still_have_five_demonstrations():
    found = tasks_of(numerical_planning, EXAMPLES / "stories.csv", counts="2,3", items=2, shots=5)
    assert [len(task.ask.demonstrations) for task in found] == [5] * 12
    Path("few.txt").write_text("Ann ran far away today.")
    with pytest.raises(logitbook.InputError, match=r"few\.txt has 1 examples"):
        tasks_of(numerical_planning, EXAMPLES / "stories.csv", counts="2,3", train="few.txt")


def test_a_file_of_examples_serves_only_its_own_task():
    pl.DataFrame({"topic": "Health", "text": [f"Mine {n}" for n in range(5)]}).write_csv("mine.csv")
    found = tasks_of(content_control, None, tasks="topic,sentiment", train="mine.csv", items=1, shots=5)
    shown = {(t.factors["task"], "Mine" in text) for t in found if t.ask for _, text in t.ask.demonstrations}
    assert shown == {("topic", True), ("sentiment", False)}
    with pytest.raises(logitbook.InputError, match="the task topic, which this run does not have"):
        tasks_of(content_control, None, tasks="sentiment", train="mine.csv")


def test_a_classifier_chooses_among_all_its_labels_and_other_judges_need_two(model, tmp_path):
    _, path = classifier(["negative", "neutral", "positive"], tmp_path / "judge")
    _, requests = judges.judge(judges.Judging(path, ["Positive"]), logitbook.Model(path).snapshot())
    assert [one.factors["class"] for one in requests("Fine")] == ["Positive", "negative", "neutral"]
    with pytest.raises(logitbook.InputError, match="only the class 'positive'"):
        judges.judge(judges.Judging("tiny", ["positive"]), model.snapshot())


@torch.no_grad()
def test_classifiers_without_a_pad_token_or_a_stated_length():
    network, texts = tiny(auto="AutoModelForSequenceClassification"), ["A good one", "Bad"]
    expected = [network(**tokenizer()(text, return_tensors="pt")).logits[0].tolist() for text in texts]
    assert instruments._classify(tokenizer(), network, texts)[0] == [approx(row, abs=1e-4) for row in expected]
    network = tiny("roberta", "AutoModelForSequenceClassification", pad_token_id=1, max_position_embeddings=18)
    assert instruments._classify(tokenizer(), network, [" a" * 20])[1] == [4]


def test_an_import_that_was_judged_among_other_classes_has_no_success(model, folder, caplog):
    rows, options = [{"prompt": "Otters", "output": "x", "label": name} for name in "abc"], {"name": "run"}
    logitbook.generate(rows[:2], model, metrics="judge", judge=folder, **options, **QUICK)
    logitbook.import_(rows, "them", **options)
    assert logitbook.analyze("run", metric="success")["model"].to_list() == ["tiny"]
    assert "them has no success, as it was judged among other classes than tiny" in caplog.text


def test_coherence_is_measured_against_the_prompt_wherever_it_stands(monkeypatch, column):
    encoder = instruments.Instrument(Label("stub"), "encoder", "stub", lambda texts: {"value": [1.0] * len(texts)})
    monkeypatch.setattr(instruments, "sentence_encoder", lambda snapshot: encoder)
    chat = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Well,"}]
    cells = [{"question": "Why?"}, {"text": "Why?"}, {"messages": chat}]
    files = [Path(f"{n}.json") for n in range(3)]
    for file, own in zip(files, cells, strict=True):
        file.write_text(json.dumps([own | {"output": "So"}]))
    logitbook.import_(files, "them", metrics="coherence", prompt="question")
    assert column("SELECT context FROM steps") == ["Why?"] * 3
    with pytest.raises(logitbook.InputError, match="coherence needs a prefix or a prompt"):
        logitbook.import_(files[0], "them", metrics="coherence")


def test_an_import_follows_the_runs_thinking_marks_and_its_current_pattern(model):
    rows = [{"prompt": "Otters", "reference": "4", "output": "5?] 3 so 4"}]
    options = {"thinking": "[,]", "name": "run", **QUICK}
    logitbook.generate(rows, model, pattern=r"\d", **options)
    assert logitbook.import_(rows, "them", name="run").select("thinking", "text").row(0) == ("5?", "3 so 4")
    logitbook.generate(rows, model, pattern=r"\d$", **options)
    assert logitbook.analyze("run", metric="exact_match").filter(model="them")["estimate"].item() == 1
    with pytest.raises(logitbook.InputError, match="the pattern of the run's models"):
        logitbook.import_(rows, "them", name="run", pattern="so")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", '{"output": ""}\n\n{"output": "b"}\n{"output": null}\n', [None, "b", None]),
        ("a.csv", '\noutput\n\nb\n""\n\n', [None, "b", None]),
        ("a.tsv", 'output\tnote\n"a"\tx\n\nc\n', ["a", None, "c"]),
        ("a.txt", "\nb\n \nd\n\n", [None, "b", None, "d"]),
        ("a.csv", "prompt,output\np,a\n\n,\nq,\n", ["a", None]),
    ],
)
def test_an_empty_output_keeps_its_place(name, content, expected):
    Path(name).write_text(content)
    output = "text" if name.endswith(".txt") else "output"
    [table] = read_outputs(name, WritingSettings(output=output), [])
    assert [(row.number, row.cells.get(output)) for row in table] == list(enumerate(expected, 1))


@pytest.mark.parametrize("name", ["references", "keywords", "label", "last_word"])
def test_any_part_of_an_item_tells_an_import_of_other_items(name, caplog):
    same = '["b", "a"]' if name in ("references", "keywords") else '["a", "b"]'
    rows = pl.DataFrame({"model": ["model", "same", "other"], f"asked_{name}": ['["a", "b"]', same, '["a", "c"]']})
    absent = {f"asked_{other}": pl.lit(None, pl.String) for other in _ASKED if other != name}
    rows = rows.with_columns(is_given=pl.col("model") != "model", dataset=pl.lit("d"), item=pl.lit("1"), **absent)
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE named_runs AS SELECT 'run' AS run, 'gone' AS model, 'imported' AS family")
        run = Run(connection, "run", "stories", False, {}, {}, {}, {})
        assert of_the_same_items(rows, run)["model"].to_list() == ["model", "same"]
    assert "gone is left out, as it has none of the models' items" in caplog.text


def test_imported_topics_and_each_sample_pair_with_the_one_greedy_output(model, folder):
    options = {"items": 3, "shots": 0, "decoders": "greedy,nucleus", "judge": folder, "fluency": "none", **QUICK}
    topics = [{"topic": topic} for topic in ("sport", "food")]
    logitbook.extract("content-control", topics, model=model, dataset="mine", name="run", **options)
    rows = [row | {"output": "word " * n} for n in (1, 2, 6) for row in topics]
    logitbook.import_(rows, "them", study="content-control", name="run")
    means = dict(logitbook.analyze("run", metric="words").select("decoder", "estimate").rows())
    found = logitbook.compare("run", metric="words", between="decoder", where={"model": "tiny"})
    assert found.select("estimate_b", "n_clusters", "unmatched_b").rows() == [(approx(means["nucleus"]), 2, 0)]
    found = logitbook.compare("run", metric="words").select("decoder", "estimate_a", "n_clusters")
    assert found.rows() == [("greedy", approx(3), 2), ("nucleus", approx(3), 6)]
