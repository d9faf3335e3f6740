"""A full disk, a read-only folder, damaged files and Ctrl-C. Each ends in a message, and loses nothing."""

import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from helpers import save, tiny

import logitbook
from logitbook.store import Store, StoreBusyError

STORE = Path("disk/logitbook.duckdb")
TEXTS = [f"{number} otters swam up the river." for number in range(60)]
TOKENS = "SELECT run, item, position, token, round(logprob, 2) FROM tokens ORDER BY ALL"


def tokens(store=STORE):
    return logitbook.sql(TOKENS, store=store).rows()


def mount(*arguments):
    return shutil.which("mount") and not subprocess.run(["mount", *arguments], capture_output=True).returncode


@pytest.fixture(scope="module")
def prepared(model, tmp_path_factory):
    """A store with two runs, another to merge into it, and a model whose checkpoints are small."""
    folder = tmp_path_factory.mktemp("prepared")
    logitbook.score(TEXTS[:10], model, name="kept", store=folder / STORE.name)
    logitbook.score(TEXTS[10:20], model, name="other", store=folder / STORE.name)
    logitbook.score(TEXTS[20:40], model, name="theirs", store=folder / "theirs.duckdb")
    save(tiny(hidden_size=4, tie_word_embeddings=True), folder / "base")
    return folder


@pytest.fixture
def stored(prepared):
    STORE.parent.mkdir()
    shutil.copy(prepared / STORE.name, STORE)
    return tokens()


@pytest.fixture
def disk(stored, prepared):
    """The store stands on a file system of its own. Gives the call that changes its options."""
    folder = STORE.parent.resolve()
    if not mount("-t", "tmpfs", "-o", "size=64m", "tmpfs", folder):
        pytest.skip("cannot mount a file system")
    shutil.copy(prepared / STORE.name, STORE)

    def remount(options):
        assert mount("-o", f"remount,{options}", folder)

    yield remount
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def verbs(model, prepared, monkeypatch):
    monkeypatch.setattr("logitbook.extract.training.loop.SECONDS_A_CHECKPOINT", 0)
    lessons = [{"prompt": text, "answer": "yes"} for text in TEXTS[:4]]
    recipe = {"model": prepared / "base", "epochs": 2, "device": "cpu", "progress": False}
    return {
        "score": lambda: logitbook.score(TEXTS[40:], model, name="new", store=STORE),
        "create": lambda: logitbook.score(TEXTS[40:], model, store="disk/new.duckdb"),
        "merge": lambda: logitbook.merge(prepared / "theirs.duckdb", store=STORE),
        "remove": lambda: logitbook.remove("other", store=STORE),
        "export": lambda: logitbook.export("disk/export", views=["scores", "top_tokens"], format="csv", store=STORE),
        "report": lambda: logitbook.report(out="disk/report", store=STORE),
        "train": lambda: logitbook.train("generate", lessons, out="disk/tuned", store=STORE, **recipe),
    }


def assert_done(verb, before):
    after, n_tokens = tokens(), 9  # of each text
    if verb == "remove":
        assert after == [row for row in before if row[0] == "kept"]
    else:
        assert [row for row in after if row[0] in ("kept", "other")] == before
        assert len(after) - len(before) == 20 * n_tokens * (verb in ("score", "merge"))
    assert all(token for _, _, _, token, _ in after)
    assert verb != "create" or len(tokens("disk/new.duckdb")) == 20 * n_tokens


VERBS = ["score", "create", "merge", "remove", "export", "report", "train"]
QUICK = {"score": 100, "create": 100, "merge": 1300, "remove": 2500, "export": 40, "train": 1000}


