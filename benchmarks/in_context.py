"""The in-context learning studies beside lm-evaluation-harness, and the cost of planning a paper-sized sweep.

Our time is one call of `logitbook.extract` on a new store: planning, tokenising, computing, storing, reading back.
The peer shares nothing between prompts, so it is timed on a sample of them, and its time is scaled by their length.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import lm_eval_scorer
from scoring import time_peer, timed
from tabulate import tabulate
from workloads import DEFAULT_DATA

import logitbook

# Under template 1 a label starts a line, and lm-eval would score the line break too.
SWEEPS = {
    "label-sensitivity": {"datasets": "sst2", "methods": "direct", "seeds": "13,21", "limit": 200},
    "task-learning": {"datasets": "sst2", "template": "2", "alphabets": "numbers", "limit": 12},
}
_PLANNING = """
import sys, time, logitbook
from logitbook.extract import design
from logitbook.extract.job import Job
from logitbook.extract.recorder import Place
from logitbook.extract.studies import STUDIES
from logitbook.store import Store

model = logitbook.Model(sys.argv[2])
model.snapshot().vocabulary
start, study = time.perf_counter(), STUDIES["label-sensitivity"]
settings = study.settings.parse({"k": "4,8,16,32", "verbosity": "minimal,manual,verbose"})
place = Place(Store("absent.duckdb"), "run")
job = Job(design.make_design(study, sys.argv[1], settings, None), model.snapshot(), place)
for count, part in enumerate(job.parts()):
    first = time.perf_counter() - start if count == 0 else first
    if count == int(sys.argv[3]):
        break
print([job.run.n_requests, first])
"""


def beside_peer(name, options):
    score, model = (
        lm_eval_scorer(name, options.device, options.dtype),
        logitbook.Model(name, device=options.device, dtype=options.dtype).load(),
    )
    score([("", "This warms the caches.")], 1)
    for study in options.studies:
        settings = SWEEPS[study] | {"limit": max(1, int(SWEEPS[study]["limit"] * options.scale))}
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder) / "s.duckdb"
            seconds, _ = timed(
                logitbook.extract, study, options.data / "icl", model=model, store=store, progress=False, **settings
            )
            scores = logitbook.sql(
                "SELECT DISTINCT ON (context, continuation) context, continuation, logprob FROM scores", store=store
            )
        prompts = sorted(set(scores["context"]))
        chosen = random.Random(0).sample(prompts, min(options.prompts, len(prompts)))
        sample = scores.filter(scores["context"].is_in(chosen))
        peer_seconds, expected, batch_size = time_peer(score, sample.drop("logprob").rows(), 4)
        peer_seconds *= sum(map(len, prompts)) / sum(map(len, chosen))
        yield {
            "model": name,
            "study": study,
            "requests": len(scores),
            "lm-eval's batch": batch_size,
            "lm-eval s": peer_seconds,
            "ours s": seconds,
            "ratio": peer_seconds / seconds,
            "largest difference": f"{abs(sample['logprob'].to_numpy() - expected).max():.0e} nats",
        }


def planning(options):
    """In a process of its own, with the tokenizer loaded and no weights."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _PLANNING, options.data / "icl", options.models[0], str(options.parts)]
    requests, first = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{requests:,} requests: the first part after {first:.1f} s; {options.parts} parts in ", end="")
    print(f"{time.perf_counter() - start:.0f} s, at a peak of {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
    parser.add_argument("--studies", nargs="+", choices=SWEEPS, default=list(SWEEPS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of items")
    parser.add_argument("--prompts", type=int, default=16, help="how many the peer is timed on")
    parser.add_argument("--parts", type=int, default=20, help="how many to plan")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()
    planning(options)
    print(
        tabulate(
            [row for name in options.models for row in beside_peer(name, options)], "keys", "github", floatfmt=".1f"
        )
    )
