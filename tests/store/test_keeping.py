"""Shards, merging, exporting and removing."""

import csv
import io
import itertools
import json
from pathlib import Path

import duckdb
import polars as pl
import pytest
from helpers import ROOT
from polars.testing import assert_frame_equal

import logitbook

TEXTS = [f"{n} otters swam." for n in range(30)]
PAIRS = ROOT / "examples/pairs.csv"


def contents(store):
    views = ("scores", "generations", "tokens", "top_tokens", "steps")
    frames = {
        view: logitbook.sql(f"SELECT * EXCLUDE (factors) FROM {view} ORDER BY ALL", store=store) for view in views
    }
    return frames | {"runs": logitbook.sql("SELECT run, model, coverage FROM runs ORDER BY ALL", store=store)}


def assert_same(first, second, **tolerance):
    for (view, frame), other in zip(contents(first).items(), contents(second).values(), strict=True):
        if view != "top_tokens" or not tolerance:  # Rounding may swap two alternatives.
            assert_frame_equal(frame.drop("rank", strict=False), other.drop("rank", strict=False), **tolerance)


@pytest.mark.parametrize("study", ["minimal-pairs", "label-sensitivity", "generate"])
def test_merged_shards_equal_one_job(study, model, folder, no_loading):
    data, options = {
        "minimal-pairs": (PAIRS, {}),
        "label-sensitivity": (ROOT / "examples/reviews.csv", {"k": 1, "seeds": 1, "limit": 2, "methods": "direct"}),
        "generate": (TEXTS[:5], {"temperature": 1, "max_new_tokens": 3, "metrics": "fluency", "fluency": folder}),
    }[study]
    options |= {"model": model, "name": "run"}
    whole = logitbook.extract(study, data, store="whole", **options)
    shards = [logitbook.extract(study, data, store=f"part{n}", shard=(n, 3), **options) for n in (1, 2, 3)]
    assert sum(map(len, shards)) == len(whole) > max(map(len, shards))
    assert logitbook.merge("part3", "part1", "part2", store="merged")["conflicts"].sum() == 0
    no_loading()
    logitbook.extract(study, data, store="merged", **options)
    assert_same("merged", "whole", abs_tol=1e-3)


def test_merging_is_idempotent_in_any_order_and_reports_conflicts(model):
    logitbook.score(TEXTS[:20], model, store="a.duckdb", name="first")
    logitbook.score(TEXTS[10:], model, store="b.duckdb", name="second")
    logitbook.score(TEXTS[:2], model, store="c.duckdb", name="first", logits=True)
    with duckdb.connect("b.duckdb") as connection:
        connection.execute(
            "UPDATE raw_results SET logprob = logprob + 1 FROM raw_requests AS r WHERE raw_results.input = r.input "
            "AND item IN ('1', '2')"
        )
    orders = list(itertools.permutations(["a.duckdb", "b.duckdb", "c.duckdb"]))[::2]
    for number, order in enumerate(orders):
        report = logitbook.merge(*order, store=f"merged{number}")
        assert (report["new"].sum(), report["conflicts"].sum()) == (30, 2)
        assert "".join(report["superseded"]).startswith("first~")
        assert_same(f"merged{number}", "merged0")
    assert logitbook.merge(*orders[0], store="merged1")["new"].sum() == 0
    assert_same("merged1", "merged0")
    assert logitbook.sql("SELECT min(len(logits)) FROM tokens WHERE run = 'first'", store="merged1").item() == 50257


def test_a_source_that_is_no_store_changes_nothing(cli):
    Path("notes.duckdb").write_text("no store")
    assert [cli("merge", name).status for name in ("notes.duckdb", "absent.duckdb")] == [2, 2]
    assert not Path("logitbook.duckdb").exists()