@pytest.mark.parametrize(
    ("verb", "free_kilobytes"),
    [
        *QUICK.items(),
        *(pytest.param(verb, free, marks=pytest.mark.slow) for verb in VERBS for free in (0, 12, 700, 1900, 3100)),
    ],
)
def test_a_full_disk_loses_nothing_and_the_repeat_completes(verb, free_kilobytes, verbs, disk, stored):
    disk(f"size={shutil.disk_usage('disk').used + free_kilobytes * 1024}")
    try:
        verbs[verb]()
    except logitbook.LogitbookError as error:
        message = str(error)
    else:
        assert QUICK.get(verb) != free_kilobytes
        message = None
    if message:
        assert "No space left on device" in message
        assert set(tokens()) >= set(stored)
        disk("size=64m")
        verbs[verb]()
    assert_done(verb, stored)


def test_a_limit_on_file_size_leaves_finished_work_in_the_spool(stored, folder, cli, no_loading):
    resource = pytest.importorskip("resource")
    Path("texts.txt").write_text("\n".join(TEXTS[40:]))
    command, limits = (
        ["score", "texts.txt", "--model", folder, "--store", STORE],
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        ran = cli(*command, "--quiet")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (ran.status, tokens()) == (1, stored)
    assert "File too large" in ran.err
    assert cli(*command).status == 0
    assert_done("score", stored)


def test_a_read_only_folder_is_read_and_refuses_writing(verbs, disk, stored, cli):
    with duckdb.connect(STORE, read_only=True), pytest.MonkeyPatch.context() as patch:
        patch.setattr("logitbook.store.writer._EXIT_PATIENCE_SECONDS", 0)
        verbs["merge"]()
    spooled = tokens()
    disk("ro")
    for verb in verbs.values():
        with pytest.raises(logitbook.LogitbookError, match=r"(?i)Cannot .*disk.*read-only file system"):
            verb()
    assert tokens() == spooled != stored
    assert len(cli("status", "--store", STORE, "--format", "json").rows) == 3
    assert logitbook.merge(STORE, store="elsewhere.duckdb")["new"].to_list() == [40]


@pytest.mark.parametrize("table", ["vocabularies", "scorers", "requests", "runs", "results"])
def test_any_cut_off_spool_file_is_made_good_by_the_repeat(table, model, caplog, monkeypatch):
    def busy(*_):
        raise StoreBusyError

    with monkeypatch.context() as patch:
        patch.setattr(Store, "fold", busy)
        logitbook.score(TEXTS[:3], model, store=STORE)
    whole = tokens()
    [file] = Store(STORE).spool.folder.glob(f"{table}-*")
    file.write_bytes(file.read_bytes()[:-20])
    logitbook.score(TEXTS[:3], model, store=STORE)
    assert "is damaged" in caplog.text
    assert tokens() == whole


@pytest.mark.parametrize("damage", ["empty", "folder", "SQLite", "cut off", "overwritten", "other tables"])
def test_a_file_that_is_no_store_is_refused_by_each_command_and_left_alone(damage, stored, model, cli):
    content = STORE.read_bytes()
    STORE.unlink()
    if damage == "folder":
        STORE.mkdir()
    elif damage == "other tables":
        duckdb.connect(STORE).execute("CREATE TABLE raw_format (version VARCHAR)").close()
    else:
        STORE.write_bytes(
            {
                "empty": b"",
                "SQLite": b"SQLite format 3\0" + bytes(20_000),
                "cut off": content[: len(content) // 3],
                "overwritten": content[:20_000] + bytes(len(content) - 20_000),
            }[damage]
        )
    before = STORE.is_file() and STORE.read_bytes()
    for command in (["status"], ["sql", "FROM tokens"], ["report"], ["export"], ["remove", "kept", "--yes"]):
        ran = cli(*command, "--store", STORE)
        assert ran.status in (1, 2)
        assert STORE.name in ran.err
    with pytest.raises(logitbook.LogitbookError, match=STORE.name):
        logitbook.score(["One."], model, store=STORE)
    assert (STORE.is_file() and STORE.read_bytes()) == before


def test_the_log_of_a_deleted_store_does_not_spoil_a_new_one(stored, model):
    with duckdb.connect(STORE) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; DELETE FROM raw_runs")
    STORE.unlink()
    assert len(logitbook.score(["One."], model, store=STORE)) == 1
    assert Path(f"{STORE}.old-wal").exists()


def test_the_spool_of_a_moved_store_is_kept_out_of_a_new_one(stored, model, caplog):
    with duckdb.connect(STORE, read_only=True):
        logitbook.score(["Two."], model, store=STORE, name="spooled")
    STORE.rename("moved.duckdb")
    logitbook.score(["One."], model, store=STORE, name="new")
    assert logitbook.status(store=STORE)["run"].to_list() == ["new"]

    assert "move the files into NAME.spool" in caplog.text
    Path(f"{STORE}.old-spool").rename("moved.duckdb.spool")
    assert logitbook.sql("SELECT continuation FROM scores WHERE run = 'spooled'", store="moved.duckdb").item() == "Two."


@contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_inside_a_query_is_an_interruption(stored, cli):
    endless = "SELECT sum(hash(n)) FROM range(20_000_000_000) AS numbers(n)"
    with ctrl_c_after(0.5):
        ran = cli("sql", endless, "--store", STORE)
    assert (ran.status, ran.err.split(".")[0]) == (1, "Interrupted")
    with ctrl_c_after(0.5), pytest.raises(KeyboardInterrupt):
        logitbook.sql(endless, store=STORE)


def test_ctrl_c_while_duckdb_reads_the_spool_is_an_interruption(stored, monkeypatch):
    class Interrupted:
        def __arrow_c_stream__(self, *_, **__):
            raise KeyboardInterrupt

        __arrow_c_schema__ = __arrow_c_stream__

    monkeypatch.setattr("logitbook.store.spool.Spool.read", lambda *_: {"runs": Interrupted()})
    with pytest.raises(KeyboardInterrupt):
        logitbook.sql("FROM runs", store=STORE)


def test_names_that_look_like_paths_touch_no_other_file(stored, tmp_path):
    up = "x/../../../escaped"
    with duckdb.connect(STORE) as tampering:
        tampering.execute(f"""
            UPDATE raw_requests SET design = '{up}' || design, factors = map_concat(factors, MAP {{'{up}': '{up}'}});
            UPDATE raw_runs SET name = '{up}' || name, model = '{up}', design = '{up}' || design,
                factor_types = map_concat(factor_types, MAP {{'{up}': 'INTEGER) FROM ''secret.csv'' --'}});
            UPDATE raw_vocabularies SET vocabulary = '{up}';
            UPDATE raw_scorers SET vocabulary = '{up}'
        """)
    theirs, mine = tokens(), Path("deep/down/mine.duckdb")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logitbook.store.spool.Spool.discard", lambda *_: None)
        logitbook.merge(STORE, store=mine)
    logitbook.report(store=mine, out=mine.with_name("report"), figures=["svg"])
    logitbook.export(mine.with_name("export"), store=mine)
    assert tokens(mine) == theirs
    assert {path.name for path in tmp_path.glob("*")} == {".cache", "deep", "disk"}
    assert {path.name for path in mine.parent.glob("*")} == {"export", "mine.duckdb", "mine.duckdb.spool", "report"}
    assert [path.name for path in Path("deep").iterdir()] == ["down"]


@pytest.mark.parametrize("table", ["raw_runs", "raw_results", "raw_vocabularies"])
def test_a_view_in_place_of_a_table_reads_no_other_file(table, stored):
    with duckdb.connect(STORE) as tampering:
        tampering.execute(f"""
            COPY {table} TO 'secret.parquet'; DROP TABLE {table};
            CREATE MACRO hidden() AS TABLE FROM 'secret.parquet'; CREATE VIEW {table} AS FROM hidden()
        """)
    for verb in (logitbook.report, logitbook.export, lambda store: logitbook.remove("kept", store=store)):
        with pytest.raises(logitbook.LogitbookError, match="disabled"):
            verb(store=STORE)
    with pytest.raises(logitbook.LogitbookError, match="disabled"):
        logitbook.merge(STORE)
