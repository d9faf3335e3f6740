"""Each decoder against transformers' own, or against its definition on plain forward passes."""

import random

import pytest
import torch
import transformers
from architectures import CAUSAL, TREE
from helpers import (
    ABRIDGED,
    ABRIDGED_END,
    DEVICES,
    GPT2,
    ROBERTA,
    SMOL_CHAT,
    T5,
    abridged,
    encode,
    generated_ids,
    needs_cuda,
    plain_generation,
    plain_logits,
    plain_logprobs,
    plain_target,
    tiny,
    tokenizer,
)
from pytest import approx
from scipy.stats import chisquare

import logitbook
from logitbook.extract.generation.decoding import Decoder
from logitbook.extract.generation.draws import fork
from logitbook.extract.generation.searches import Sampling

SHARED = "One two three four five six seven eight nine ten eleven twelve:"
PROMPTS = [SHARED + " too salty", SHARED + " very hot", SHARED, "Hi", "The soup was", "The soup is"]


def ending_often(network, ends=(13, 11)):
    """Rows then finish at different steps."""
    network.generation_config.eos_token_id = [*ends, ABRIDGED_END]
    network.lm_head.bias = torch.nn.Parameter(torch.zeros(ABRIDGED_END + 1, device=network.device))
    network.lm_head.bias.data[list(ends)] = 4.5
    return network


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", CAUSAL)
def test_greedy_equals_generate(architecture, device):
    changes, path = CAUSAL[architecture]
    network = abridged(architecture, **changes).to(device)
    model = logitbook.Model(network, tokenizer(ABRIDGED))
    logitbook.generate(PROMPTS, model, max_new_tokens=5)
    assert generated_ids() == [plain_generation(network, encode(text, ABRIDGED), max_new_tokens=5) for text in PROMPTS]
    abilities = model.snapshot().generator.abilities
    assert (abilities.bytes_a_slot > 0) == (path == TREE and architecture != "gpt_oss")
    assert abilities.bytes_a_slot or abilities.cached
    assert abilities.padded or not abilities.cached or architecture == "mamba"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["llama", "bloom"])
@pytest.mark.parametrize("options", [{}, {"beams": 3}, {"beams": 2, "length_penalty": 0.0}], ids=str)
def test_rows_that_leave_and_join_a_small_batch(architecture, options, device):
    network = ending_often(abridged(architecture, **CAUSAL[architecture][0]).to(device))
    rng, words = random.Random(0), ["a", "b", "c"]
    prompts = list(dict.fromkeys(" ".join(rng.choices(words, k=rng.randint(1, 7))) for _ in range(30)))
    model = logitbook.Model(network, tokenizer(ABRIDGED))
    model.snapshot().generator.most_lanes, model.snapshot().engine.budget = 7, 5
    outputs = logitbook.generate(prompts, model, max_new_tokens=9, **options)
    theirs = {"num_beams" if name == "beams" else name: value for name, value in options.items()}
    assert generated_ids() == [
        plain_generation(network, encode(p, ABRIDGED), max_new_tokens=9, **theirs) for p in prompts
    ]
    assert len(set(outputs["n_tokens"].to_numpy())) > 1


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("name", [GPT2, SMOL_CHAT, T5])
def test_real_models_equal_generate(name, beams):
    kind = transformers.AutoModelForSeq2SeqLM if name == T5 else transformers.AutoModelForCausalLM
    network, own = kind.from_pretrained(name, dtype=torch.float32), tokenizer(name)
    prompts = ["Name a fish.", "Translate to German: The otter swims in the river."]
    outputs = logitbook.generate(prompts, name, max_new_tokens=12, beams=beams, device="cpu")
    if name == SMOL_CHAT:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = [own.apply_chat_template(chat, add_generation_prompt=True, tokenize=False) for chat in chats]
    expected = [plain_generation(network, own(text).input_ids, max_new_tokens=12, num_beams=beams) for text in prompts]
    assert generated_ids() == expected
    assert outputs["text"].to_list() == own.batch_decode(expected, skip_special_tokens=True)


def test_an_encoder_decoder_whose_targets_begin_with_a_start_token():
    sizes = {"vocab_size": 50265, "decoder_layers": 1, "decoder_attention_heads": 4, "pad_token_id": 1}
    network = tiny("bart", "AutoModelForSeq2SeqLM", forced_eos_token_id=None, **sizes)
    logitbook.generate(PROMPTS, (network, tokenizer(ROBERTA)), max_new_tokens=5)
    options = {"max_new_tokens": 6, "forced_bos_token_id": 0}
    assert generated_ids() == [
        plain_generation(network, tokenizer(ROBERTA)(p).input_ids, **options)[1:] for p in PROMPTS
    ]


