import csv
import hashlib
import statistics

import polars as pl
import pytest
from helpers import SHARED, T5, encode, needs_shared, plain_continuation, plain_logprobs, serving
from pytest import approx

import logitbook
from logitbook.extract.studies import prompting_paper as paper

PAPER = SHARED / "prompting"
WORDS = [{"prefix": "The cook stirred the", "good": "soup", "bad": "lukewarm"}]
SENTENCES = [{"good": "Otters swim.", "bad": "Otters swims."}]


@needs_shared
@pytest.mark.parametrize("protocol", ["paper", "corrected"])
def test_flan_t5_small_matches_the_reference_scores(protocol):
    reference = pl.read_csv(PAPER / "reference_flan-t5-small.csv", infer_schema=False)
    model, found = logitbook.Model(T5), []
    for (dataset,), own in reference.partition_by("dataset", as_dict=True).items():
        corpus = pl.read_csv(next(PAPER.glob(f"exp*/{dataset}/corpus.csv")), infer_schema=False)
        items = corpus.join(own, "item_id", how="semi").with_columns(dataset=pl.lit(dataset))
        scores = logitbook.extract("prompting", items, model=model, protocol=protocol)
        found.append(scores.with_columns(pl.col("experiment").cast(pl.String), item_id="item"))
    keys = ["experiment", "dataset", "item_id", "method", "option_order", "quantity"]
    both = reference.join(pl.concat(found, how="diagonal_relaxed"), keys, nulls_equal=True)
    assert len(both) == len(reference) == 52
    assert both["logprob"].to_list() == approx(both[f"logprob_{protocol}"].cast(pl.Float64).to_list(), abs=1e-3)


def test_a_causal_model_scores_every_token_of_an_answer(model, network):
    scores = logitbook.extract("prompting", WORDS, model=model, protocol="paper")
    [row] = scores.filter(method="MetaQuestionComplex", option_order="badFirst", quantity="bad_continuation").to_dicts()
    assert row["context"] == (
        "Here is the beginning of an English sentence: The cook stirred the... "
        "What word is more likely to come next: lukewarm, or soup?\n\nAnswer:"
    )
    assert (row["n_tokens"], len(scores)) == (3, 2 + 3 * 2 * 2)
    assert row["logprob"] == approx(sum(plain_continuation(network, row["context"], " lukewarm")), abs=1e-3)


def test_only_the_papers_protocol_leaves_a_sentences_first_token_out(model, network):
    def direct(protocol):
        scores = logitbook.extract("prompting", SENTENCES, model=model, protocol=protocol)
        return scores.filter(method="Direct", experiment="3a", quantity="good_sentence")["logprob"].item()

    assert direct("paper") == approx(sum(plain_logprobs(network, encode("Otters swim."))), abs=1e-3)
    assert direct("corrected") == approx(sum(plain_continuation(network, "", "Otters swim.")), abs=1e-3)


def test_the_right_digit_follows_the_order(model):
    scores = logitbook.extract("prompting", SENTENCES, model=model, experiments="3b", methods="MetaQuestionSimple")
    good = scores.filter(quantity="good_continuation")
    assert good.select("option_order", "continuation").rows() == [("goodFirst", "1"), ("badFirst", "2")]
    assert "1) Otters swims. 2) Otters swim." in good["context"][1]


@needs_shared
def test_the_mandarin_prompts_are_the_authors(model):
    pair, word = [{"good": "{s}", "bad": "{b}"}], [{"prefix": "{prefix}", "continuation": "{c}"}]
    scores = [logitbook.extract("prompting", rows, model=model, language="zh", truncate=True) for rows in (pair, word)]
    contexts = {context for own in scores for context in own["context"]}
    with (PAPER / "prompts_zh.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            assert row["text"].replace("\\n", "\n").replace("{a}", "{s}").removesuffix("{c}") in contexts


def test_the_papers_stimuli_are_downloaded_and_checked(model, tmp_path, monkeypatch):
    text = b"item_id,prefix,good_continuation,bad_continuation\n7,The cook stirred the,soup,sofa\n"
    corpus = paper.Corpus(2, "en", hashlib.sha256(text).hexdigest())
    monkeypatch.setattr(paper, "CORPORA", {"dtfit": corpus})
    with serving(tmp_path / "origin") as address:
        monkeypatch.setattr(paper, "ORIGIN", address)
        served = tmp_path / "origin" / corpus.url("dtfit").removeprefix(address + "/")
        served.parent.mkdir(parents=True)
        served.write_bytes(text.replace(b"soup", b"stew"))
        with pytest.raises(logitbook.LogitbookError, match="its content has changed"):
            logitbook.extract("prompting", model=model)
        served.write_bytes(text)
        assert logitbook.extract("prompting", model=model).select("dataset", "item").unique().rows() == [("dtfit", "7")]


def test_a_tokenizer_that_cannot_read_the_language_is_refused():
    with pytest.raises(logitbook.InputError, match="cannot read item"):
        logitbook.extract("prompting", [{"good": "小猫在睡觉。", "bad": "小猫在觉睡。"}], model=T5, language="zh")


def test_the_users_own_prompt(model, tmp_path):
    (tmp_path / "mine.toml").write_text(
        'study = "prompting"\nmethods = "Brief"\n[prompts.2]\nBrief = "{a} or {b}? {prefix}"\n'
    )
    scores = logitbook.extract("mine.toml", WORDS, model=model, name="mine")
    assert scores.filter(method="Brief").select("context", "continuation").row(-1) == (
        "lukewarm or soup? The cook stirred the",
        " lukewarm",
    )
    assert logitbook.analyze("mine", metric="accuracy")["method"].to_list() == ["Direct", "Brief"]
    with pytest.raises(logitbook.InputError, match=r"needs the slot \{prefix\}"):
        logitbook.extract("prompting", WORDS, model=model, prompts={"2": {"Blind": "{a} or {b}?"}})


def test_rows_that_share_an_id_are_points_of_their_own_in_a_correlation(model):
    rows = [{"id": day // 2, "prefix": f"On day {day} the", "good": "soup", "bad": "sky"} for day in range(8)]
    scores = logitbook.extract("prompting", rows, model=model, methods="MetaInstruct", name="run")
    margins = (scores["logprob"] * scores["quantity"].str.starts_with("good").cast(pl.Int8).replace(0, -1)).to_numpy()
    direct, *orders = margins.reshape(8, 3, 2).sum(2).T
    [found] = logitbook.analyze("run", metric="pearson").to_dicts()
    assert found["estimate"] == approx(statistics.correlation(direct, sum(orders)))
    assert (found["n"], found["n_clusters"]) == (8, 4)


def test_blimps_pairs_of_one_number_are_different_items(model):
    rows = [SENTENCES[0] | {"UID": paradigm, "pairID": "0"} for paradigm in ("islands", "binding")]
    scores = logitbook.extract("prompting", rows, model=model, methods="MetaInstruct")
    assert set(scores["dataset"]) == {"islands", "binding"}
