"""Requests are held compressed, and come back whole, once each and in order."""

import gc
import random
import subprocess
import sys
import tracemalloc

import pyarrow as pa
import pytest
from helpers import tokenizer

import logitbook
from logitbook.extract.design import make_design
from logitbook.extract.engine.probe import PROBE_TEXT
from logitbook.extract.pending import Pending
from logitbook.extract.studies import STUDIES
from logitbook.store import Store
from logitbook.store.keys import input_key
from logitbook.store.records import REQUESTS
from logitbook.store.writer import Writer

WORDS = PROBE_TEXT.split()


def planned(rows):
    [requests] = make_design(STUDIES["score"], rows, STUDIES["score"].settings(), None).parts(None, 1)
    return requests


@pytest.mark.parametrize("bytes_a_stretch", [1, 100_000, 1 << 30])
def test_shards_give_each_missing_text_once_and_in_order(bytes_a_stretch, monkeypatch):
    monkeypatch.setattr("logitbook.extract.pending._BYTES_A_STRETCH", bytes_a_stretch)
    rng = random.Random(0)
    rows = [(" ".join(rng.choices(WORDS, k=rng.randrange(4))), " " + rng.choice(WORDS)) for _ in range(7000)]
    stored = set(rows[::3])
    served, requests = pa.array([input_key(*row, None) for row in stored]), planned(rows)
    blocks = [block for shard in (1, 2, 3) for block in Pending(requests, served, (shard, 3)).blocks()]
    found = [(text.context, text.continuation, int(text.item)) for block in blocks for text in block]
    assert found == [(*row, rows.index(row) + 1) for row in sorted(set(rows) - stored)]


def test_a_request_of_two_sentences_is_held_in_less_room_than_its_text():
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=28)) for _ in range(20_000)]
    planned(texts[:9])
    tracemalloc.start()
    in_arrow = pa.total_allocated_bytes()
    pending = Pending(planned(texts), pa.array([], pa.binary()), (1, 1))
    held = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - in_arrow
    tracemalloc.stop()
    assert len(pending) == len(texts)
    assert held < sum(map(len, texts))


def test_a_fold_reads_requests_a_few_batches_at_a_time():
    store, texts = Store(), [f"{number} {PROBE_TEXT}" for number in range(4096)]
    store.create()
    Writer(store).add_requests("design", 0, list(planned(texts).batches(REQUESTS.names)) * 100)
    [file] = store.spool.files()
    size = file.stat().st_size
    code = "import pyarrow, logitbook.store as s; s.Store().fold(); print(pyarrow.default_memory_pool().max_memory())"
    assert int(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout) < size / 4
    with store.read(views=()) as connection:
        assert connection.execute("SELECT count(*) FROM raw_requests").fetchall() == [(409_600,)]


def test_a_request_that_is_too_long_is_found_in_any_batch_before_any_is_stored(network, tmp_path):
    rows = [("A short one", f" {number}") for number in range(5000)] + [("Zoo " * 900, " end")]
    with pytest.raises(logitbook.InputError, match="row 5001"):
        logitbook.score(rows, (network, tokenizer()))
    assert not (tmp_path / "logitbook.duckdb").exists()


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_limit_may_leave_a_model_nothing_to_do(network, dry_run):
    rows = [
        {"source": f"Is {n} odd?", "reference": f"Is {n} uneven?", "exemplar": "Why not?" * (n == 0)} for n in range(9)
    ]
    asked = {"model": (network, tokenizer()), "methods": "exemplar", "shots": 0, "limit": 1, "dry_run": dry_run}
    found = logitbook.extract("paraphrase", rows, **asked)
    assert found["to_compute" if dry_run else "model"].to_list() == [0 if dry_run else "copy"]


def test_the_callers_garbage_collection_is_left_as_it_was(network):
    before = gc.get_threshold()
    with pytest.raises(logitbook.InputError):
        logitbook.score([("No continuation", "")], (network, tokenizer()))
    assert gc.get_threshold() == before
