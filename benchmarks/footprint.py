"""Start-up times, peak memory and the store's size, through the command line. Needs a POSIX system."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate
from workloads import DEFAULT_DATA, requests


def run(folder, *arguments):
    """(Seconds, peak megabytes, standard output) of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "logitbook", *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def write_texts(path, texts):
    path.write_text("\n".join(json.dumps({"text": text}) for text in texts), encoding="utf-8")
    return path


def growth(folder, options):
    """A one-layer model keeps this quick, and leaves the memory that does not belong to the model in plain view."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    sentences = [text for _, text in requests("pairs", options.data, 10, 0)]
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    tokenizer.train_new_from_iterator(sentences, 2000, show_progress=False).save_pretrained(folder / "small")
    config = GPT2Config(vocab_size=2000, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).save_pretrained(folder / "small")
    for count in options.sizes:
        file = write_texts(folder / f"{count}.jsonl", (f"{sentences[n % len(sentences)]} {n}" for n in range(count)))
        store = folder / f"{count}.duckdb"
        seconds, megabytes, output = run(folder, "score", file, "--model", "small", "--store", store, "--format=json")
        yield {
            "requests": count,
            "file MB": file.stat().st_size / 1e6,
            "seconds": seconds,
            "peak MB": megabytes,
            "store bytes a token": store.stat().st_size / json.loads(output)[0]["tokens"],
        }


def everyday(folder, options):
    job = ["extract", "minimal-pairs", "--data", options.data / "prompting/blimp_original", "--model", options.model]
    seconds, _, output = run(folder, *job, "--format", "json")
    tokens = json.loads(output)[0]["tokens"]
    yield f"extract, 4 BLiMP files ({tokens:,} tokens)", seconds
    print(f"{(folder / 'logitbook.duckdb').stat().st_size / tokens:.0f} bytes a token, with texts and vocabulary\n")
    commands = {
        "the same again": job,
        "--help": ["--help"],
        "sql": ["sql", "SELECT dataset, avg(logprob) FROM scores GROUP BY ALL"],
        "analyze": ["analyze", "minimal-pairs"],
        "report": ["report"],
    }
    for name, arguments in commands.items():
        yield name, min(run(folder, *arguments)[0] for _ in range(3))


def ten_lines(folder, options):
    file = write_texts(folder / "ten.jsonl", [text for _, text in requests("pairs", options.data, 1, 0)[:10]])
    loading = (
        "import sys; from transformers import AutoModelForCausalLM as M, AutoTokenizer as T; "
        "M.from_pretrained(sys.argv[1]); T.from_pretrained(sys.argv[1])"
    )
    bare, ours = [], []
    for number in range(3):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", loading, options.model], check=True, capture_output=True)
        bare.append(time.perf_counter() - start)
        ours.append(run(folder, "score", file, "--model", options.model, "--store", f"ten{number}.duckdb")[0])
    return [("importing transformers and loading the model", min(bare)), ("score, ten lines, new store", min(ours))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 300_000, 900_000])
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        times = [*everyday(Path(name), options), *ten_lines(Path(name), options)]
        print(tabulate(times, ["command", "seconds"], "github", floatfmt=".2f"), "\n")
        print(tabulate(list(growth(Path(name), options)), "keys", "github", floatfmt=".0f"))
