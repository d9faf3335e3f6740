"""The trainer: it learns, equals a plain loop, stops early, and resumes as if nothing had happened."""

import copy
from pathlib import Path

import pytest
import torch
import transformers
from helpers import DEVICES, T5, encode, save, small_t5, tiny
from pytest import approx
from safetensors.torch import load_file

import logitbook
from logitbook.extract.training import loop
from logitbook.extract.training.lessons import imitation
from logitbook.extract.training.recipe import Recipe
from logitbook.extract.training.trainer import Training
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Ask, Lesson

ANIMALS = {"otter": "river", "camel": "desert", "shark": "deep sea", "eagle": "high cliff"}


def pairs(numbers):
    return [{"prompt": f"{n} {animal}:", "answer": home} for n in numbers for animal, home in ANIMALS.items()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["causal", "encoder-decoder"])
def test_a_trained_folder_is_an_ordinary_model_that_has_learned(kind, device, folder, column):
    base = folder if kind == "causal" else save(small_t5(), "base", T5)
    options = {
        "epochs": 12,
        "learning_rate": 0.02 if kind == "causal" else 0.005,
        "batch_size": 8,
        "patience": 12,
        "device": device,
        "progress": False,
    }
    logitbook.train("generate", pairs(range(20)), model=base, out="tuned", **options)
    outputs = logitbook.generate(pairs([77]), "tuned", max_new_tokens=5)
    assert [text.strip() for text in outputs["text"].to_numpy()] == list(ANIMALS.values())
    assert set(outputs["finish_reason"].to_numpy()) == {"eos"}
    curve = column("SELECT value FROM training WHERE metric = 'validation_loss'")
    assert len(curve) == 12
    assert min(curve) < 0.1 * curve[0]
    assert transformers.AutoTokenizer.from_pretrained("tuned").is_fast


def test_steps_equal_those_of_a_plain_loop(network, folder, column):
    rows, plain = pairs([1, 1000]), copy.deepcopy(network)
    logitbook.train("generate", rows, model=folder, out="tuned", epochs=3, warmup=0, learning_rate=0.01, device="cpu")

    optimizer, losses = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0), []
    examples = [(encode(row["prompt"]), [*encode(" " + row["answer"]), 50256]) for row in rows]
    for _ in range(3):
        sums = [
            plain(torch.tensor([p + a]), labels=torch.tensor([[-100] * len(p) + a])).loss * len(a) for p, a in examples
        ]
        loss = sum(sums) / sum(len(answer) for _, answer in examples)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert column("SELECT value FROM training") == approx(losses, abs=1e-3)


def test_the_best_epoch_is_kept_and_patience_ends_the_training(folder, monkeypatch):
    scores, seen = iter([3.0, 1.0, 2.0, 1.0, 0.0]), []

    def validate(self, network):
        seen.append(network.model.lm_head.weight.detach().clone())
        return {"validation_loss": next(scores)}

    monkeypatch.setattr("logitbook.extract.training.objectives.Imitation.validate", validate)
    outcome = logitbook.train("generate", pairs([1]), model=folder, out="tuned", epochs=9, device="cpu")
    assert outcome.select("steps", "best_epoch", "validation_loss").rows() == [(4, 2, 1.0)]
    assert load_file("tuned/model.safetensors")["lm_head.weight"].equal(seen[1])


@pytest.mark.parametrize("optimizer", ["adamw", "adafactor"])
def test_an_interrupted_training_ends_with_the_same_weights(optimizer, monkeypatch, no_loading):
    base = save(tiny(attention_dropout=0.3), "base")
    options = {"model": base, "epochs": 3, "batch_size": 4, "optimizer": optimizer, "device": "cpu", "progress": False}
    logitbook.train("generate", pairs(range(6)), out="whole", **options)

    take_step, taken = loop.take_step, []

    def counted(*arguments):
        taken.append(1)
        if len(taken) == 12:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(loop, "SECONDS_A_CHECKPOINT", 0)
    monkeypatch.setattr(loop, "take_step", counted)
    with pytest.raises(KeyboardInterrupt):
        logitbook.train("generate", pairs(range(6)), out="resumed", **options)
    assert not Path("resumed").exists()
    logitbook.train("generate", pairs(range(6)), out="resumed", **options)
    assert len(taken) == 18 + 2
    whole, resumed = (load_file(f"{name}/model.safetensors") for name in ("whole", "resumed"))
    assert all(whole[name].equal(resumed[name]) for name in whole)
    assert not Path("resumed.unfinished").exists()
    no_loading()
    logitbook.train("generate", pairs(range(6)), out="resumed", **options)


def test_nothing_is_overwritten_and_no_model_is_tested_on_its_training_file(folder, cli):
    Path("data.csv").write_text("prompt,answer\notter,river\ncamel,desert\n")
    command = "train", "generate", "--data", "data.csv", "--model", folder, "--out", "tuned", "--quiet"
    assert cli(*command).status == 0
    assert "holds something else" in cli(*command, "--set", "epochs=1").err
    assert "Did you mean 'epochs'" in cli(*command, "--set", "epoch=1").err
    assert "was trained on data.csv" in cli("generate", "data.csv", "--model", "tuned").err
    with pytest.raises(logitbook.InputError, match="was trained on the data"):
        logitbook.generate(
            {"prompt": ["otter", "camel"], "answer": ["river", "desert"]}, logitbook.Model("tuned", name="x")
        )


@pytest.mark.parametrize(("ending", "answer"), [(":", " yes"), (": ", "yes"), ("\n\n", "yes")])
def test_an_answer_is_learned_after_the_tokens_that_generation_starts_from(model, ending, answer):
    lessons, recipe = [Lesson("1", Ask("", bare=f"Q{ending}"), "yes")], Recipe()
    training = imitation("generate", lessons, model.snapshot(), WritingSettings(), recipe, [])
    [example] = training.objective()._training
    assert example.ids[: example.first].tolist() == encode(f"Q{ending}")
    assert example.ids[example.first :].tolist() == [*encode(answer), 50256]
    assert len(example.spans) == 2


def test_a_dtype_that_rounds_the_base_model_makes_another_training(folder):
    bases = (logitbook.Model(folder, dtype=dtype, device="cpu").snapshot() for dtype in ("auto", "float32", "bfloat16"))
    usual, exact, rounded = (Training("", base, Recipe(), "", None, []).key for base in bases)
    assert usual == exact != rounded


@pytest.mark.parametrize("store", ["tuned/log.duckdb", "tuned.unfinished/log.duckdb"])
def test_a_store_inside_the_models_folder_is_refused_before_training(folder, store, no_loading):
    no_loading()
    with pytest.raises(logitbook.InputError, match="Give another --out or --store"):
        logitbook.train("generate", pairs([1]), model=folder, out="tuned", store=store)
