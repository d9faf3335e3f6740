"""Real checkpoints against a plain forward pass, lm-evaluation-harness and minicons."""

import math

import pytest
import torch
import transformers
from helpers import (
    BERT,
    GPT2,
    PYTHIA,
    ROBERTA,
    SMOL,
    SMOL_CHAT,
    T5,
    encode,
    plain_continuation,
    plain_logprobs,
    plain_masked,
    plain_target,
    tokenizer,
)
from peers import lm_eval_scorer, minicons_scorer
from pytest import approx

import logitbook

LESSON = "".join(f"Review: film number {number} was dull.\nMood: gloomy\n\n" for number in range(12))
REQUESTS = [
    ("", "The kettle sang."),
    ("", "The kettle sang a naïve song to the otters."),
    ("The soup was", " too salty"),
    ("The soup was", " very hot"),
    (LESSON + "Review: superb.\nMood:", " lukewarm"),
    (LESSON + "Review: a waste of time.\nMood:", " gloomy"),
]
SENTENCES = ["The otters juggled souvenirs.", "Hi."]
TOKEN_LOGPROBS = "SELECT logprob FROM tokens ORDER BY request_id, position"
ON_CPU = {"device": "cpu"}


def load(name, auto="AutoModelForCausalLM"):
    return getattr(transformers, auto).from_pretrained(name, dtype=torch.float32)


@pytest.mark.parametrize(("name", "tolerance"), [(GPT2, 1e-3), (SMOL, 1e-3), (PYTHIA, 1e-2)])
def test_causal_models_match_a_plain_pass_and_lm_eval(name, tolerance, column):
    scores = logitbook.score(REQUESTS, name, **ON_CPU)

    plain = load(name)
    expected = [value for request in REQUESTS for value in plain_continuation(plain, *request, name)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=tolerance)
    assert scores["logprob"].to_list() == approx(lm_eval_scorer(name, "cpu", "float32")(REQUESTS, 2), abs=3 * tolerance)
    assert column("SELECT engine FROM runs")[0].startswith("prefix tree")
    assert column("SELECT dtype FROM runs") == ["float32"]
    assert column("SELECT parameters FROM models") == [plain.num_parameters()]


def test_flan_t5_matches_a_plain_pass_and_lm_eval(column):
    requests = [("Is ice cold?", "yes"), ("Is ice cold?", "not in the least"), *REQUESTS[2:]]
    scores = logitbook.score(requests, T5, **ON_CPU)

    plain = load(T5, "AutoModelForSeq2SeqLM")
    expected = [plain_target(plain, tokenizer(T5)(context).input_ids, encode(text, T5)) for context, text in requests]
    assert column(TOKEN_LOGPROBS) == approx([value for row in expected for value in row], abs=1e-3)
    assert scores["logprob"].to_list() == approx(lm_eval_scorer(T5, "cpu", "float32")(requests, 2), abs=1e-3)
    assert "all logits" not in column("SELECT engine FROM runs")[0]


def test_t5_scores_its_end_token_only_when_asked_and_reports_unknown_tokens(caplog, column):
    model = logitbook.Model(T5, **ON_CPU)
    logitbook.score([("Is ice cold?", "yes")], model, name="with-eos", score_eos=True)
    expected = plain_target(load(T5, "AutoModelForSeq2SeqLM"), *tokenizer(T5)(["Is ice cold?", "yes"]).input_ids)
    assert column("SELECT token FROM tokens ORDER BY position") == [" yes", "</s>"]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert column("SELECT settings.score_eos::BOOLEAN FROM runs") == [True]

    braces = [{"question": "Which opens a block?", "choices": ["{", "}"], "answer": "A"}]
    assert logitbook.extract("multiple-choice", braces, model=model, name="braces")["has_unknown"].all()
    assert "unknown token" in caplog.text
    estimates = logitbook.analyze("braces", metric="accuracy,tie_rate", where={"scoring": "sum"})
    assert dict(estimates.select("metric", "estimate").rows()) == {"accuracy": 0, "tie_rate": 1}


