import csv
import json
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from helpers import command, run_python

import logitbook


@pytest.fixture
def scored(cli, folder):
    Path("pairs.csv").write_text("id,context,continuation,kind\n007,The soup was, hot,a\n008,The soup was, cold,b\n")
    return cli("score", "pairs.csv", "--model", folder, "--format", "json")


def test_results_go_to_standard_output_and_progress_to_standard_error(scored):
    assert [(row["run"], row["requests"], row["computed"], row["tokens"]) for row in scored.rows] == [
        ("pairs", 2, 2, 2)
    ]
    assert "2/2" in scored.err


def test_formats(scored, cli):
    query = "SELECT item, continuation, n_tokens, NULL AS absent, 'inf'::DOUBLE AS huge FROM scores WHERE kind = 'a'"
    assert cli("sql", query, "--format", "json").rows == [
        {"item": "007", "continuation": " hot", "n_tokens": 1, "absent": None, "huge": None}
    ]
    assert list(csv.reader(cli("sql", query, "--format", "csv").out.splitlines()))[1] == ["007", " hot", "1", "", "inf"]
    assert cli("sql", query).out.splitlines()[2].split() == ["007", "hot", "1", "inf"]
    assert cli("sql", "FROM scores WHERE false", "--format", "json").rows == []
    assert len(cli("sql", "FROM runs, models", "--format", "json").rows) == 1
    assert list(
        cli("sql", "PIVOT (SELECT kind, logprob FROM scores) ON kind USING sum(logprob)", "--format", "json").rows[0]
    ) == ["a", "b"]


def test_the_command_line_and_python_agree(scored, cli):
    assert (
        cli("analyze", "pairs", "--by", "kind", "--format", "json").rows
        == logitbook.analyze("pairs", by="kind").to_dicts()
    )
    assert cli("status", "--format", "json").rows == logitbook.status().to_dicts()
    assert cli("studies", "surprisal", "--format", "json").rows == logitbook.studies("surprisal").to_dicts()


def test_sql_joins_the_users_own_file(scored, cli):
    Path("ratings.tsv").write_text("item\trating\n007\t4.5\n008\t2\n")
    query = "SELECT sum(rating) AS total FROM scores JOIN ratings USING (item)"
    assert cli("sql", query, "--with", "ratings=ratings.tsv", "--format", "json").rows == [{"total": 6.5}]


def test_sql_gives_intervals_as_durations_and_explains_what_polars_cannot_hold():
    options = {"tables": {"mine": {"n": [1]}}}
    found = logitbook.sql("SELECT INTERVAL 1 DAY AS d, ?::HUGEINT AS d, to_months(n) FROM mine", [1], **options)
    assert found.rows() == [(timedelta(1), 1, timedelta(30))]
    for value in ("[INTERVAL 1 DAY]", "union_value(a := 1)"):
        with pytest.raises(logitbook.InputError, match="Cast that column"):
            logitbook.sql(f"SELECT {value}", **options)


def test_a_dry_run_shows_prompts_and_writes_nothing(cli, folder, no_loading):
    no_loading()
    Path("a.csv").write_text("q,text\nWhy?,No reason\n")
    ran = cli("score", "a.csv", "--model", folder, "--dry-run", "--set", r"context=Q: {q}\n", "--format", "json")
    assert r"'Q: Why?\n' + 'No reason'" in ran.err
    assert [(row["to_compute"], row["input_tokens"], row["scored_tokens"]) for row in ran.rows] == [(1, 7, 2)]
    assert not list(Path().glob("logitbook.*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "SELECT logprb FROM scores"], "logprob"),
        (["status", "--store", "none.duckdb"], "no store"),
        (["extract", "minimal-pair", "--model", "m"], "Did you mean 'minimal-pairs'"),
        (["extract", "surprisal", "--model", "m"], "--data"),
        (["score", "none.csv", "--model", "m"], "none.csv does not exist"),
        (["score", "pairs.csv", "--model", ".", "--dtype", "float33"], "Did you mean 'float32'"),
        (["score", "pairs.csv", "--model", "."], "no config.json"),
    ],
)
def test_bad_input_has_status_2(arguments, message, scored, cli):
    ran = cli(*arguments)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


@pytest.mark.parametrize(("arguments", "unwanted"), [(["--help"], "duckdb"), (["sql", "FROM scores"], "pyarrow")])
def test_light_commands_import_little(arguments, unwanted, scored):
    code = "import atexit, sys, logitbook.cli as c; atexit.register(lambda: print(*sys.modules)); c.main(sys.argv[1:])"
    modules = set(run_python(code, *arguments).stdout.splitlines()[-1].split())
    assert "logitbook.cli" in modules
    assert not modules & {unwanted, "torch", "polars", "pandas"}


def test_scoring_needs_no_analysis_library(folder):
    code = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["polars", "altair", "statsmodels", "pydantic", "vl_convert"]))
        sys.modules.update(dict.fromkeys(["python_calamine", "pooch", "nltk", "rapidfuzz", "openai", "ray"]))
        import logitbook, logitbook.cli
        open("a.txt", "w").write("Hi.")
        logitbook.cli.main(["score", "a.txt", "--model", sys.argv[1], "--format", "json"])
        assert logitbook.score("a.txt", sys.argv[1])["n_tokens"].to_pylist() == [2]
    """
    ran = run_python(code, folder)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)[0]["computed"] == 1


def test_output_is_utf_8_in_any_locale(monkeypatch):
    logitbook.import_([{"output": "Zoë 🦦"}], "them")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    ran = subprocess.run(command("sql", "SELECT text FROM generations", "--format", "csv"), capture_output=True)
    assert ran.stdout.decode() == "text\nZoë 🦦\n"
