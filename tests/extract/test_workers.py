"""Replicas on a real Ray cluster, beside one process."""

import json
import subprocess
import sys
import time
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from helpers import command
from pytest import approx

import logitbook
from logitbook.extract.backends.workers import Shares
from logitbook.extract.engine.encoding import Text

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="Ray has no build for this Python")
TOKENS = "SELECT token_id, logprob, rank FROM tokens ORDER BY request_id, position"


def computing(process):
    """The workers that are in the middle of a share. Ray names a process after the method that it runs."""
    while True:
        assert process.poll() is None, process.stderr.read()
        try:
            children = psutil.Process(process.pid).children(recursive=True)
            if busy := [child for child in children if "ray::Replica.compute" in child.cmdline()]:
                return busy, children
        except psutil.Error:
            continue
        time.sleep(0.05)


def is_loopback(host):
    address = ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@needs_ray
def test_workers_equal_one_process_even_if_one_is_killed(folder, model):
    rows = [{"context": f"Day {day} was", "continuation": word} for day in range(400) for word in ("wet", "very dry")]
    Path("days.json").write_text(json.dumps(rows))
    arguments = command("score", "days.json", "--model", folder, "--workers", 2, "--format", "json", "--quiet")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        busy, cluster = computing(process)
        hosts = {c.laddr.ip for child in cluster for c in child.net_connections() if c.status == psutil.CONN_LISTEN}
        programs = " ".join(word for child in cluster for word in child.cmdline())
        busy[0].kill()
        output, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (0, False), errors
    assert "raylet" in programs and "dashboard.py" not in programs  # It would ask the clouds' metadata services.
    assert hosts and all(map(is_loopback, hosts))
    assert json.loads(output)[0]["computed"] == logitbook.sql("SELECT count(*) FROM raw_results").item() == len(rows)

    logitbook.score("days.json", model, store="alone.duckdb")
    found, expected = logitbook.sql(TOKENS), logitbook.sql(TOKENS, store="alone.duckdb")
    assert found["token_id"].equals(expected["token_id"])
    assert found["logprob"].to_list() == approx(expected["logprob"].to_list(), abs=1e-4)
    assert logitbook.score("days.json", folder, dry_run=True)["to_compute"].item() == 0


@needs_ray
@pytest.mark.slow
def test_a_cluster_at_an_address_draws_the_same_samples_and_runs_a_sweep(folder, model, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    three_nodes_one_busy = """
import sys, ray
from ray.cluster_utils import Cluster
from logitbook.extract.models.cluster import without_dashboard
with without_dashboard():
    cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
cluster.add_node(num_cpus=1)
ray.init(cluster.address)
someone_elses = ray.util.placement_group([{"CPU": 1}])
someone_elses.wait(60)
print(cluster.address, flush=True)
sys.stdin.read()
"""
    Path("prompts.txt").write_text("\n".join(f"Otter {number}" for number in range(20)))
    reviews = Path(__file__).parents[2] / "examples/reviews.csv"
    jobs = [
        ["generate", "prompts.txt", "--temperature=1", "--samples=3", "--max-new-tokens=6"],
        ["extract", "task-learning", "--data", reviews, "--limit=3", "--set=k=2"],
    ]
    with subprocess.Popen([sys.executable, "-c", three_nodes_one_busy], stdin=-1, stdout=-1, text=True) as cluster:
        address = cluster.stdout.readline().strip()
        for job in jobs:
            subprocess.run(command(*job, "--model", folder, "--ray", address), check=True)
            subprocess.run(command(*job, "--model", folder, "--store", "alone.duckdb"), check=True)
    query = "SELECT run, token_id, logprob FROM tokens ORDER BY run, request_id, position"
    found, expected = logitbook.sql(query), logitbook.sql(query, store="alone.duckdb")
    assert found["run"].n_unique() == 2
    assert found["token_id"].equals(expected["token_id"])
    assert found["logprob"].to_list() == approx(expected["logprob"].to_list(), abs=1e-3)


def test_shares_keep_a_questions_options_together_and_cover_every_text():
    texts = [Text(b"", "", "", f"Question {number}", option, None) for number in range(50) for option in "abc"]
    shares, taken = Shares(iter([texts[:90], texts[90:]])), []
    while share := shares.take():
        taken.append(share)
        shares.adjust(len(share), seconds=3)
    assert [text for share in taken for text in share] == texts
    assert len(taken) > 3
    assert all(len(share) % 3 == 0 for share in taken)


@needs_ray
@pytest.mark.parametrize(
    ("options", "message"),
    [({"workers": 0}, "from 1 to"), ({"workers": 2, "device_map": "auto"}, "one GPU")],
)
def test_what_workers_cannot_do_is_refused(folder, options, message):
    with pytest.raises(logitbook.InputError, match=message):
        logitbook.score(["Hi."], folder, **options)
