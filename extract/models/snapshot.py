"""A model as it is now, loaded only when there is something to compute."""

from functools import cached_property
from typing import TYPE_CHECKING

from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.in_memory import InMemory
from logitbook.extract.models.kinds import Style
from logitbook.extract.models.label import Label
from logitbook.extract.served.model import ServedModel
from logitbook.store.errors import InputError, LogitbookError

if TYPE_CHECKING:
    from logitbook.extract.engine.engine import Engine
    from logitbook.extract.engine.vocabulary import Vocabulary
    from logitbook.extract.generation.generator import Generator


class Snapshot:
    """One state of a model. Its identity is cheap, its tokenizer takes a moment, and its weights come last."""

    def __init__(self, label: Label, source: Checkpoint | InMemory, stock_layers: bool) -> None:
        self.label = label
        self.name = label.name
        self.source = source
        self.stock_layers = stock_layers
        self.fingerprint = source.fingerprint()
        self.dtype = source.dtype()

    def style(self) -> Style:
        return self.source.style()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        from logitbook.extract.engine.vocabulary import Vocabulary

        return Vocabulary(
            self.name, self.source.tokenizer(), self.source.config(), self.source.kind(), self.source.end_tokens()
        )

    @cached_property
    def engine(self) -> Engine:
        from logitbook.extract.engine.probe import fastest_engine

        engine = fastest_engine(self.source.network(), self.vocabulary, self.stock_layers)
        if self.source.fingerprint() != self.fingerprint:
            raise LogitbookError(f"The files of {self.name} changed while it was loading. Run the command again.")
        return engine

    def unload(self) -> None:
        for loaded in ("engine", "generator"):
            vars(self).pop(loaded, None)

    @cached_property
    def generator(self) -> Generator:
        from logitbook.extract.generation.probe import fastest_generator

        return fastest_generator(self.engine, self.vocabulary)


type AnyModel = Snapshot | ServedModel


def with_weights(model: AnyModel, role: str) -> Snapshot:
    if isinstance(model, ServedModel):
        raise InputError(f"{model.name} is served, and {role} needs weights of its own. Give a hub id or a folder.")
    return model
