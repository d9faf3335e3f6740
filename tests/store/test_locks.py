"""The store beside other connections, after crashes, and in a stranger's hands."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psutil
import pytest
from helpers import run_python

import logitbook
from logitbook.store import Store, StoreBusyError
from logitbook.store.spool import Spool

STORE = "logitbook.duckdb"
COUNT = "SELECT count(*) FROM scores"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("logitbook.store.store.PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr("logitbook.store.writer._EXIT_PATIENCE_SECONDS", 0.2)


@contextmanager
def notebook(read_only):
    code = f"import duckdb; c = duckdb.connect({STORE!r}, read_only={read_only}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def plain(query):
    with duckdb.connect(STORE, read_only=True) as connection:
        return connection.execute(query).fetchall()


def test_work_is_spooled_behind_a_reader_and_folded_later(model, caplog, column):
    logitbook.score(["One."], model, name="a")
    with notebook(read_only=True):
        logitbook.score(["One.", "Two."], model, name="b")
        assert "plain DuckDB does not" in caplog.text
        assert (plain(COUNT), column(COUNT)) == ([(1,)], [3])
        spooled = logitbook.sql("FROM tokens ORDER BY ALL")
    logitbook.status()
    assert (plain(COUNT), Store().spool.files()) == ([(3,)], [])
    assert logitbook.sql("FROM tokens ORDER BY ALL").equals(spooled)


def test_behind_a_writer_readers_name_it_and_extraction_repeats_nothing(folder, cli, no_loading, column):
    Path("a.txt").write_text("One.")
    Path("b.txt").write_text("One.\nTwo.")
    cli("score", "a.txt", "--model", folder)
    with notebook(read_only=False) as holder:
        with pytest.raises(StoreBusyError, match=f"PID {holder.pid}"):
            logitbook.sql(COUNT)
        assert cli("score", "b.txt", "--model", folder, "--format", "json").rows[0]["computed"] == 1
        no_loading()
        assert len(logitbook.score("b.txt", folder)) == 2
    assert column(COUNT) == [3]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_connection_in_this_process_keeps_its_lock(read_only, model, column):
    logitbook.score(["One."], model, name="a")
    with duckdb.connect(STORE, read_only=read_only) as own:
        logitbook.score(["Two."], model, name="b")
        assert column(COUNT) == [2]
        assert own.execute(COUNT).fetchall() == [(1 if read_only else 2,)]
        assert "Could not set lock" in run_python(f"import duckdb; duckdb.connect({STORE!r})").stderr


@pytest.mark.parametrize("moment", ["store.create_views", "Spool.discard"])
def test_a_kill_inside_a_fold_loses_and_doubles_nothing(moment, model, column):
    """Before the commit, and between the commit and the deletion of the files."""
    Store().create()
    with notebook(read_only=True):
        logitbook.score(["One two.", "Three."], model)
    tokens = logitbook.sql("FROM tokens ORDER BY ALL")
    killed = run_python(
        "import os; from logitbook.store import store; from logitbook.store.spool import Spool\n"
        f"{moment} = lambda *a, **k: os.kill(os.getpid(), 9)\nstore.Store().fold()"
    )
    assert killed.returncode == -9
    assert logitbook.sql("FROM tokens ORDER BY ALL").equals(tokens)
    Store().fold()
    assert logitbook.sql("FROM tokens ORDER BY ALL").equals(tokens)
    assert plain("SELECT count(*) FROM raw_tokens") == [(5,)]


def test_a_damaged_spool_file_is_set_aside_and_its_work_redone(model, caplog, column):
    Store().create()
    with notebook(read_only=True):
        logitbook.score(["One."], model)
    [results] = Store().spool.folder.glob("results-*")
    results.write_bytes(results.read_bytes()[:100])
    assert column(COUNT) == [0]
    assert "damaged" in caplog.text
    assert len(logitbook.score(["One."], model)) == 1


def test_many_folds_keep_each_result_with_its_own_tokens(model, monkeypatch, column):
    monkeypatch.setattr("logitbook.extract.scoring.pipeline.SECONDS_A_SAVE", 0)
    monkeypatch.setattr("logitbook.store.writer._TOKENS_A_FOLD", 2500)
    monkeypatch.setattr("logitbook.store.writer._SECONDS_BETWEEN_FOLDS", 0)
    discard, folds = Spool.discard, []
    monkeypatch.setattr(Spool, "discard", lambda *arguments: folds.append(discard(*arguments)))
    texts = [f"{number} is not {number * 7}" for number in range(2500)]
    logitbook.score(texts, model)
    assert len(folds) > 2
    assert (
        column("SELECT string_agg(token, '' ORDER BY position) FROM tokens GROUP BY request_id ORDER BY request_id")
        == texts
    )


def test_a_strangers_store_cannot_read_other_files(model, column):
    logitbook.score(["One."], model)
    Path("secret.csv").write_text("version\n1\n")
    with duckdb.connect(STORE) as tampering:
        tampering.execute("CREATE OR REPLACE VIEW scores AS FROM 'secret.csv'; CREATE MACRO count_if(x) AS 42")
    assert column("SELECT count_if(continuation = 'One.')::INTEGER FROM scores") == [1]

    with duckdb.connect(STORE) as tampering:
        tampering.execute("DROP TABLE raw_format; CREATE VIEW raw_format AS FROM 'secret.csv'")
    with pytest.raises(logitbook.LogitbookError, match="disabled"):
        logitbook.sql(COUNT)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM book.raw_results",
        "COPY scores TO 'out.csv'",
        "FROM 'a.csv'",
        "SELECT 1; SELECT 2",
        "CREATE TABLE t AS PIVOT runs ON run USING count(*)",
        "",
    ],
)
def test_sql_only_reads_the_store(query, model):
    logitbook.score(["One."], model)
    Path("a.csv").write_text("a\n1\n")
    with pytest.raises(logitbook.InputError):
        logitbook.sql(query)
    assert (plain(COUNT), Path("out.csv").exists()) == ([(1,)], False)


def test_other_files_are_refused_and_left_alone(model):
    Path("notes.csv").write_text("a,b\n1,2\n")
    duckdb.connect("other.duckdb").close()
    for name in ("notes.csv", "other.duckdb"):
        before = Path(name).read_bytes()
        with pytest.raises(logitbook.InputError, match="not a logitbook store"):
            logitbook.score(["One."], model, store=name)
        assert Path(name).read_bytes() == before


def test_a_connection_that_cannot_be_joined_costs_no_work(model, column):
    logitbook.score(["One."], model, name="a")
    with duckdb.connect(STORE, config={"threads": 1}):
        assert logitbook.score(["One.", "Two."], model, name="b", dry_run=True)["stored"].to_list() == [1]
        assert len(logitbook.score(["One.", "Two."], model, name="b")) == 2
        assert "Could not set lock" in run_python(f"import duckdb; duckdb.connect({STORE!r})").stderr
    assert column(COUNT) == [3]


def test_a_spool_without_its_store_does_not_hide_a_refusal(model):
    Store().create()
    with notebook(read_only=True):
        logitbook.score(["One."], model)
    Path(STORE).unlink()
    with pytest.raises(logitbook.InputError, match="stride"):
        logitbook.score(["Two."], model, stride=500)
    assert len(logitbook.score(["Two."], model)) == 1


def test_one_connection_leaves_nothing_behind_for_the_next(model, column):
    logitbook.score(["Hi."], model)
    with Store().read() as connection:
        connection.execute("CREATE TEMPORARY TABLE left_behind AS SELECT 1")
    assert column("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'left_behind'") == [0]
    with duckdb.connect(STORE) as own:  # The file is free, and what is read of it is not stale.
        own.execute("UPDATE raw_results SET logprob = -7")
    assert column("SELECT logprob FROM scores") == [-7]
    Path("other.csv").write_text("a\n1")
    with pytest.raises(logitbook.InputError, match="other files"):
        logitbook.sql("FROM 'other.csv'")


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_fork_reads_the_store_and_ends():
    code = """
import os, signal
from logitbook.store import Store
def read():
    with Store().read() as connection:
        connection.execute("FROM scores").fetchall()
Store().create()
read()
child = os.fork()
signal.alarm(20)
read()
assert not child or os.waitpid(child, 0)[1] == 0
"""
    assert run_python(code).returncode == 0


def test_a_large_query_gives_its_memory_back():
    Store().create()
    logitbook.sql(COUNT)  # It is a kept instance that would hold on to it.
    before = psutil.Process().memory_info().rss
    logitbook.sql("SELECT count(*) FROM (SELECT DISTINCT n, repeat('x', 300) || n FROM range(1000000) AS numbers(n))")
    assert psutil.Process().memory_info().rss - before < 200 << 20