FILTERS = {
    "top_k": (7, transformers.TopKLogitsWarper),
    "top_p": (0.6, transformers.TopPLogitsWarper),
    "min_p": (0.1, transformers.MinPLogitsWarper),
    "typical_p": (0.5, transformers.TypicalLogitsWarper),
    "eta": (0.01, transformers.EtaLogitsWarper),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("names", [[], *([name] for name in FILTERS), ["top_k", "top_p"], ["top_p", "min_p"]], ids=str)
def test_draws_follow_the_distribution_that_transformers_leaves(names, device):
    logits, n = 2 * torch.randn(1, 600, generator=torch.Generator().manual_seed(0)), 20_000
    scores = logits / 0.8
    for name in names:
        scores = FILTERS[name][1](FILTERS[name][0])(None, scores)
    expected = scores.double().softmax(1)[0] * n

    decoder = Decoder.of(temperature=0.8, **{name: FILTERS[name][0] for name in names})
    search = Sampling(decoder, type("Stepper", (), {"device": device}))
    tokens = search.sample(logits.expand(n, -1).to(device), fork(torch.arange(n, device=device), 3))
    found = tokens.bincount(minlength=600).cpu()
    assert found[expected == 0].sum() == 0
    common, rare = expected >= 5, (expected > 0) & (expected < 5)
    binned = ([*counts[common], *[counts[rare].sum()] * bool(rare.any())] for counts in (found, expected))
    assert chisquare(*binned).pvalue > 0.001


def plain_contrastive(network, ids, k, alpha):
    probabilities, candidates = plain_logits(network, ids)[-1].softmax(0).topk(k)
    rows = torch.tensor([[*ids, token] for token in candidates], device=network.device)
    states = network(rows, output_hidden_states=True).hidden_states[-1].cpu()
    likeness = torch.cosine_similarity(states[:, -1:], states[:, :-1], dim=-1).amax(1)
    return int(candidates[((1 - alpha) * probabilities - alpha * likeness).argmax()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_contrastive_search(architecture, device):
    network = tiny(architecture, **CAUSAL[architecture][0]).to(device)
    logitbook.generate(PROMPTS, (network, tokenizer()), max_new_tokens=6, penalty_alpha=0.3, top_k=4)
    for prompt, ids in zip(PROMPTS, generated_ids(), strict=True):
        assert ids == [plain_contrastive(network, encode(prompt) + ids[:step], 4, 0.3) for step in range(6)]


def least_divergence(logits, earlier):
    p, q = logits.log_softmax(-1), earlier.log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1).min()


@pytest.mark.parametrize("device", DEVICES)
def test_look_back_is_greedy_until_a_distribution_recurs_and_then_draws_towards_the_prompt(device):
    network, prompt, threshold = tiny().to(device), encode("The soup was very"), 1.2
    options = {"model": (network, tokenizer()), "top_k": 3}
    logitbook.generate(["The soup was very"], look_back=threshold, max_new_tokens=12, samples=3, **options)
    steps = []
    for ids in generated_ids():
        logits = plain_logits(network, prompt + ids)
        for at, token in enumerate(ids, len(prompt) - 1):
            is_near = least_divergence(logits[at], logits[:at]) <= threshold
            assert token in logits[at].topk(3 if is_near else 1).indices
            steps.append((bool(is_near), token == logits[at].argmax()))
    assert {(False, True), (True, True), (True, False)} <= {(near, bool(is_top)) for near, is_top in steps}

    logitbook.generate(["The soup was very"], look_back=99, max_new_tokens=1, samples=300, store="first", **options)
    before, drawn = plain_logits(network, prompt), [ids[0] for ids in generated_ids("first")]
    candidates = before[-1].topk(3).indices.tolist()
    distances = torch.stack([least_divergence(plain_logits(network, [*prompt, c])[-1], before) for c in candidates])
    assert chisquare(list(map(drawn.count, candidates)), 300 * (-distances).double().softmax(0)).pvalue > 0.001


@pytest.mark.parametrize("decoder", ["contrastive", "look-back", "nucleus"])
def test_an_encoder_decoder_stores_its_own_probabilities_under_any_decoder(decoder, column):
    network = tiny("t5", "AutoModelForSeq2SeqLM", d_ff=64, vocab_size=32128, decoder_start_token_id=0, pad_token_id=0)
    logitbook.generate(PROMPTS, (network, tokenizer(T5)), decoders=decoder, max_new_tokens=4)
    pairs = zip(PROMPTS, generated_ids(), strict=True)
    expected = [sum(plain_target(network, tokenizer(T5)(prompt).input_ids, ids)) for prompt, ids in pairs]
    assert column("SELECT logprob FROM generations") == approx(expected, abs=1e-3)


@needs_cuda
def test_cuda_decodes_by_graphs_in_half_precision():
    network = tiny().to("cuda", torch.bfloat16)
    model = logitbook.Model(network, tokenizer())
    outputs = logitbook.generate(PROMPTS, model, max_new_tokens=8, temperature=1, samples=20)
    assert model.snapshot().generator.abilities.graphed
    for prompt, ids, logprob in zip(
        *(outputs["prompt"].to_numpy(), generated_ids(), outputs["logprob"].to_numpy()), strict=True
    ):
        assert logprob == approx(sum(plain_logprobs(network, encode(prompt) + ids)[-len(ids) :]), abs=0.5)
