"""Writing and reading stores of many millions of tokens: a minimal-pairs run of several models, with random values.

Each step runs in a fresh process. Queries include opening the store but not Python's imports; commands include both.
"""

import argparse
import io
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from tabulate import tabulate

from logitbook.store import Store
from logitbook.store.keys import KEY_BYTES, digest
from logitbook.store.records import REQUESTS, TOKEN, Detail, RunRecord, ScorerRecord, results_table
from logitbook.store.writer import Writer

VOCABULARY = pa.array([f" w{number:04x}" for number in range(50_000)])
CHARACTERS_A_TOKEN = 6
DATA_SETS = 67  # as in BLiMP
TOKENS_A_DELIVERY = 100_000


class Clock:
    def __init__(self):
        self.seconds = self.cpu_seconds = 0

    @contextmanager
    def running(self):
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - wall
        self.cpu_seconds += time.process_time() - cpu


def token_ids(rng, shape):
    """By Zipf's law."""
    return (len(VOCABULARY) ** rng.random(shape, np.float32)).astype(np.int32) - 1


def lists(values, width):
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, width, dtype=np.int32), values)


def requests_of(rng, ids):
    number = np.arange(len(ids))
    datasets, items = np.divmod(number // 2, -(-len(ids) // (2 * DATA_SETS)))
    levels = pa.array(["good", "bad", *(f"paradigm_number_{n}" for n in range(DATA_SETS))])
    names = pa.array(["dataset", "member"]).take(np.tile([0, 1], len(ids)))
    values = levels.take(np.stack([2 + datasets, number % 2], 1).ravel())
    columns = {
        "request_id": number,
        "trial_id": number // 2,
        "item": pa.array(items).cast(pa.string()),
        "input": pa.array(np.frombuffer(rng.bytes(KEY_BYTES * len(ids)), f"V{KEY_BYTES}").tolist()),
        "context": pa.repeat("", len(ids)),
        "continuation": pc.binary_join(lists(VOCABULARY.take(ids.ravel()), ids.shape[1]), ""),
        "factors": pa.MapArray.from_arrays(np.arange(0, len(names) + 1, 2, dtype=np.int32), names, values),
    }
    return pa.table({field.name: pa.nulls(len(ids), field.type) for field in REQUESTS} | columns).cast(REQUESTS)


def results_of(rng, scorer, inputs, ids, is_good, detail):
    (n_texts, length), n = ids.shape, ids.size
    position, normalizer = np.tile(np.arange(length), n_texts), rng.normal(15, 3, n)
    logprob = -rng.gamma(2, 2, n) * np.where(is_good, 0.8, 1).repeat(length)
    top_logits = normalizer[:, None] - rng.exponential(0.5, (n, detail.top_k)).cumsum(1)
    columns = {
        "position": position,
        "token_id": ids.ravel(),
        "char_start": position * CHARACTERS_A_TOKEN,
        "char_end": (position + 1) * CHARACTERS_A_TOKEN,
        "logit": normalizer + logprob,
        "log_normalizer": normalizer,
        "rank": token_ids(rng, n) // 10 + 1,
        "entropy": rng.gamma(4, 1, n),
        "word_end_logprob": -rng.exponential(0.3, n),
        "top_ids": lists(token_ids(rng, n * detail.top_k), detail.top_k),
        "top_logits": lists(top_logits.ravel(), detail.top_k),
    }
    fields = [pa.array(columns.get(field.name, pa.nulls(n))).cast(field.type) for field in TOKEN]
    return results_table(
        scorer,
        inputs,
        detail,
        logprob=logprob.reshape(ids.shape).sum(1),
        n_tokens=np.full(n_texts, length),
        n_bytes=np.full(n_texts, length * CHARACTERS_A_TOKEN),
        word_start_logprob=-rng.exponential(0.3, n_texts).astype(np.float32),
        tokens=lists(pa.StructArray.from_arrays(fields, fields=list(TOKEN)), length),
    )


def run_record(model, n_requests):
    nothing = {"item_limit": None, "revision": None, "step": None, "settings": "{}", "data": "[]", "notes": "{}"}
    return RunRecord(
        name="pairs",
        model=model,
        scorer=digest(model),
        design=digest("design"),
        family=digest("family"),
        study="minimal-pairs",
        n_requests=n_requests,
        factor_types={"dataset": "VARCHAR", "member": "VARCHAR"},
        word_factor_types={},
        model_info={},
        model_info_types={},
        started_at=datetime.now(),
        **nothing,
    )


def write(store, clock, n_tokens, n_models, length):
    """Making the values is left out of the time."""
    rng, writer, step = np.random.default_rng(0), Writer(store), 2 * (TOKENS_A_DELIVERY // length // 2)
    ids = token_ids(rng, (2 * (n_tokens // (2 * n_models * length)), length))
    requests, words = requests_of(rng, ids), np.arange(len(VOCABULARY), dtype=np.int32)
    with clock.running():
        store.create()
        writer.add_vocabulary("words", pa.table({"token_id": words, "token": VOCABULARY, "starts_word": words >= 0}))
        writer.add_requests(digest("design"), 0, requests.to_batches())
    for number in range(n_models):
        run = run_record(f"model-{number}", len(ids))
        with clock.running():
            writer.add(ScorerRecord(run.scorer, run.scorer, "causal", "words", parameters=10**8 << number))
            writer.add(run)
        for chosen in np.split(rng.permutation(len(ids)), range(step, len(ids), step)):  # The engine sorts by text.
            inputs = requests["input"].take(chosen)
            results = results_of(rng, run.scorer, inputs, ids[chosen], chosen % 2 == 0, Detail())
            with clock.running():
                writer.add_results(results)
    with clock.running():
        store.fold()


def query(store, clock, text, n_rows):
    import polars  # noqa: F401

    from logitbook import sql

    with clock.running():
        assert len(sql(text, store=store.path)) == n_rows


def command(store, clock, *arguments):
    with clock.running(), redirect_stdout(io.StringIO()):
        from logitbook.cli import main

        assert main([*map(str, arguments), "--store", str(store.path)]) == 0


def peak_megabytes():
    if peak := getattr(psutil.Process().memory_info(), "peak_wset", None):  # Windows
        return peak / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if psutil.MACOS else 1e3)


def measured(step, path, *arguments):
    step(Store(path), clock := Clock(), *arguments)
    return {"seconds": clock.seconds, "CPU seconds": clock.cpu_seconds, "peak MB": peak_megabytes()}


def rows(folder, millions, options):
    path, n_tokens = folder / f"{millions:g}.duckdb", int(millions * 1e6)
    item = "model = 'model-0' AND dataset = 'paradigm_number_3' AND item = '1'"
    steps = {
        "write": (write, n_tokens, options.models, options.length),
        "aggregate": (query, "SELECT model, avg(logprob) FROM scores GROUP BY model", options.models),
        "item": (query, f"FROM tokens WHERE {item}", 2 * options.length),
        "analyze": (command, "analyze", "pairs"),
        "report": (command, "report", "--out", folder / "report"),
    }
    for name, (step, *arguments) in steps.items():
        if name == "write" and path.exists():
            continue
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            row = process.submit(measured, step, path, *arguments).result()
        if name == "write":
            row["note"] = (
                f"{n_tokens / row['seconds']:,.0f} tokens a second, {path.stat().st_size / n_tokens:.0f} B each"
            )
        if name == "report":
            row["note"] = f"{sum(page.stat().st_size for page in (folder / 'report').iterdir()) / 1e6:.1f} MB"
        yield {"million tokens": f"{millions:g}", "step": name, **row}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[10, 100], help="millions of tokens")
    parser.add_argument("--models", type=int, default=4)
    parser.add_argument("--length", type=int, default=20, help="tokens a text")
    parser.add_argument("--keep", type=Path, help="a folder to keep the stores in, and to reuse them from")
    options = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as temporary:
        for millions in options.sizes:
            table = list(rows(options.keep or Path(temporary), millions, options))
            print(tabulate(table, "keys", "github", floatfmt=("g", "", ".2f", ".2f", ".0f")), "\n", flush=True)


if __name__ == "__main__":
    main()
