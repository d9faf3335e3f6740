"""What is stored about each token, at any batch size and precision, and when the arithmetic fails."""

import copy
import math
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import END_OF_TEXT, encode, plain_continuation, plain_logits, tiny, tokenizer
from pytest import approx

import logitbook
from logitbook.extract.engine import engine as engine_module
from logitbook.extract.engine.attention import TreeAttention
from logitbook.extract.engine.cpu_products import ways_that_gain
from logitbook.extract.engine.network import SplitNetwork
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.ways import Way
from logitbook.store.records import Detail

TEXTS = ["Hi.", *(" ".join(["word"] * length) + f" {length}" for length in (1, 2, 3, 5, 8, 13, 21, 55, 110))]
ACCELERATORS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")),
]


def sums(network, texts):
    return [sum(plain_continuation(network, "", text)) for text in texts]


def test_raw_values(model, network, column):
    ids = encode("The old mat")
    logitbook.score(["The old mat"], model, logits=True)
    logits = plain_logits(network, [END_OF_TEXT, *ids]).double()
    tokens = logitbook.sql("FROM tokens ORDER BY position")
    own = logits[range(3), ids]
    ends = [index for index in range(50257) if tokenizer().decode(index)[0].isspace()] + [END_OF_TEXT]

    assert tokens.select("token", "token_id", "char_start", "char_end").rows() == list(
        zip(["The", " old", " mat"], ids, [0, 3, 7], [3, 7, 11], strict=True)
    )
    expected = {
        "logit": own,
        "log_normalizer": logits[:3].logsumexp(1),
        "entropy": torch.distributions.Categorical(logits=logits[:3]).entropy(),
        "word_end_logprob": logits[1:].softmax(1)[:, ends].sum(1).log(),
    }
    for name, values in expected.items():
        assert tokens[name].to_list() == approx(values.tolist(), abs=1e-4), name
    assert tokens["rank"].to_list() == approx(((logits[:3] > own[:, None]).sum(1) + 1).tolist(), abs=1)
    np.testing.assert_allclose(tokens["logits"].to_list(), logits[:3], atol=1e-4)
    top = logits[:3].log_softmax(1).topk(10)
    assert column("SELECT token_id FROM top_tokens ORDER BY position, rank") == top.indices.flatten().tolist()
    assert column("SELECT logprob FROM top_tokens ORDER BY position, rank") == approx(
        top.values.flatten().tolist(), abs=1e-4
    )


def test_a_padded_vocabulary_and_tokens_that_are_ruled_out(column):
    network = tiny(vocab_size=50304)
    network.lm_head.bias = torch.nn.Parameter(torch.zeros(50304))
    network.lm_head.bias.data[50300], network.lm_head.bias.data[:5] = 15, -math.inf
    logitbook.score(["Hi there"], (network, tokenizer()))
    assert logitbook.sql("SELECT DISTINCT token_id, token FROM top_tokens WHERE rank = 1").rows() == [(50300, None)]
    expected = torch.distributions.Categorical(logits=plain_logits(network, [END_OF_TEXT, *encode("Hi")])).entropy()
    assert column("SELECT entropy FROM tokens ORDER BY position") == approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_scores_do_not_depend_on_batch_or_order(architecture):
    network = tiny(architecture, without=["head_dim"])
    model, expected = logitbook.Model(network, tokenizer()), dict(zip(TEXTS, sums(network, TEXTS), strict=True))
    for budget in (5, 40, 1024):
        model.snapshot().engine.budget = budget
        rows = [{"id": text, "text": text} for text in random.Random(budget).sample(TEXTS, len(TEXTS))]
        scores = logitbook.score(rows, model, store=f"{budget}.duckdb")
        assert dict(scores.select("item", "logprob").rows()) == approx(expected, abs=1e-3)


def test_half_precision_logits_are_reduced_in_float32(network, column):
    half = copy.deepcopy(network).bfloat16()
    scores = logitbook.score(["The kettle sang at dawn."], (half, tokenizer()), logits=True)
    tokens = logitbook.sql("SELECT logits, token_id FROM tokens").rows()
    exact = sum(torch.tensor(logits, dtype=torch.float64).log_softmax(0)[index].item() for logits, index in tokens)
    assert scores["logprob"][0] == approx(exact, abs=1e-4)  # bfloat16 itself moves in steps of 0.5 here.
    assert scores["logprob"][0] == approx(sums(network, ["The kettle sang at dawn."])[0], abs=0.5)
    engine = "prefix tree, packed layers" if ways_that_gain(torch.bfloat16) else "prefix tree"
    assert logitbook.sql("SELECT dtype, engine FROM runs").rows() == [("bfloat16", engine)]


