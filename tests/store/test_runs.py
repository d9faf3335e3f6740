"""Names, factors and detail."""

from pathlib import Path

import duckdb
import pytest
from helpers import SHARED, needs_shared

import logitbook
from logitbook.store.factors import type_of
from logitbook.store.views import PUBLIC_VIEWS

ROWS = [{"id": number, "text": f"Item {number} is here."} for number in range(10)]


def test_a_name_never_mixes_old_trials_with_new(model, caplog, column):
    reworded = [*ROWS[:7], {"id": 7, "text": "Reworded."}]
    logitbook.score(ROWS, model, name="run")
    assert logitbook.score(reworded, model, name="run", dry_run=True).select("stored", "to_compute").row(0) == (7, 1)
    logitbook.score(reworded, model, name="run")
    assert "run~" in caplog.text
    assert column("SELECT continuation FROM scores WHERE run = 'run'") == [row["text"] for row in reworded]
    assert logitbook.status().select("stored", "superseded").rows() == [(8, False), (10, True)]

    logitbook.score(ROWS, model, name="run")
    assert logitbook.status().select("stored", "superseded").rows() == [(10, False), (8, True)]
    assert column("SELECT count(*) FROM raw_results") == [11]


def test_a_run_grows_with_its_limit_and_never_shrinks(model, column):
    for limit, size in [(3, 3), (6, 6), (None, 10), (2, 10)]:
        logitbook.score(ROWS, model, name="run", limit=limit)
        assert column("SELECT n_stored FROM runs") == column("SELECT count(*) FROM scores") == [size]


def test_studies_share_results(folder, no_loading):
    logitbook.score(["Otters swim.", "Otters swims."], folder)
    no_loading()
    assert (
        len(logitbook.extract("minimal-pairs", [{"good": "Otters swim.", "bad": "Otters swims."}], model=folder)) == 2
    )


def test_a_richer_result_replaces_a_poorer_and_serves_both(model, column):
    def computed(**detail):
        count = logitbook.score(["Hi"], model, dry_run=True, **detail)["to_compute"][0]
        logitbook.score(["Hi"], model, **detail)
        return count, *logitbook.sql("SELECT len(top_ids), len(logits) FROM raw_tokens").row()

    assert computed(alternatives=0) == (1, 0, None)
    assert computed(alternatives=20) == (1, 20, None)
    assert computed() == (0, 20, None)
    assert computed(logits=True) == (1, 20, 50257)
    assert computed(alternatives=30) == (1, 30, 50257)
    assert column("SELECT count(*) FROM scores") == [1]


@pytest.mark.parametrize(
    ("values", "sql_type"),
    [
        (["1", "-20"], "BIGINT"),
        (["1", "2.50", "1e-05"], "DOUBLE"),
        (["true"], "BOOLEAN"),
        *[([text], "VARCHAR") for text in ("007", "1e3", "TRUE", "NA", "12345678901234567890")],
        (["1.1", "1.10"], "VARCHAR"),
        (["-0.0", "0.0", "3", "3.0", "-.25"], "DOUBLE"),
        (["950", "NA"], "BIGINT"),
    ],
)
def test_factor_types(values, sql_type):
    assert type_of(values) == sql_type


def test_plain_duckdb_reads_every_view_with_factors_as_columns(model):
    odd = "a\"; DROP TABLE raw_results; --'{x}"
    logitbook.score([{"text": "Hi there", "RT": 350, "model": "mine", odd: "=1+1"}], model, name="a")
    logitbook.score([{"text": "Hi", "rt": 1.5}], model, name="b")
    with duckdb.connect("logitbook.duckdb", read_only=True) as plain:
        for view, size in {"scores": 2, "requests": 2, "tokens": 3, "words": 3, "top_tokens": 30}.items():
            rows = plain.sql(f"FROM {view} ORDER BY run").pl()
            assert len(rows) == size
            assert rows.select("model", "factor_model", "RT", odd).row(0) == ("tiny", "mine", 350, "=1+1")
            assert rows["RT"][-1] == 1.5
        assert plain.sql("SELECT count(*) FROM runs JOIN models USING (model)").fetchall() == [(2,)]


@needs_shared
def test_a_token_takes_at_most_100_bytes(model, column):
    logitbook.extract("surprisal", SHARED / "generation/roc_stories.train.jsonl", model=model, text="continuation")
    assert Path("logitbook.duckdb").stat().st_size / column("SELECT count(*) FROM tokens")[0] <= 100


def test_numbers_beside_na_are_numbers_and_ids_stay_as_typed(model):
    Path("mine.csv").write_text("id,text,rt,z\n1.09,a,950,-0.0\n1.10,b,NA,0.0\n1.11,c,1200,-1.5\n1.12,d,310,10.25\n")
    logitbook.score("mine.csv", model)
    for side in ("scores", "mine"):
        query = f"SELECT count(*), max({side}.rt), min({side}.z) FROM scores JOIN mine ON item = mine.id::VARCHAR"
        assert logitbook.sql(query, tables={"mine": "mine.csv"}).row(0) == (4, 1200, -1.5)


def test_a_corrected_file_gets_its_numbers_back(model, column):
    for first in ("late", "90"):
        logitbook.score([{"text": "a", "rt": first}, {"text": "b", "rt": "350"}], model, name="run")
    assert column("SELECT rt FROM scores ORDER BY run, item") == [90, 350, None, 350]


@pytest.mark.parametrize("name", ["", "a\0b"])
def test_a_stored_factor_that_sql_cannot_name_leaves_the_store_readable(name, model, column, monkeypatch):
    monkeypatch.setattr("logitbook.extract.rows.Rows.unclaimed", lambda rows, row: {name: "1", "kept": "2"})
    logitbook.score(["Hi."], model, name="run")
    assert column("SELECT kept FROM scores") == [2]
    logitbook.remove("run")
    assert column("SELECT count(*) FROM scores") == [0]


def test_a_query_finds_every_view_whether_or_not_it_names_it(model, column):
    logitbook.score(["Hi."], model)
    filled = {view for view in PUBLIC_VIEWS if column(f'SELECT count(*) FROM "{view.upper()}"') != [0]}
    assert filled == {"requests", "scores", "tokens", "top_tokens", "words", "runs", "models"}
    assert "words" in column("SELECT table_name FROM information_schema.tables WHERE table_name != 'scores'")
