"""What a job asks of whatever computes its texts. Keys, resuming and storing are the job's own business."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.engine.encoding import Text
from logitbook.extract.pending import Pending
from logitbook.extract.trials import Room
from logitbook.store.records import Detail, ScorerRecord

Deliver = Callable[[pa.Table], None]  # takes finished rows of `store.records.RESULTS`


class Backend(Protocol):
    """One model under one design's settings. Making it costs nothing: a finished job calls none of this."""

    def room(self) -> Room:
        """For a sweep, which fits its prompts to the model."""

    def blocks(self, pending: Pending, detail: Detail) -> Iterator[Any]:
        """The texts, in any form that `compute` takes. All that can be refused is refused before the first block."""

    def vocabulary(self) -> tuple[str, pa.Table] | None:
        """A key and the table of the model's tokens, if they are known."""

    def record(self) -> ScorerRecord:
        """May load the model."""

    def compute(self, blocks: Iterator[Any], detail: Detail, deliver: Deliver, progress: tqdm) -> None:
        """Deliver what is finished every few seconds, and also after an error or Ctrl-C."""

    def prompt(self, text: Text) -> str:
        """For a dry run: what the model would read before the continuation."""

    def count(self, texts: list[Text], counts: Counter[str]) -> None:
        """For a dry run: add to `input_tokens`, `scored_tokens` and `overflows`."""
