"""Tiny random models of many designs: each equals its plain pass, on the fastest path that is right for it."""

import numpy as np
import pytest
import torch
from architectures import CAUSAL, PADDED
from helpers import (
    ABRIDGED,
    BERT,
    ROBERTA,
    SIZES,
    T5,
    abridged,
    encode,
    needs_cuda,
    plain_continuation,
    plain_masked,
    plain_target,
    tiny,
    tokenizer,
)
from pytest import approx

import logitbook

SHARED = "One two three four five six seven eight nine ten eleven twelve, and then a few more words to share:"
REQUESTS = [
    (SHARED, " too salty"),
    (SHARED, " very hot"),
    (SHARED + " very", " cold indeed"),
    ("", "Hi."),
    ("", "Hi there, you."),
    ("The soup was", " thin"),
]
LIKE_T5 = {"d_ff": 64, "vocab_size": 32128, "decoder_start_token_id": 0, "pad_token_id": 0}
TOKEN_LOGPROBS = "SELECT logprob FROM tokens ORDER BY request_id, position"


@pytest.mark.parametrize("architecture", CAUSAL)
def test_causal(architecture, column):
    changes, path = CAUSAL[architecture]
    network = abridged(architecture, **changes)
    logitbook.score(REQUESTS, (network, tokenizer(ABRIDGED)))

    expected = [value for request in REQUESTS for value in plain_continuation(network, *request, ABRIDGED)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert column("SELECT engine FROM runs")[0].startswith(path)


@needs_cuda
@pytest.mark.parametrize("architecture", CAUSAL)
def test_causal_with_cuda_kernels(architecture, column):
    changes, path = CAUSAL[architecture]
    network = tiny(architecture, **changes).half().float()
    requests = [*REQUESTS, *((SHARED, f" and {number} more" * (number % 7 + 1)) for number in range(40))]
    expected = [value for request in requests for value in plain_continuation(network, *request)]
    logitbook.score(requests, (network.to("cuda", torch.float16), tokenizer()))

    # Rounding may send a token to another expert.
    assert np.quantile(np.abs(np.subtract(column(TOKEN_LOGPROBS), expected)), 0.98) < 0.01
    assert column("SELECT engine FROM runs") == [f"{path}, fused layers"]


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("xlnet", {"without": ["max_position_embeddings"], "d_model": 32, "n_head": 4, "d_head": 8}),
        ("gemma3_text", {"use_bidirectional_attention": True}),
    ],
)
def test_a_model_that_looks_ahead_is_refused(architecture, changes):
    with pytest.raises(logitbook.InputError, match="looks at later tokens"):
        logitbook.score(REQUESTS, (tiny(architecture, **changes), tokenizer()))


def test_the_probe_alone_rejects_a_model_whose_branches_would_leak(monkeypatch, column, caplog):
    monkeypatch.setattr("logitbook.extract.engine.probe.shareable_length", lambda model, kind: 128)
    network = tiny("lfm2", layer_types=["conv", "full_attention"])
    logitbook.score(REQUESTS, (network, tokenizer()))
    assert column("SELECT engine FROM runs")[0].startswith(PADDED)
    assert "takes a slower path than prefix tree" in caplog.text


def test_rope_that_changes_with_length_does_not_depend_on_the_batch(column):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    network = tiny("phi3", without=["head_dim"], rope_parameters=rope, original_max_position_embeddings=16)
    logitbook.score(REQUESTS, (network, tokenizer()))
    expected = [value for request in REQUESTS for value in plain_continuation(network, *request)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("architecture", "name", "changes"),
    [
        ("t5", T5, LIKE_T5),
        ("switch_transformers", T5, LIKE_T5 | {"num_decoder_layers": 1, "num_sparse_decoder_layers": 1}),
        ("t5gemma", T5, dict.fromkeys(["encoder", "decoder"], SIZES | {"pad_token_id": 0})),
        ("bart", ROBERTA, {"vocab_size": 50265, "decoder_layers": 1, "decoder_attention_heads": 4, "pad_token_id": 1}),
    ],
)
def test_encoder_decoder(architecture, name, changes, column):
    network = tiny(architecture, "AutoModelForSeq2SeqLM", **changes)
    if architecture == "bart":
        network.final_logits_bias.normal_()
    logitbook.score(REQUESTS, (network, tokenizer(name)))

    start = [0] if architecture == "bart" else []  # BART's targets begin with <s>.
    expected = [
        value
        for context, text in REQUESTS
        for value in plain_target(network, tokenizer(name)(context).input_ids, start + encode(text, name))[len(start) :]
    ]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)