def test_removing_keeps_what_other_runs_use_and_gives_the_space_back(model, folder, cli, column, monkeypatch):
    logitbook.score(TEXTS[:3], model, name="small")
    logitbook.generate(["Otters"], model, name="written", max_new_tokens=2, metrics="fluency", fluency=folder)
    before = contents("logitbook.duckdb")
    for limit in (20, None):
        logitbook.score(TEXTS[3:] + TEXTS[:1], model, name="large", limit=limit)
    logitbook.score(TEXTS[3:], model, name="detailed", logits=True)
    size = Path("logitbook.duckdb").stat().st_size

    for typed, status in {"": 2, "no\n": 2, "y\n": 0}.items():
        monkeypatch.setattr("sys.stdin", type("Terminal", (io.StringIO,), {"isatty": lambda self: True})(typed))
        assert cli("remove", "large", "detailed").status == status
    for view, frame in contents("logitbook.duckdb").items():
        assert_frame_equal(frame, before[view])
    assert column("SELECT count(*) FROM raw_results") == [3 + 2]
    assert Path("logitbook.duckdb").stat().st_size < size / 4
    with duckdb.connect("logitbook.duckdb", read_only=True) as plain:
        assert plain.sql("SELECT count(*) FROM scores").fetchall() == [(3,)]

    logitbook.remove(["small", "written"])
    assert column("SELECT count(*) FROM raw_tokens") == column("SELECT count(*) FROM raw_runs") == [0]


@pytest.mark.parametrize(
    ("creation", "query"),
    [
        ("TABLE raw_times AS SELECT 7", "FROM raw_times"),
        ("VIEW mine AS SELECT count(*) + 4 FROM scores", "FROM mine"),
        ("MACRO seven() AS 7", "SELECT seven()"),
    ],
)
def test_removing_keeps_what_the_user_made_in_the_store(creation, query, model, column):
    logitbook.score(TEXTS[:3], model, name="small")
    before = contents("logitbook.duckdb")
    logitbook.score(TEXTS[2:5], model, name="large", start_token="never")
    with duckdb.connect("logitbook.duckdb") as plain:
        plain.execute(f"CREATE {creation}")

    logitbook.remove("large")
    for view, frame in contents("logitbook.duckdb").items():
        assert_frame_equal(frame, before[view])
    assert (
        column("SELECT count(DISTINCT result_id) FROM raw_tokens") == column("SELECT count(*) FROM raw_results") == [3]
    )
    with duckdb.connect("logitbook.duckdb") as plain:
        assert plain.sql(query).fetchall() == [(7,)]


def test_removing_needs_consent_and_the_store_to_itself(model, cli, column):
    logitbook.score(TEXTS[:3], model, name="run")
    assert "--yes" in cli("remove", "run").err
    assert "Did you mean 'run'" in cli("remove", "rum", "--yes").err
    with duckdb.connect("logitbook.duckdb"):
        assert "Close it first" in cli("remove", "run", "--yes").err
    assert column("SELECT count(*) FROM scores") == [3]


def test_exports_read_back_as_the_views(model, cli):
    logitbook.score([{"text": 'He said "007,"\nthen left', "code": "007"}], model, name="odd")
    logitbook.score(TEXTS[:2], model, name="other")
    assert logitbook.export()["view"].to_list() == ["scores", "tokens", "runs", "models"]
    assert_frame_equal(pl.read_parquet("export/tokens.parquet"), logitbook.sql("FROM tokens"), check_row_order=False)
    assert cli("export", "scores", "words", "--run", "odd", "--format", "csv").status == 0
    with Path("export/scores.csv").open(newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["continuation"], row["code"], json.loads(row["factors"])["code"]) == (
        'He said "007,"\nthen left',
        "007",
        "007",
    )
    assert "exists" in cli("export", "scores").err


def test_no_source_is_merged_unless_all_can_be(model):
    logitbook.score(TEXTS[:2], model, store="a.duckdb")
    Path("b.duckdb").write_text("no store")
    with pytest.raises(logitbook.InputError, match=r"b\.duckdb is not a logitbook store"):
        logitbook.merge(sorted(Path().glob("?.duckdb")))
    assert not Path("logitbook.duckdb").exists()


def test_equal_results_without_tokens_are_no_conflict(model):
    logitbook.score(TEXTS[:2], model, store="a.duckdb")
    with duckdb.connect("a.duckdb") as connection:
        connection.execute("UPDATE raw_results SET logprob = 0, n_tokens = 0")
    assert logitbook.merge("a.duckdb", "a.duckdb").select("new", "conflicts").rows() == [(2, 0), (0, 0)]


def test_a_private_store_stays_private_and_an_export_holds_only_its_run(model, folder):
    logitbook.score(TEXTS[:2], logitbook.Model(folder, name="unpublished"), name="draft")
    logitbook.score(TEXTS[:2], model, name="final")
    logitbook.export(runs="final")
    assert pl.read_parquet("export/models.parquet")["model"].to_list() == ["tiny"]

    (store := Path("logitbook.duckdb")).chmod(0o600)
    mode = store.stat().st_mode
    logitbook.remove("draft")
    assert store.stat().st_mode == mode
