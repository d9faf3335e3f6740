"""One training, from a base model to a folder. A finished one is not repeated, and an unfinished one goes on."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from tqdm.auto import tqdm

from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.snapshot import Snapshot
from logitbook.extract.training.recipe import ACCOUNT, Recipe, account_of
from logitbook.store import InputError, LogitbookError, Store
from logitbook.store.errors import explained
from logitbook.store.keys import digest
from logitbook.store.records import TrainingRecord
from logitbook.store.writer import Writer

if TYPE_CHECKING:
    from logitbook.extract.training.objectives import Objective

VERSION = 1  # Raise it when the same recipe would train another model.


@dataclass(frozen=True)
class Training:
    study: str
    base: Snapshot
    recipe: Recipe
    content: str  # a hash of the examples and the objective
    objective: Callable[[], Objective]
    data: list[dict[str, str | None]]
    notes: dict[str, Any] = field(default_factory=dict)  # for the folder's account

    @property
    def key(self) -> str:
        """A dtype counts only where it may round the base model's weights, which the default never does."""
        source = self.base.source
        rounds = isinstance(source, Checkpoint) and source.placement.dtype not in ("auto", "float32")
        return digest(VERSION, self.base.fingerprint, asdict(self.recipe), self.content, *[self.base.dtype] * rounds)

    def into(self, folder: Path, store: Store, show_progress: bool) -> dict[str, Any]:
        """Returns the account that the folder keeps."""
        work = _unfinished(folder)
        if (account := account_of(folder)).get("key") != self.key:
            if folder.exists() and (folder.is_file() or any(folder.iterdir())):
                raise InputError(f"{folder} holds something else than this training. Give another --out, or delete it.")
            objective = self.objective()
            store.create()
            with _alone_in(work, folder):
                account = self._train(objective, work, folder, store, show_progress)
        shutil.rmtree(work, ignore_errors=True)  # Also what a kill at the very end has left.
        store.create()
        self._record(account["curve"], folder, store)
        return account

    def _train(self, objective: Objective, work: Path, folder: Path, store: Store, show: bool) -> dict[str, Any]:
        from logitbook.extract.engine.probe import fastest_engine
        from logitbook.extract.training.loop import fit

        source = self.base.source
        if not isinstance(source, Checkpoint) or source.is_adapter:
            raise InputError("Training starts from a hub id or a folder with a whole model.")
        model = source.network().float().requires_grad_()
        network = fastest_engine(model, self.base.vocabulary, stock_layers=True).network
        with tqdm(desc=f"training {folder.name}", unit=" steps", disable=not show) as bar:
            checkpoint = work / f"{self.key}.safetensors"
            progress = fit(
                network, objective, self.recipe, checkpoint, bar, lambda p: self._record(p.curve, folder, store)
            )
        account = {
            "key": self.key,
            "study": self.study,
            "base_model": self.base.name,
            "recipe": asdict(self.recipe),
            "data": self.data,
            "examples": len(objective.lengths),
            **asdict(progress),
            **self.notes,
        }
        shutil.rmtree(work / "model", ignore_errors=True)
        with source.quiet():
            model.save_pretrained(work / "model")
            self.base.vocabulary.tokenizer.save_pretrained(work / "model")
        (work / "model" / ACCOUNT).write_text(json.dumps(account), encoding="utf-8")
        if folder.exists():
            folder.resolve().rmdir()
        (work / "model").replace(folder.resolve())
        return account

    def _record(self, curve: list[Any], folder: Path, store: Store) -> None:
        about = self.key, str(folder), self.base.name, self.study, json.dumps(asdict(self.recipe))
        with Writer(store) as writer:
            writer.add(*(TrainingRecord(*about, *point) for point in curve))


def require_apart(folder: Path, store: Store) -> None:
    """The model's folder appears whole at the end, and the unfinished one is then deleted."""
    if store.path.is_relative_to(folder.resolve()) or store.path.is_relative_to(_unfinished(folder)):
        raise InputError(f"The store {store.path} would be among the files of {folder}. Give another --out or --store.")


def _unfinished(folder: Path) -> Path:
    return folder.resolve().with_name(f"{folder.resolve().name}.unfinished")


@contextmanager
def _alone_in(work: Path, folder: Path) -> Iterator[None]:
    with explained("train into", folder, "The same command goes on from the last checkpoint."):
        work.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(work / "lock", timeout=0):
                yield
        except Timeout:
            raise LogitbookError(f"Another process is training into {folder}.") from None
        except SafetensorError as error:  # Its name for a full disk.
            raise OSError(str(error)) from error
