"""What a study of generated text produces. Tasks are the same for every model and decoder."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logitbook.extract.data.table import Table
from logitbook.extract.messages import Message
from logitbook.extract.trials import Notes
from logitbook.extract.writing.settings import WritingSettings

# Between two of these stands a question. The model's own answer takes its place in the prompt.
GAP = "\N{INVISIBLE SEPARATOR}\0"


@dataclass(frozen=True, slots=True)
class Ask:
    instruction: str
    demonstrations: Sequence[tuple[str, str]] = ()  # instructions and their answers
    bare: str | None = None  # all that a base model reads, if not the instructions and answers
    opening: Sequence[Message] = ()  # a chat's earlier turns
    stop: tuple[str, ...] = ()
    base_stop: tuple[str, ...] = ("\n",)  # A base model does not end its answer by itself.
    # Whether `opening` has filled in the setting `system`. A task's repr is part of a run's key.
    fills_system: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True)
class Task:
    """One item in one condition."""

    dataset: str
    item: str
    where: str = field(repr=False)
    factors: dict[str, str]
    ask: Ask | None = None
    max_new_tokens: int = 256
    given: Mapping[str, str] = field(default_factory=dict)  # texts from elsewhere, by the name of their writer


class Lesson(NamedTuple):
    """An example to train on."""

    item: str
    ask: Ask
    answer: str


@dataclass(frozen=True)
class Source:
    table: Table
    train: Table | None = None  # for demonstrations, and to train on
    is_held_out: bool = False  # a published test set, which is never trained on


@dataclass(frozen=True)
class WritingStudy:
    name: str
    summary: str
    settings: type[WritingSettings]
    sources: Callable[[Any, Any], Sequence[Source]]  # from what the user gave, which may be None, and the settings
    # These leave notes for the steps and the analysis, above all the `metrics`.
    tasks: Callable[[Any, Any, Notes], Iterator[Task]]
    columns: tuple[str, ...]  # names that mark a file's header
    imported: Callable[[Table, Any, Notes, str], Iterator[Task]] | None = None  # outputs by the writer of this name
    lessons: Callable[[Table, Any], Iterator[Lesson]] | None = None
    decoders: str = "greedy"
    # From the sources, the settings and a chain: what goes on from each model's outputs
    sequel: Callable[..., Callable[[Any, Any], None]] | None = None
    needs: Callable[[Any], Iterable[Any]] = lambda settings: ()  # what that asks of a served model, beside texts
    training: Callable[..., Any] | None = None  # from those, a base model and a limit, if it is not on lessons
