"""Tiny models, and the plain forward passes that every score is checked against."""

import http.server
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import pytest
import torch
import transformers

import logitbook.store

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the papers' data is not beside the checkout")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M"
SMOL_CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHIA = "EleutherAI/pythia-160m"
T5 = "google/flan-t5-small"
BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
END_OF_TEXT = 50256
# Most of a tiny model's time goes to its logits. Tests that do not mind how a text is cut can do with a fifth of them.
ABRIDGED = "GPT-2's commonest tokens"
ABRIDGED_END = 9999

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 128,
    "vocab_size": 50257,
    "pad_token_id": None,
    "bos_token_id": END_OF_TEXT,
    "eos_token_id": END_OF_TEXT,
}


@cache
def tokenizer(name=GPT2):
    if name != ABRIDGED:
        return transformers.AutoTokenizer.from_pretrained(name)
    whole = json.loads(tokenizer().backend_tokenizer.to_str())["model"]
    kept = {token: index for token, index in whole["vocab"].items() if index < ABRIDGED_END}
    merges = [(left, right) for left, right in whole["merges"] if left + right in kept]
    return transformers.GPT2Tokenizer(kept | {"<|endoftext|>": ABRIDGED_END}, merges)


def tiny(architecture="llama", auto="AutoModelForCausalLM", seed=0, without=(), **changes):
    """Its weights are large enough that a wrong mask or position moves the scores far past any tolerance."""
    sizes = {name: value for name, value in {**SIZES, **changes}.items() if name not in without}
    torch.manual_seed(seed)
    model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(architecture, **sizes))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() > 1:
                parameter.normal_(std=0.25)
    return model.eval()


abridged = partial(tiny, vocab_size=ABRIDGED_END + 1, bos_token_id=ABRIDGED_END, eos_token_id=ABRIDGED_END)


def small_t5():
    """With its usual initial weights, from which it can learn."""
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0, **sizes)).eval()


def save(model, folder, tokenizer_name=GPT2):
    model.save_pretrained(folder)
    tokenizer(tokenizer_name).save_pretrained(folder)
    return str(folder)


def encode(text, name=GPT2):
    return tokenizer(name)(text, add_special_tokens=False).input_ids


@torch.no_grad()
def plain_logits(model, ids):
    return model(input_ids=torch.tensor([ids], device=model.device)).logits[0].float().cpu()


def plain_logprobs(model, ids):
    """Of ids[1:], from one unpadded, uncached pass."""
    return plain_logits(model, ids).double().log_softmax(-1)[range(len(ids) - 1), ids[1:]].tolist()


def plain_continuation(model, context, continuation, name=GPT2):
    """For texts whose join falls between two tokens."""
    before = encode(context, name) or [tokenizer(name).bos_token_id]
    ids = encode(context + continuation, name) if context else before + encode(continuation, name)
    assert ids[: len(before)] == before
    return plain_logprobs(model, ids)[len(before) - 1 :]


@torch.no_grad()
def plain_target(model, source, target):
    logits = model(input_ids=torch.tensor([source]), labels=torch.tensor([target])).logits[0]
    return logits.double().log_softmax(-1)[range(len(target)), target].tolist()


def plain_masked(model, ids, position, hidden, mask):
    masked = [mask if index in hidden else token for index, token in enumerate(ids)]
    return plain_logits(model, masked).double().log_softmax(-1)[position, ids[position]].item()


@torch.no_grad()
def plain_generation(model, ids, **options):
    """The new tokens of transformers' own `generate`, on one unpadded prompt."""
    inputs = torch.tensor([ids], device=model.device)
    output = model.generate(inputs, attention_mask=torch.ones_like(inputs), pad_token_id=0, **options)[0].tolist()
    return output[1:] if model.config.is_encoder_decoder else output[len(ids) :]


def generated_ids(store="logitbook.duckdb"):
    query = "SELECT list(token_id ORDER BY position) FROM tokens GROUP BY request_id ORDER BY request_id"
    with logitbook.store.Store(store).read() as connection:
        return [ids for (ids,) in connection.execute(query).fetchall()]


def scripted(*texts, name=GPT2, first=":"):
    """A model that follows the token `first` with these tokens, and those with the end of the text."""
    model, last = tiny(hidden_size=64), tokenizer(name).eos_token_id
    ids = [token for text in (first, *texts) for token in (encode(text, name) if isinstance(text, str) else [text])]
    assert len(set(ids)) == len(ids)
    with torch.no_grad():
        for weight in (layer.weight for layer in model.modules() if isinstance(layer, torch.nn.Linear)):
            weight.zero_()
        model.model.embed_tokens.weight.copy_(torch.eye(64)[-1])
        for place, (token, following) in enumerate(zip(ids, [*ids[1:], last], strict=True)):
            model.model.embed_tokens.weight[token] = torch.eye(64)[place]
            model.lm_head.weight[following, place] = 4
    model.config.eos_token_id = model.generation_config.eos_token_id = last
    return model, tokenizer(name)


@contextmanager
def serving(folder):
    """The address of a local web server for a folder."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def command(*arguments):
    return [sys.executable, "-m", "logitbook", *map(str, arguments)]


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
