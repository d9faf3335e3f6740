import json
import logging
import signal
from dataclasses import dataclass

import pytest
from helpers import ABRIDGED, abridged, save, tiny

import logitbook
from logitbook.cli import main
from logitbook.extract.models.hub import cap_timeout

cap_timeout()  # The tests also fetch models through transformers.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts deaf to Ctrl-C.

_LONGEST_FILES = {"test_docs", "test_workers", "test_browser", "test_resuming", "test_kills", "test_benchmarks"}


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in _LONGEST_FILES)


@pytest.fixture(scope="session")
def _file_hashes(tmp_path_factory):
    return tmp_path_factory.mktemp("hashes")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch, _file_hashes):
    """Each test has the default store and the cache to itself, but a model's files are hashed only once."""
    monkeypatch.chdir(tmp_path)
    (cache := tmp_path / ".cache").mkdir()
    (cache / "hashes").symlink_to(_file_hashes)
    monkeypatch.setenv("LOGITBOOK_CACHE", str(cache))
    # So that small jobs test packed layers too.
    monkeypatch.setattr("logitbook.extract.engine.cpu_layers._ROWS_A_READING", 10**6)
    yield
    logging.getLogger("logitbook").handlers = []


@pytest.fixture(scope="session")
def network():
    return tiny()


@pytest.fixture(scope="session")
def folder(network, tmp_path_factory):
    return save(network, tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def abridged_folder(tmp_path_factory):
    return save(abridged(), tmp_path_factory.mktemp("abridged"), ABRIDGED)


@pytest.fixture(scope="session")
def model(folder):
    return logitbook.Model(folder, name="tiny", device="cpu").load()


@pytest.fixture
def no_loading(monkeypatch):
    """Call it, and from then on loading a checkpoint's weights fails the test."""

    def forbid():
        monkeypatch.setattr(
            "logitbook.extract.models.checkpoint.Checkpoint.network", lambda *_: pytest.fail("the model was loaded")
        )

    return forbid


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def column():
    return lambda query, *parameters: logitbook.sql(query, list(parameters)).to_series().to_list()
