"""A command as a process that a test can kill. It stands here because the new process has to import it."""

import os
import signal
import sys

import pytest

from logitbook.cli import main
from logitbook.store.spool import Spool

# Saves, folds and checkpoints come so often that most kills fall inside one.
HURRIED = {
    "logitbook.extract.scoring.pipeline.SECONDS_A_SAVE": 0,
    "logitbook.extract.background.SECONDS_A_SAVE": 0,
    "logitbook.extract.training.loop.SECONDS_A_CHECKPOINT": 0,
    "logitbook.store.writer._TOKENS_A_FOLD": 500,
    "logitbook.store.writer._MOST_TOKENS_A_FOLD": 500,
    "logitbook.store.transfer._VALUES_A_CHUNK": 30_000,
}


def command(folder, arguments, started):
    """Notes each result's key once the spool has taken it."""
    patch, write = pytest.MonkeyPatch(), Spool.write
    for name, value in HURRIED.items():
        patch.setattr(name, value)

    def noting(spool, table, pieces, name=None):
        n_bytes = write(spool, table, pieces, name)
        if table == "results" and arguments[0] != "remove":
            os.write(
                saved, b"".join(key.hex().encode() + b"\n" for rows in pieces for key in rows["input"].to_pylist())
            )
        return n_bytes

    os.chdir(folder)
    saved = os.open("saved", os.O_WRONLY | os.O_CREAT)
    os.dup2(os.open("messages", os.O_WRONLY | os.O_CREAT), 2)
    patch.setattr(Spool, "write", noting)
    started.send(None)
    status = main(arguments)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(status)
