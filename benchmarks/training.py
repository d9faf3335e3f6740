"""A reasoner's training step beside a plain transformers loop, on the same batches with the same optimiser."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from scoring import timed
from tabulate import tabulate
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, T5Config
from transformers.optimization import Adafactor
from workloads import DEFAULT_DATA

import logitbook
from logitbook.extract.engine.encoding import Encoder
from logitbook.extract.engine.engine import attention_for_any_shape
from logitbook.extract.rationales.cases import Case, Variation
from logitbook.extract.rationales.objective import Choosing
from logitbook.extract.rationales.questions import Question
from logitbook.extract.settings import Rules
from logitbook.extract.training.loop import take_step


def read_cases(data, count):
    """Each option gets the human rationale of another question, so that lengths are like real ones."""
    lines = (data / "rationales/commonsense_qa.train.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines))
    for number, row in enumerate(rows[:count]):
        listed = tuple(row["choices"]["text"])
        question = Question(row["id"], row["question"], listed, listed["ABCDE".index(row["answerKey"])], {}, "", {})
        yield Case(question, [rows[5 * number + n]["ecqa_explanation"] for n in range(len(question.options))])


def plain_step(model, tokenizer, optimizer, cases):
    """Padded to the batch. It is given its texts, and so tokenises them too, which is a small part of its time."""
    requests = [request for case in cases for request in case.requests()]
    options = {"padding": True, "return_tensors": "pt"}
    inputs = tokenizer([request.context for request in requests], **options).to(model.device)
    targets = tokenizer([r.continuation for r in requests], add_special_tokens=False, **options).to(model.device)
    with (
        torch.autocast(model.device.type, torch.bfloat16, enabled=model.device.type == "cuda"),
        attention_for_any_shape(),
    ):
        logits = model(**inputs, labels=targets.input_ids).logits
    logprobs = -torch.nn.functional.cross_entropy(
        logits.float().flatten(0, 1), targets.input_ids.flatten(), reduction="none"
    )
    means = (logprobs.view_as(targets.input_ids) * targets.attention_mask).sum(1) / targets.attention_mask.sum(1)
    scores = means.split([len(case.rationales) for case in cases])
    loss = -torch.stack([own.log_softmax(0)[case.gold] for own, case in zip(scores, cases, strict=True)]).mean()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def main(argv=None):
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="random-t5-base" if gpu else "google-t5/t5-small")
    parser.add_argument("--tokenizer", default="google/flan-t5-small")
    parser.add_argument("--steps", type=int, default=20 if gpu else 3)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args(argv)

    base = T5Config(d_model=768, d_ff=3072, num_layers=12, num_heads=12, decoder_start_token_id=0)
    is_random, tokenizer = options.model == "random-t5-base", AutoTokenizer.from_pretrained(options.tokenizer)
    model = (
        AutoModelForSeq2SeqLM.from_config(base) if is_random else AutoModelForSeq2SeqLM.from_pretrained(options.model)
    )
    model.to("cuda" if gpu else "cpu")
    snapshot = logitbook.Model(model, tokenizer, stock_layers=True).snapshot()
    network, cases = snapshot.engine.network, list(read_cases(options.data, 16 * (options.steps + 1)))
    objective = Choosing(Encoder(snapshot.vocabulary, Rules()), cases, [], Variation())
    optimizer = Adafactor(model.train().parameters(), 3e-4, relative_step=False, scale_parameter=False)

    def our_step(batch):
        return float(take_step(network, objective, optimizer, batch, np.random.default_rng(0))["loss"])

    times = [
        (timed(plain_step, model, tokenizer, optimizer, [cases[n] for n in batch])[0], timed(our_step, batch)[0])
        for batch in np.arange(len(cases)).reshape(-1, 16)
    ]
    plain, ours = np.mean(times[1:], 0)  # The first step warms both up.
    print(
        tabulate([[options.model, plain, ours, plain / ours]], ["model", "plain s", "ours s", "ratio"], "github", ".3f")
    )


if __name__ == "__main__":
    main()
