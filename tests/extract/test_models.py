"""Finding, identifying and loading models."""

import copy
import hashlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers
from helpers import T5, command, plain_continuation, save, small_t5, tiny, tokenizer
from pytest import approx

import logitbook
from logitbook.extract.models import file_hashes
from logitbook.extract.models.hub import training_step
from logitbook.extract.models.placement import Placement

TEXT = "The kettle sang."


def expected(network):
    return approx(sum(plain_continuation(network, "", TEXT)), abs=1e-3)


def score(model, **options):
    return logitbook.score([TEXT], model, **options)["logprob"][0]


def test_weights_overwritten_in_place_are_never_served_old_results(network, monkeypatch, column):
    monkeypatch.setattr(file_hashes, "_SETTLED_AFTER_SECONDS", 0)
    model = logitbook.Model(save(network, "model"))
    assert score(model, name="run") == expected(network)

    weights, other = Path("model/model.safetensors"), tiny(seed=1)
    before = weights.stat()
    time.sleep(0.02)
    weights.write_bytes(Path(save(other, "other"), weights.name).read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))  # The same name, size, inode and date.

    assert score(model, name="run") == expected(other)
    assert column("SELECT logprob FROM scores WHERE run LIKE 'run~%'") == [expected(network)]


@pytest.mark.parametrize("has_change_time", [True, False])
def test_a_remembered_hash_is_dropped_when_only_the_content_differs(has_change_time, monkeypatch):
    monkeypatch.setattr(file_hashes, "_SETTLED_AFTER_SECONDS", 0)
    (file := Path("weights")).write_bytes(bytes(100_000))
    before, _ = file.stat(), file_hashes.hash_files([file])
    time.sleep(0.02)
    file.write_bytes(content := bytes(99_999) + b"1" if has_change_time else b"1" * 100_000)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    if not has_change_time:
        stat = Path.stat
        monkeypatch.setattr(Path, "stat", lambda path, **options: before if path == file else stat(path, **options))
    assert file_hashes.hash_files([file]) == [hashlib.sha256(content).hexdigest()]


def test_a_copy_of_a_model_shares_its_results(folder, no_loading):
    first = score(folder)
    no_loading()
    assert score(shutil.copytree(folder, "elsewhere")) == first


def test_dtype_configuration_and_tokenizer_are_in_the_key(folder, column):
    score(folder, name="a")
    score(folder, name="b", dtype="bfloat16")
    for name, file, change in [
        ("c", "config.json", {"rms_norm_eps": 0.1}),
        ("d", "tokenizer_config.json", {"bos_token": "!"}),
    ]:
        path = Path(shutil.copytree(folder, name), file)
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
        score(name, name=name)
    assert column("SELECT count(DISTINCT logprob) FROM scores") == [4]


def test_models_share_spellings_only_if_their_tokenizers_are_alike(network):
    grown = copy.deepcopy(tokenizer())
    grown.add_tokens(["otterish"])
    first, twin, other = (
        logitbook.Model(network, words).snapshot().vocabulary.spellings for words in (tokenizer(), tokenizer(), grown)
    )
    assert first is twin
    assert other.pieces == first.pieces | {50257: "otterish"}


def test_a_model_object_is_left_as_it_was_and_hashed_at_each_use(network):
    trained = copy.deepcopy(network).train()
    description, attention = repr(trained), trained.config._attn_implementation
    model = logitbook.Model(trained, tokenizer())
    assert score(model) == expected(network)
    assert (repr(trained), trained.config._attn_implementation, trained.training) == (description, attention, True)

    trained.lm_head.weight.data.mul_(2)
    assert score(model) == expected(trained.eval())

    trained.model.norm.register_forward_hook(lambda module, inputs, output: -output)
    with pytest.raises(logitbook.InputError, match="forward hooks"):
        score(model)


@pytest.mark.parametrize(
    "adapter",
    [
        peft.LoraConfig(init_lora_weights=False, target_modules=["q_proj", "gate_proj"]),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
    ],
    ids=["lora", "prompt"],
)
def test_peft_adapters(adapter, folder, network):
    adapted = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(folder), adapter).eval()
    adapted.save_pretrained("adapter")
    ids = torch.tensor([[50256, *tokenizer()(TEXT).input_ids]])
    logprobs = adapted(input_ids=ids).logits[0, -ids.shape[1] : -1].log_softmax(-1).gather(1, ids[0, 1:, None])

    assert score(folder) == expected(network)
    assert score("adapter") == approx(logprobs.sum().item(), abs=1e-3) != expected(network)
    assert score((adapted, tokenizer())) == approx(logprobs.sum().item(), abs=1e-3)


def test_an_adapter_whose_weights_do_not_load_is_refused(folder):
    lora = peft.LoraConfig(init_lora_weights=False, target_modules=["q_proj"])
    peft.get_peft_model(transformers.AutoModel.from_pretrained(folder), lora).save_pretrained("of-the-trunk")
    with pytest.raises(logitbook.LogitbookError, match=r"Cannot load of-the-trunk.*missing adapter keys"):
        score("of-the-trunk")

    resized = transformers.AutoModelForCausalLM.from_pretrained(folder)
    resized.resize_token_embeddings(50258, mean_resizing=False)
    peft.get_peft_model(resized, lora).save_pretrained("resized", save_embedding_layers=True)
    with pytest.raises(logitbook.LogitbookError, match=r"Cannot load resized.*size mismatch"):
        score("resized")


