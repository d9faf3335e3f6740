"""Benchmarks run at a toy size, the GPU's route on whatever device there is. Nothing is timed here."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import in_context
import large_store
import random_llama
import scoring
from backport import backport
from helpers import GPT2, needs_shared
from workloads import DEFAULT_DATA

import logitbook
from logitbook.store import Store


@needs_shared
def test_a_random_llama_beside_lm_eval(monkeypatch, capsys):
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    monkeypatch.setitem(random_llama.SHAPES, "random-1b", shape)
    monkeypatch.setattr(scoring, "best_product", lambda *_: 1e11)  # In bfloat16, a CPU may need half a minute.
    arguments = "--models random-1b --workloads pairs prompts --dtype bfloat16 --scale 0.02 --repeats 1 "
    arguments += "--no-processes --no-stock"
    scoring.main(arguments.split())
    rows = [[cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines() if "|" in line]
    assert [row[1] for row in rows[2:]] == ["pairs", "prompts", "geometric mean"]
    assert all(float(row[rows[0].index("largest difference")]) < 0.1 for row in rows[2:4])


@needs_shared
def test_a_sweep_is_planned_in_a_process_of_its_own(capsys):
    in_context.planning(Namespace(data=DEFAULT_DATA, models=[GPT2], parts=0))
    assert "requests: the first part after" in capsys.readouterr().out


def test_the_backported_package_scores_into_a_store(folder):
    """There, annotations are strings."""
    copy = shutil.copytree(Path(logitbook.__file__).parent, Path("logitbook"))
    for file in copy.rglob("*.py"):
        file.write_text(backport(file.read_text(encoding="utf-8")), encoding="utf-8")
    Path("texts.txt").write_text("One text.\nAnd another.", encoding="utf-8")
    command = [sys.executable, "-m", "logitbook", "score", "texts.txt", "--model", folder, "--format", "json"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)[0]["computed"] == 2


def test_a_fold_on_several_threads_keeps_each_token_with_its_result(monkeypatch):
    """DuckDB shares out its work by groups of 122,880 rows, which other tests never fill."""
    monkeypatch.setattr(large_store, "TOKENS_A_DELIVERY", 50_000)
    monkeypatch.setattr("logitbook.store.writer._TOKENS_A_FOLD", 10**6)
    large_store.write(Store(), large_store.Clock(), 600_000, 2, 20)
    sums = "SELECT model, request_id, sum(logprob) AS total, string_agg(token, '' ORDER BY position) AS text"
    agree = "SELECT count(*) FILTER (abs(total - logprob) < 1e-3 AND text = continuation) FROM scores"
    assert logitbook.sql(f"{agree} JOIN ({sums} FROM tokens GROUP BY ALL) USING (model, request_id)").item() == 30_000


def test_the_large_store_is_a_run_that_can_be_analysed():
    large_store.write(Store(), large_store.Clock(), 40_000, 2, 20)
    assert logitbook.status().select("missing", "tokens").rows() == [(0, 20_000)] * 2
    assert logitbook.analyze("pairs", by=[], metric="accuracy")["ci_low"].min() > 0.5
