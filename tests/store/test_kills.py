"""kill -9 and Ctrl-C at random moments. What was saved is still there, and the repeat ends as an unbroken job does."""

import multiprocessing
import os
import random
import shutil
import signal
import tarfile
import time
from pathlib import Path

import hurried
import polars as pl
import pytest
from helpers import save, tiny
from polars.testing import assert_frame_equal
from safetensors.torch import load_file

import logitbook
from logitbook.cli import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

ON_THE_MODEL = ["--model", "../model", "--device", "cpu", "--quiet"]
COMMANDS = {
    "score": ["score", "../texts.txt", *ON_THE_MODEL, "--name", "new"],
    "generate": ["generate", "../lessons.csv", *ON_THE_MODEL, "--temperature=1", "--samples=12", "--max-new-tokens=5"],
    "train": ["train", "generate", "--data", "../lessons.csv", *ON_THE_MODEL, "--out=tuned", "--set", "epochs=3"],
    "merge": ["merge", "../theirs.duckdb"],
    "migrate": ["status"],
    "remove": ["remove", "logits", "--yes"],
}
TOKENS = "SELECT run, model, request_id, position, token, logprob FROM tokens ORDER BY run, model, request_id, position"
TORN = """SELECT count(*) FROM raw_results FULL JOIN (SELECT result_id, count(*) AS n FROM raw_tokens GROUP BY ALL)
    USING (result_id) WHERE n_tokens IS DISTINCT FROM coalesce(n, 0)"""


class Bench:
    """Each job starts from the format-1 store with its spool, in a fork of a process that has imported torch."""

    def __init__(self, folder):
        self.folder, self.unbroken = folder, {}
        self.context = multiprocessing.get_context("forkserver")
        heavy = ["transformers.models.llama.modeling_llama", "transformers.models.auto.tokenization_auto"]
        self.context.set_forkserver_preload([*heavy, "logitbook.extraction", "hurried"])

    def fresh(self, name):
        shutil.rmtree(folder := self.folder / name, ignore_errors=True)
        with tarfile.open(Path(__file__).with_name("fixtures") / "format-1.tar.xz") as archive:
            archive.extractall(folder)
        return folder

    def run(self, folder, job, seconds=None, sent=None):
        """(Its exit status, how long it ran)"""
        ours, theirs = self.context.Pipe()
        process = self.context.Process(target=hurried.command, args=(folder, COMMANDS[job], theirs))
        process.start()
        theirs.close()
        ours.recv()
        started = time.monotonic()
        process.join(seconds)
        if process.is_alive():
            os.kill(process.pid, sent)
            process.join(120)
        return process.exitcode, time.monotonic() - started

    def reference(self, job):
        if job not in self.unbroken:
            status, seconds = self.run(folder := self.fresh(job), job)
            assert status == 0, (folder / "messages").read_text()
            self.unbroken[job] = folder, seconds
        return self.unbroken[job]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kills")
    model = save(tiny(hidden_size=8, tie_word_embeddings=True), folder / "model")
    (folder / "texts.txt").write_text("\n".join(f"{n} otters swam {n * 7} miles." for n in range(400)))
    (folder / "lessons.csv").write_text("prompt,answer\n" + "".join(f"Otter {n}:,river\n" for n in range(12)))
    logitbook.score(folder / "texts.txt", model, store=folder / "theirs.duckdb", device="cpu", progress=False)
    return Bench(folder)


def moments():
    """Each is a share of the time that the unbroken job took."""
    rng = random.Random(0)
    for job in COMMANDS:
        for how, count in {"kill": 10, "ctrl-c": 2}.items():
            for number in range(count):
                is_quick = (job, how, number) in {("score", "kill", 7), ("merge", "kill", 5), ("migrate", "kill", 6)}
                share = round((number + rng.random()) / count, 3)
                yield pytest.param(job, how, share, marks=[] if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("job", "how", "share"), list(moments()))
def test_a_broken_off_job_keeps_its_work_and_the_repeat_completes_it(job, how, share, bench, monkeypatch):
    (unbroken, seconds), sent = bench.reference(job), signal.SIGKILL if how == "kill" else signal.SIGINT
    status = 0
    while status == 0:  # A job that was quicker this time is tried again.
        before = logitbook.sql(TOKENS, store=(folder := bench.fresh("broken")) / "logitbook.duckdb")
        status, _ = bench.run(folder, job, share * seconds, sent)
        share *= 0.8
    monkeypatch.chdir(folder)
    messages = Path("messages").read_text()
    assert status == (-sent if how == "kill" else 1)
    assert how == "kill" or ("Interrupted" in messages and "Traceback" not in messages)

    expected, found = logitbook.sql(TOKENS, store=unbroken / "logitbook.duckdb"), logitbook.sql(TOKENS)
    if job == "remove":
        assert found.equals(before) or found.equals(expected)
    else:
        assert found.filter(pl.col("run").is_in(set(before["run"]))).equals(before)
    keys = set(logitbook.sql("SELECT lower(hex(input)) FROM raw_results").to_series())
    assert keys >= set(Path("saved").read_text().split("\n")[:-1])
    assert logitbook.sql(TORN).item() == 0

    assert (job == "remove" and found.equals(expected)) or main(COMMANDS[job]) == 0
    assert_frame_equal(logitbook.sql(TOKENS), expected, abs_tol=1e-3)
    assert logitbook.sql(TORN).item() == 0
    if job == "train":
        weights, right = (load_file(place / "tuned/model.safetensors") for place in (folder, unbroken))
        assert all(weights[name].allclose(right[name], atol=1e-5) for name in right)
        assert not Path("tuned.unfinished").exists()
