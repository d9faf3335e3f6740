"""What `--dtype bfloat16` gains in speed over float32, and how far it moves the scores of BLiMP's pairs."""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
from scoring import timed
from tabulate import tabulate
from workloads import DEFAULT_DATA, pairs

import logitbook


def scored(name, dtype, work, device):
    """The seconds, each token's log-probability, and whether each pair's first member wins."""
    model = logitbook.Model(name, dtype=dtype, device=device).load()
    with tempfile.TemporaryDirectory() as folder:
        seconds, scores = timed(logitbook.score, work, model, store=Path(folder) / "s", progress=False)
        tokens = logitbook.sql("SELECT logprob FROM tokens ORDER BY request_id, position", store=Path(folder) / "s")
    return seconds, tokens["logprob"].to_numpy(), np.greater(*scores["logprob"].to_numpy().reshape(-1, 2).T)


def compare(name, work, device):
    (seconds, exact, wins), (half_seconds, half, half_wins) = (
        scored(name, dtype, work, device) for dtype in ("float32", "bfloat16")
    )
    moved = abs(half - exact)
    return [name, seconds / half_seconds, moved.mean(), moved.max(), f"{(wins != half_wins).sum()} of {len(wins)}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=float, default=0.5)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()
    work = pairs(options.data, options.scale, random.Random(0))
    columns = ["model", "speed", "mean nats a token", "most", "verdicts changed"]
    print(tabulate([compare(name, work, options.device) for name in options.models], columns, "github", ".3f"))