class Mixing(torch.nn.Module):
    def forward(self, states):
        return states + states.mean(1, keepdim=True)


def test_an_encoder_that_padding_would_change_gets_none(column):
    network = tiny("t5", "AutoModelForSeq2SeqLM", **LIKE_T5)
    network.encoder.final_layer_norm = Mixing()
    prompts, model = ["Hi.", "The soup was", "The old soup was"], logitbook.Model(network, tokenizer(T5))
    logitbook.score([(prompt, "thin") for prompt in prompts], model, name="scored")
    logitbook.generate(prompts, model, max_new_tokens=2, name="written")

    rows = "SELECT list(token_id ORDER BY position), list(logprob ORDER BY position) FROM tokens"
    found = logitbook.sql(f"{rows} GROUP BY run, request_id ORDER BY run, request_id").rows()
    for prompt, (ids, logprobs) in zip(prompts * 2, found, strict=True):
        assert logprobs == approx(plain_target(network, tokenizer(T5)(prompt).input_ids, ids), abs=1e-3)


MASKED = {
    "albert": ({}, PADDED),
    "deberta-v2": ({"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}, PADDED),
    "longformer": ({"attention_window": 4}, PADDED),  # It pads again by itself.
    "modernbert": ({"local_attention": 4}, PADDED),
    "convbert": ({"embedding_size": 32}, "unpadded rows"),
    "fnet": ({}, "unpadded rows"),
}


@pytest.mark.parametrize("architecture", MASKED)
def test_masked(architecture, column):
    changes, path = MASKED[architecture]
    network = tiny(architecture, "AutoModelForMaskedLM", vocab_size=30522, pad_token_id=0, **changes)
    texts = ["The soup was thin.", "The old soup was very thin.", "Hi."]
    logitbook.score(texts, (network, tokenizer(BERT)))

    sequences = tokenizer(BERT)(texts).input_ids
    expected = [plain_masked(network, ids, at, [at], 103) for ids in sequences for at in range(1, len(ids) - 1)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)
    assert column("SELECT engine FROM runs")[0].startswith(path)


def test_a_masked_model_scores_a_long_text_with_each_token_near_the_middle(column):
    network = tiny("bert", "AutoModelForMaskedLM", vocab_size=30522, pad_token_id=0)
    text = " ".join(["one two three four five six seven eight nine ten"] * 3)
    logitbook.score([text], (network, tokenizer(BERT)), window=12, stride=4)

    ids, expected = encode(text, BERT), []
    for token in range(30):
        begin = min([0, 4, 8, 12, 16, 20], key=lambda begin: abs(begin + 4.5 - token))
        window = [101, *ids[begin : begin + 10], 102]
        expected.append(plain_masked(network, window, token - begin + 1, [token - begin + 1], 103))
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mamba"])
def test_in_bfloat16_the_chosen_layers_stay_near_the_plain_pass(architecture, column, caplog):
    network = tiny(architecture, **CAUSAL[architecture][0]).to(torch.bfloat16)
    logitbook.score(REQUESTS, (network, tokenizer()))
    assert "slower path" not in caplog.text
    expected = [value for request in REQUESTS for value in plain_continuation(network.float(), *request)]
    assert column(TOKEN_LOGPROBS) == approx(expected, abs=0.1)
