"""Each study's whole `extract` on the papers' data beside its time inside the models, and one report of them all.

Loading weights and importing libraries are left out of both. What is inside is clocked around the engine's calls.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import wraps
from pathlib import Path

import sentence_transformers
from scoring import timed
from tabulate import tabulate
from workloads import DEFAULT_DATA

import logitbook
from logitbook.extract.engine import probe, vocabulary
from logitbook.extract.engine.engine import Engine
from logitbook.extract.generation import pooled_lanes, searches
from logitbook.extract.generation import probe as generation_probe
from logitbook.extract.generation.plain_lanes import PlainLanes
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.training import loop

SHORT = {"max_new_tokens": 24}
# study: (data, limit, settings), for about 15 s on two cores
STUDIES = {
    "minimal-pairs": ("prompting/blimp_original", 200, {}),
    "multiple-choice": ("rationales/commonsense_qa.validation.jsonl", 200, {}),
    "surprisal": ("generation/roc_stories.test.jsonl", 200, {"text": "continuation"}),
    "prompting": ("prompting", 12, {"experiments": "1,2"}),
    "task-learning": ("icl", 4, {"datasets": "sst2", "k": "8"}),
    "label-sensitivity": ("icl", 12, {"datasets": "sst2", "methods": "direct", "seeds": "13,21"}),
    "numerical-planning": ("generation", 20, SHORT),
    "content-control": ("generation", 10, {"tasks": "keywords", **SHORT}),
    "stories": ("generation", 32, {"datasets": "roc_stories", "decoders": "nucleus,typical", "max_new_tokens": 48}),
    "paraphrase": ("generation", 6, SHORT),
    "rationale-utility": ("rationales", 8, SHORT),
    "pinto": (
        "rationales",
        8,
        {"datasets": "commonsense_qa", "reasoner": "google-t5/t5-small", "methods": "pinto", "train_items": 8}
        | {"seeds": 1, "epochs": 1, "batch_size": 4, "max_new_tokens": 12},
    ),
}
CLOCKED = {
    "model": [
        (Engine, "_step"),
        *((lanes, name) for lanes in (pooled_lanes.PooledLanes, PlainLanes) for name in ("admit", "advance")),
        (searches.Sampling, "step"),
        (sentence_transformers.SentenceTransformer, "encode"),
        (loop, "fit"),
    ],
    "loading": [
        *((Checkpoint, name) for name in ("network", "tokenizer", "config")),
        (vocabulary.Vocabulary, "__init__"),
        (probe, "fastest_engine"),
        (generation_probe, "fastest_generator"),
        (sentence_transformers.SentenceTransformer, "__init__"),
    ],
}


def start_clocks():
    """A call inside another counts only towards the outer one."""
    seconds, running = Counter(), []

    def clocked(call, kind):
        @wraps(call)
        def wrapper(*arguments, **options):
            running.append(time.perf_counter())
            try:
                return call(*arguments, **options)
            finally:
                started = running.pop()
                seconds[kind] += 0 if running else time.perf_counter() - started

        return wrapper

    for kind, places in CLOCKED.items():
        for owner, name in places:
            setattr(owner, name, clocked(getattr(owner, name), kind))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()

    model, seconds, rows = logitbook.Model(options.model), start_clocks(), []
    with tempfile.TemporaryDirectory() as folder:
        logitbook.generate(["This warms"], model, max_new_tokens=20, store=Path(folder) / "warm", progress=False)
        for study in options.studies:
            data, limit, settings = STUDIES[study]
            where = {"model": model, "store": Path(folder) / "logitbook.duckdb", "progress": False}
            seconds.clear()
            limit = max(int(limit * options.scale), 1)
            whole = timed(logitbook.extract, study, options.data / data, limit=limit, **where, **settings)[0]
            whole -= seconds["loading"]
            rows.append([study, whole, seconds["model"], 100 * (whole / seconds["model"] - 1)])
            print(rows[-1], file=sys.stderr)
        report = timed(subprocess.run, [sys.executable, "-m", "logitbook", "report"], cwd=folder, check=True)[0]
    print(tabulate(rows, ["study", "whole s", "in the model s", "% more"], "github", ".1f"))
    print(f"\nThe report of them all: {report:.1f} s")


if __name__ == "__main__":
    main()