def test_a_callers_autocast_does_not_reach_the_scores(network):
    with torch.autocast("cpu", torch.bfloat16):
        scores = logitbook.score(TEXTS[:3], logitbook.Model(network, tokenizer(), stock_layers=True))
    assert scores["logprob"].to_list() == approx(sums(network, TEXTS[:3]), abs=1e-4)


def test_values_that_are_not_finite_are_never_stored(network, column):
    broken = copy.deepcopy(network).half()
    broken.model.embed_tokens.weight.data[encode(" volcano")] = math.inf
    with pytest.raises(logitbook.LogitbookError, match=r"not finite.*--dtype float32"):
        logitbook.score(["A volcano erupts."], (broken, tokenizer()))
    assert column("SELECT count(*) FROM scores") == column("SELECT count(*) FROM raw_tokens") == [0]


def test_the_budget_shrinks_until_a_batch_fits_in_memory(network, monkeypatch):
    model = logitbook.Model(network, tokenizer()).load()
    attend, most = TreeAttention.attend, 20

    def cramped(self, module, query, *arguments, **options):
        if query.shape[2] > most and module.layer_idx == 1:
            torch.empty(2**60, dtype=torch.uint8)  # The allocator's own failure, half way through the model.
        return attend(self, module, query, *arguments, **options)

    monkeypatch.setattr(TreeAttention, "attend", cramped)
    assert logitbook.score(TEXTS, model)["logprob"].to_list() == approx(sums(network, TEXTS), abs=1e-3)
    assert model.snapshot().engine.budget == 16
    most = 0
    with pytest.raises(logitbook.LogitbookError, match="Out of memory"):
        logitbook.score(["Something new."], model)


def test_logits_are_computed_only_where_they_are_read(model, monkeypatch):
    logits, rows = SplitNetwork.logits, []
    monkeypatch.setattr(SplitNetwork, "logits", lambda self, states: rows.append(len(states)) or logits(self, states))
    logitbook.score([(TEXTS[-1], " yes"), (TEXTS[-1], " no")], model)
    assert sum(rows) == 3  # after the context, and after each answer


def test_a_batch_never_reads_a_value_back_from_the_device(model, network, monkeypatch):
    """Tensors on the meta device have no values, so anything that would make a GPU wait raises."""
    on_meta = SplitNetwork(copy.deepcopy(network).to("meta", torch.bfloat16), model.snapshot().vocabulary.kind)
    engine = engine_module.Engine(on_meta, model.snapshot().vocabulary, 50257, Way(shareable=128))
    engine.budget, sent = 64, []
    monkeypatch.setattr(engine_module, "to_host", sent.append)
    passes = [Pass(np.array([1, 2, *range(first, 100)], np.int32), 1, 5, 5 * first) for first in range(3)]
    batches = list(engine.run(engine.plan(passes), np.zeros(15, np.int64), engine.layout(Detail())))
    assert len(sent) == len(batches) > 1
    assert {(tensor.device.type, tensor.dtype) for tensor in sent} == {("meta", torch.float32)}
    assert sum(map(len, sent)) == 15


@pytest.mark.parametrize("device", ACCELERATORS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.15)])
def test_on_an_accelerator(device, dtype, tolerance, folder, network, cli):
    Path("texts.txt").write_text("\n".join(TEXTS))
    assert cli("score", "texts.txt", "--model", folder, "--device", device, "--dtype", dtype).status == 0
    found = cli("sql", "SELECT logprob FROM tokens ORDER BY request_id, position", "--format", "json").rows
    expected = [value for text in TEXTS for value in plain_continuation(network, "", text)]
    assert [row["logprob"] for row in found] == approx(expected, abs=tolerance)
    tuning = {("cuda", "float32"): ", fused norms", ("cuda", "bfloat16"): ", fused layers"}.get((device, dtype), "")
    engine = f"prefix tree{tuning}"
    assert cli("sql", "SELECT engine FROM runs", "--format", "json").rows == [{"engine": engine}]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_does_not_synchronise_inside_a_batch(folder):
    engine = logitbook.Model(folder, device="cuda", dtype="bfloat16").snapshot().engine
    walks = engine.plan([Pass(np.arange(first, 100, dtype=np.int32), 1, 5, 5 * first) for first in range(3)])
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(engine.run(walks, np.zeros(15, np.int64), engine.layout(Detail())))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert np.isfinite(batches[0].readings()).all()
