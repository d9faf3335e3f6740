"""Scoring speed beside lm-evaluation-harness and minicons: one run, the same model and dtype, the peer at its best.

Our time is one call of `logitbook.score` on a new store: tokenising, computing, storing and reading the scores back.
Loading is left out on both sides. For each model's first workload, whole processes are timed too.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import torch
from arithmetic import Needs, best_product
from peers import PEERS
from random_llama import SHAPES, save_random_llama
from tabulate import tabulate
from workloads import DEFAULT_DATA, WORKLOADS, requests

import logitbook
from logitbook.extract.models.hub import cap_timeout

cap_timeout()  # The peers fetch models too.

# model: (peer, workloads, share of the usual size)
SPECIAL_CASES = {
    "google/flan-t5-small": ("lm-eval", ["prompts"], 2),
    "google-bert/bert-base-uncased": ("minicons", ["pairs"], 0.25),
}
CPU_MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", *SPECIAL_CASES]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def time_peer(score, work, batch_size):
    """Move the batch size by factors of four for as long as that helps, and keep the best time."""
    runs = {}
    while untried := [size for size in (batch_size, batch_size * 4, batch_size // 4) if size and size not in runs]:
        try:
            runs[untried[0]] = timed(score, work, untried[0])
        except torch.OutOfMemoryError:
            runs[untried[0]] = math.inf, None
        batch_size = min(runs, key=lambda size: (runs[size][0], size))
        if batch_size >= len(work):
            break
    return *runs[batch_size], batch_size


def time_ours(model, work, options):
    times = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            seconds, scores = timed(logitbook.score, work, model, store=Path(folder) / "s.duckdb", progress=False)
        times.append(seconds)
    return min(times), scores["logprob"].to_numpy()


def time_processes(peer, model, work, batch_size, options):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "requests.jsonl"
        file.write_text("\n".join(json.dumps({"context": c, "continuation": t}) for c, t in work), encoding="utf-8")
        theirs = [Path(__file__).with_name("peers.py"), peer, model, options.device, options.dtype, file, batch_size]
        ours = [
            "-m",
            "logitbook",
            "score",
            file,
            "--model",
            model,
            "--device",
            options.device,
            "--dtype",
            options.dtype,
        ]
        return [
            timed(subprocess.run, [sys.executable, *map(str, command)], check=True, capture_output=True)[0]
            for command in (theirs, [*ours, "--store", Path(folder) / "s.duckdb"])
        ]


def compare(name, source, options):
    peer, workloads, share = SPECIAL_CASES.get(name, (options.peer, list(WORKLOADS), 1))
    score = PEERS[peer](source, options.device, options.dtype)
    layers = {"": False, " (stock layers)": True} if options.stock else {"": False}
    needs = None if name in SPECIAL_CASES else Needs(source)
    models = {
        label: logitbook.Model(source, device=options.device, dtype=options.dtype, stock_layers=stock).load()
        for label, stock in layers.items()
    }
    warm_up = [("", f"Sentence number {number} warms the caches.") for number in range(128)]
    score(warm_up[:16], 4)
    for model in models.values():
        time_ours(model, warm_up, options)

    for workload in [workload for workload in workloads if workload in options.workloads]:
        work = requests(workload, options.data, options.scale * share, options.seed)
        if peer == "llama.cpp" and not work[0][0]:  # It scores only what follows a context.
            continue
        peer_seconds, expected, batch_size = time_peer(score, work, options.batch_size)
        row = {
            "workload": workload,
            "requests": len(work),
            "peer": f"{peer}, batch {batch_size}",
            "peer s": peer_seconds,
        }
        for label, model in models.items():
            seconds, found = time_ours(model, work, options)
            if not label:
                row |= {"ours s": seconds, "largest difference": f"{abs(found - expected).max():.0e}"}
            row[f"ratio{label}"] = peer_seconds / seconds
        if needs:
            row["share of the limit"] = needs.operations(work) / row["ours s"] / options.limit
        if options.processes and workload == workloads[0]:
            row["peer process s"], row["our process s"] = time_processes(peer, source, work, batch_size, options)
        print(name, row, file=sys.stderr)
        yield row


def main(argv=None):
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(SHAPES) if gpu else CPU_MODELS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peer", choices=PEERS.keys() - {"minicons"}, default="lm-eval")
    parser.add_argument(
        "--stock", action=argparse.BooleanOptionalAction, default=not gpu, help="also time stock layers"
    )
    parser.add_argument("--device", default="cuda" if gpu else "cpu")
    parser.add_argument("--dtype", default="bfloat16" if gpu else "float32")
    parser.add_argument("--batch-size", type=int, default=64 if gpu else 4, help="where the search starts")
    parser.add_argument("--scale", type=float, default=10 if gpu else 1, help="multiplies each workload's size")
    parser.add_argument("--repeats", type=int, default=2, help="our best time counts, as the peer's does")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", action=argparse.BooleanOptionalAction, default=not gpu)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M", help="for the random models")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args(argv)
    options.limit = best_product(options.device, options.dtype)
    print(f"The best matrix product: {options.limit / 1e9:,.0f} GFLOP/s")

    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            source = save_random_llama(name, options.tokenizer, folder, options.device) if name in SHAPES else name
            rows = list(compare(name, source, options))
        if len(rows) > 1:
            ratios = [column for column in rows[0] if column.startswith(("ratio", "share"))]
            rows.append({"workload": "geometric mean"} | {c: geometric_mean(row[c] for row in rows) for c in ratios})
        print(f"\n{name}, {options.dtype} on {options.device}\n")
        print(
            tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f", disable_numparse=[5] if rows else False),
            flush=True,
        )


if __name__ == "__main__":
    main()
