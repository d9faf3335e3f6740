"""Each released format's store, made by fixtures/make.py, against the rows that its own release read from it."""

import os
import tarfile
from pathlib import Path

import duckdb
import polars as pl
import pytest
from helpers import run_python
from polars.testing import assert_frame_equal

import logitbook
from logitbook.store import Store, schema

STORE = "logitbook.duckdb"
ARCHIVES = sorted(Path(__file__).with_name("fixtures").glob("format-*.tar.xz"))
each_format = pytest.mark.parametrize("kept", ARCHIVES, ids=lambda path: path.name.split(".")[0], indirect=True)


@pytest.fixture
def kept(request):
    with tarfile.open(getattr(request, "param", ARCHIVES[0])) as archive:
        archive.extractall()


def assert_same_rows(connection):
    for file in Path("views").iterdir():
        expected = pl.read_parquet(file)
        found = connection.sql(f"FROM {file.stem}").pl()
        assert len(expected) > 0
        # Integers are wider while some of them are in the spool.
        assert_frame_equal(
            found.select(expected.columns), expected, check_dtypes=False, check_row_order=False, check_exact=True
        )
        assert found.drop(expected.columns).select(pl.all().is_null().all()).to_numpy().all()


def files():
    return {path: path.read_bytes() for path in [Path(STORE), *Path(f"{STORE}.spool").iterdir()]}


def version():
    with duckdb.connect(STORE, read_only=True) as connection:
        return connection.sql("FROM raw_format").fetchall()[0][0]


@each_format
def test_reading_and_merging_leave_a_store_as_it_is(kept):
    before = files()
    with Store().read() as connection:
        assert_same_rows(connection)
    logitbook.merge(STORE, store="merged.duckdb")
    with Store("merged.duckdb").read() as connection:
        assert_same_rows(connection)
    assert files() == before


@each_format
def test_folding_migrates_the_store_and_its_spool_whole(kept):
    assert Store().spool.files()
    Store().fold()
    assert (version(), Store().spool.files()) == (len(schema.MIGRATIONS), [])
    with duckdb.connect(STORE, read_only=True) as connection:
        assert_same_rows(connection)


def test_new_work_joins_an_old_store_that_a_notebook_holds(kept, model, column):
    with duckdb.connect(STORE, read_only=True):
        logitbook.score(["One."], model, name="new")
        spooled = column("SELECT token FROM tokens ORDER BY run, request_id, position")
    assert version() == 1
    logitbook.remove("logits")
    assert column("SELECT token FROM tokens WHERE run = 'new' ORDER BY position") == ["One", "."]
    assert column("SELECT count(*) FROM tokens") == [len(spooled) - len("pot")]


@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs POSIX permissions")
def test_an_old_store_is_read_from_a_read_only_folder(kept, tmp_path):
    """Root may write anywhere, so it reads as nobody."""
    code = """if True:
        import os, shutil, tempfile, logitbook
        query = "SELECT count(*) FROM tokens"
        logitbook.sql(query)  # Everything is imported before the user changes.
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(".", folder, dirs_exist_ok=True)
            for root, _, names in os.walk(folder):
                for path in [root, *(os.path.join(root, name) for name in names)]:
                    os.chmod(path, 0o555)
            own = os.geteuid()
            os.seteuid(own or 65534)
            print(logitbook.sql(query, store=folder + "/logitbook.duckdb").item())
            os.seteuid(own)
    """
    ran = run_python(code)
    assert ran.stdout.strip() == str(len(pl.read_parquet("views/tokens.parquet"))), ran.stderr


def test_a_failed_migration_changes_nothing_and_a_newer_store_is_refused(kept, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "SELECT error('no')"])
        with pytest.raises(logitbook.LogitbookError, match="no"):
            Store().fold()
    assert version() == 1
    with Store().read() as connection:
        assert_same_rows(connection)
    with duckdb.connect(STORE) as connection:
        connection.execute("UPDATE raw_format SET version = 99")
    with pytest.raises(logitbook.InputError, match=r"logitbook\.duckdb has format version 99"):
        logitbook.sql("FROM runs")
