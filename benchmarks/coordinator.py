"""The most tokens a second that one coordinator and its store take in, from workers that need no time to compute.

Each worker answers with results that were really computed once, under the keys of the texts that it is sent.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from workloads import DEFAULT_DATA, requests

import logitbook
from logitbook.extract.backends import workers
from logitbook.extraction import Extraction


class Instant(workers.Replica):
    results = None

    def compute(self, texts, detail):
        """It claims 1,000 texts a second, so that its shares are of a GPU's size."""
        results = self.results = self.results or super().compute(texts[:64], detail)[0]
        copies = results.take(np.arange(len(texts)) % len(results))
        keys = pa.array([text.input for text in texts], pa.binary())
        return copies.set_column(results.column_names.index("input"), "input", keys), len(texts) / 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--texts", type=int, default=200_000)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()

    workers.Replica = Instant
    model = logitbook.Model(options.model, device="cpu", workers=1)
    model.snapshot().source.placement.cluster.connect()
    _ = model.snapshot().vocabulary
    for workload in ("pairs", "stories"):
        texts = [text for _, text in requests(workload, options.data, 10, 0)]
        many = [f"{number} {texts[number % len(texts)]}" for number in range(options.texts)]
        rates = []
        for work in (many[:100], many):  # The first shows what starting and loading take.
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                [outcome] = Extraction("score", work, model, Path(folder) / "s.duckdb", progress=False).perform()
                rates.append((outcome["tokens"], time.perf_counter() - start))
        tokens, seconds = np.subtract(rates[1], rates[0])
        print(f"{workload}: {tokens / seconds:,.0f} tokens and {options.texts / seconds:,.0f} texts a second")