def test_a_tokenizer_is_never_ignored_or_trusted_past_the_embeddings(folder, network):
    with pytest.raises(logitbook.InputError, match="the tokenizer in its folder"):
        logitbook.Model(folder, tokenizer())
    larger = copy.deepcopy(tokenizer())
    larger.add_tokens(["<gap>"])
    assert score((network, larger)) == expected(network)
    with pytest.raises(logitbook.InputError, match=r"'<gap>'.*has no embedding"):
        logitbook.score(["Mind the <gap>."], (network, larger))


def test_using_a_tokenizer_does_not_make_it_another_model(network):
    own = copy.deepcopy(tokenizer())
    model = logitbook.Model(network, own)
    before = model.snapshot().fingerprint
    own(TEXT, truncation=True, max_length=2)
    assert model.snapshot().fingerprint == before


def test_information_can_be_added_by_a_call_with_a_limit(network):
    logitbook.score(["One.", "Two."], (network, tokenizer()), name="run")
    described = logitbook.Model(network, tokenizer(), info={"family": "tiny", "step": 100})
    logitbook.score(["One.", "Two."], described, name="run", limit=1)
    assert logitbook.sql("SELECT family, step FROM models").rows() == [("tiny", 100)]


@pytest.mark.parametrize(
    ("adapter", "engine"),
    [
        (peft.LoraConfig(init_lora_weights=False, target_modules=["q_proj"]), "prefix tree"),
        (peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=1), "padded rows, all logits"),
        (
            peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"], alora_invocation_tokens=[9]),
            "padded rows, all logits",
        ),
    ],
    ids=["lora", "prompt", "alora"],
)
def test_an_adapter_is_not_dropped_however_little_the_probe_sees_of_it(adapter, engine, monkeypatch):
    monkeypatch.setattr("logitbook.extract.engine.probe._LOOSEST_TOLERANCE", 100)
    adapted = peft.get_peft_model(tiny().bfloat16(), adapter).eval()
    assert str(logitbook.Model(adapted, tokenizer(), stock_layers=True).snapshot().engine.way) == engine


def test_a_model_that_cannot_be_run_is_refused():
    adapted = peft.get_peft_model(small_t5(), peft.PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=2))
    with pytest.raises(logitbook.InputError, match="cannot be run as a language model"):
        score((adapted, tokenizer(T5)))


def test_a_device_map_that_offloads_a_layer(folder, network, column):
    places = {"model.embed_tokens": "cpu", "model.layers.0": "disk", "model.layers.1": "cpu", "model.norm": "cpu"}
    assert score(folder, device_map={**places, "model.rotary_emb": "cpu", "lm_head": "disk"}) == expected(network)
    assert column("SELECT engine FROM runs") == ["prefix tree"]


def test_a_sweep_over_revisions_is_one_command(tmp_path):
    repository = tmp_path / "hub" / "models--lab--tiny"
    (repository / "refs").mkdir(parents=True)
    networks = {step: tiny(seed=step) for step in (1, 20)}
    for step, network in networks.items():
        commit = f"{step:040}"
        save(network, repository / "snapshots" / commit)
        (repository / "refs" / f"step{step}").write_text(commit)
    Path("text.txt").write_text(TEXT)
    Path("models.csv").write_text("model,tokens_seen\nlab/tiny@step1,2048\nlab/tiny@step20,40960\n")

    sweep = command("score", "text.txt", "--model", "lab/tiny@step1,step20", "--model-info", "models.csv")
    subprocess.run(sweep, env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}, check=True)
    found = logitbook.sql("SELECT step, tokens_seen, logprob FROM scores JOIN models USING (model) ORDER BY step")
    assert found.rows() == [(1, 2048, expected(networks[1])), (20, 40960, expected(networks[20]))]


@pytest.mark.parametrize(
    ("name", "step"),
    [("a/b@step143000", 143000), ("out/checkpoint-500", 500), ("a/b@stage1-step2k-tokens9B", 2000), ("gpt2", None)],
)
def test_training_step(name, step):
    assert training_step(name) == step


@pytest.mark.parametrize("saved", ["float32", "float16", "bfloat16"])
def test_the_default_dtype_is_never_coarser_than_the_checkpoint(saved, network, monkeypatch):
    save(copy.deepcopy(network).to(getattr(torch, saved)), "model")
    weights = safetensors.torch.load_file("model/model.safetensors")
    masks = {"attention.bias": torch.ones(2048, 2048, dtype=torch.uint8)}  # More numbers than the weights have.
    Path("model/model.safetensors").write_bytes(safetensors.torch.save(weights | masks))
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))
    assert logitbook.Model("model", device="cpu").snapshot().dtype == "float32"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert Placement().chosen_device() == "cuda"
    assert logitbook.Model("model").snapshot().dtype == saved


def test_pickles_and_remote_code_are_loaded_only_when_asked_for(folder, network):
    shutil.copytree(folder, "pickled", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(network.state_dict(), "pickled/pytorch_model.bin")
    with pytest.raises(logitbook.InputError, match="--allow-pickle"):
        score("pickled")
    assert score("pickled", allow_pickle=True) == expected(network)

    shutil.copytree(folder, "remote")
    Path("remote/own.py").write_text("open('ran', 'w')")
    Path("remote/config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(logitbook.InputError, match="--trust-remote-code"):
        score("remote")
    assert not Path("ran").exists()


def test_a_checkpoint_without_an_output_layer_is_refused():
    with pytest.raises(logitbook.InputError, match=r"lm_head\.weight.*random"):
        score(save(tiny(auto="AutoModel"), "headless"))


def test_every_name_is_checked_before_the_first_model_loads(folder, no_loading):
    no_loading()
    with pytest.raises(logitbook.InputError, match="neither a folder nor a hub id"):
        score([folder, "./no/such/model"])