@pytest.mark.parametrize("name", [BERT, ROBERTA])
@pytest.mark.parametrize("pll", ["plain", "within-word-l2r"])
def test_masked_models_match_a_plain_pass(name, pll, column):
    logitbook.score(SENTENCES, name, pll=pll, **ON_CPU)

    plain, expected = load(name, "AutoModelForMaskedLM"), []
    for sentence in SENTENCES:
        encoding = tokenizer(name)(sentence)
        ids, words = encoding.input_ids, encoding.word_ids()
        for position in range(1, len(ids) - 1):
            rest = [later for later in range(position, len(ids)) if words[later] == words[position]]
            hidden = [position] if pll == "plain" else rest
            expected.append(plain_masked(plain, ids, position, hidden, tokenizer(name).mask_token_id))
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert "all logits" not in column("SELECT engine FROM runs")[0]
    assert column("SELECT context_window FROM runs") == [512]


def test_masked_scores_match_minicons_and_are_not_called_perplexity():
    scores = logitbook.extract("surprisal", SENTENCES, model=BERT, **ON_CPU)
    expected = minicons_scorer(BERT, "cpu", "float32")([("", sentence) for sentence in SENTENCES], 2)
    assert scores["logprob"].to_list() == approx(expected, abs=1e-3)
    assert logitbook.analyze("surprisal")["metric"].to_list() == [
        "surprisal_bits",
        "pseudo_perplexity",
        "pseudo_bits_per_byte",
    ]


def test_word_surprisal_matches_minicons(column):
    from minicons.scorer import IncrementalLMScorer

    text = "The old matron sat on the old mat"
    logitbook.extract("surprisal", [text], model=GPT2, **ON_CPU)
    peer = IncrementalLMScorer(GPT2, "cpu")
    peer.tokenizer.batch_encode_plus = peer.tokenizer
    # minicons ends a word only before a space. A line break or the end of the text ends one too.
    peer.bow_subword_idx = column("SELECT token_id FROM raw_vocabularies WHERE starts_word")
    assert len(peer.bow_subword_idx) - sum(peer.bow_subwords.values()) in range(1, 30)

    for ours, corrected in [("surprisal_bits", False), ("surprisal_corrected_bits", True)]:
        [tokens] = peer.token_score([text], bos_token=True, bow_correction=corrected)
        expected = []
        for token, logprob in tokens[1:]:
            expected += [0] * (token.startswith("Ġ") or not expected)
            expected[-1] -= logprob / math.log(2)
        assert column(f"SELECT {ours} FROM words ORDER BY position") == approx(expected, abs=1e-3)


def test_chat_adds_nothing_to_the_template(column):
    two_turns = [
        {"role": "user", "content": "Name a fish."},
        {"role": "assistant", "content": "Cod."},  # Its end token is also the pad token.
        {"role": "user", "content": "Is that a bird?"},
    ]
    rows = [{"messages": two_turns, "continuation": " no"}, {"context": "Name a fish.", "continuation": "Trout"}]
    logitbook.score(rows, SMOL_CHAT, system="Be brief.", **ON_CPU)

    plain, expected = load(SMOL_CHAT), []
    for turns, answer in [(two_turns, " no"), (two_turns[:1], "Trout")]:
        conversation = [{"role": "system", "content": "Be brief."}, *turns]
        prompt = tokenizer(SMOL_CHAT).apply_chat_template(conversation, add_generation_prompt=True)["input_ids"]
        expected += plain_logprobs(plain, prompt + encode(answer, SMOL_CHAT))[len(prompt) - 1 :]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert column("SELECT string_agg(token, '' ORDER BY position) FROM tokens GROUP BY item ORDER BY item") == [
        " no",
        "Trout",
    ]


def test_digit_labels_that_share_their_first_token_are_scored_whole():
    scores = logitbook.score([("1 minus 1 is", " 0"), ("1 minus 1 is", " 1"), ("1 minus 1 is ", "0")], SMOL, **ON_CPU)
    assert scores["n_tokens"].to_list() == [2, 2, 2]
    assert scores["logprob"][0] == approx(scores["logprob"][2]) != scores["logprob"][1]


def test_a_hub_revision_is_its_own_name_for_the_same_results(no_loading, column):
    commit = "607a30d783dfa663caf39e06633721c8d4cfcd7e"
    logitbook.score(["Hi."], GPT2, **ON_CPU)
    no_loading()
    logitbook.score(["Hi."], f"{GPT2}@{commit}", **ON_CPU)
    assert column("SELECT revision FROM models ORDER BY model") == [None, commit]
