"""A transformers model in this process."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.backends.counting import count_prompts, count_tokens
from logitbook.extract.engine.encoding import Encoder, Text
from logitbook.extract.engine.infilling import make_encoder
from logitbook.extract.engine.room import ModelRoom
from logitbook.extract.generation.prompts import PromptEncoder
from logitbook.extract.models.snapshot import Snapshot
from logitbook.extract.pending import Pending
from logitbook.extract.progress import start
from logitbook.extract.settings import RULES_VERSION, Rules
from logitbook.store.records import Detail, ScorerRecord


@dataclass
class Local:
    snapshot: Snapshot
    rules: Rules
    scorer: str
    generates: bool
    is_fitted: bool  # A sweep has fitted its own prompts to the window.
    drafts: Path  # the folder for unfinished requests

    @cached_property
    def encoder(self) -> Encoder:
        return make_encoder(self.snapshot.vocabulary, self.rules)

    @cached_property
    def encode(self) -> Callable[[list[Text]], list[Any]]:
        return (PromptEncoder(self.encoder) if self.generates else self.encoder).encode

    def room(self) -> ModelRoom:
        return ModelRoom(self.encoder)

    def blocks(self, pending: Pending, detail: Detail) -> Iterator[list[Any]]:
        texts = pending.blocks(self.reading_width(detail))
        first = self.encode(next(texts))
        self.check(pending, skip=len(first))
        yield first
        yield from map(self.encode, texts)

    def reading_width(self, detail: Detail) -> int:
        return 5 + 2 * detail.top_k + len(self.snapshot.vocabulary.spellings.table) // 16 * detail.logits

    def check(self, pending: Pending, skip: int) -> None:
        if not self.is_fitted:
            for doubtful in pending.doubtful(self.encoder, skip):
                self.encode(doubtful)

    def vocabulary(self) -> tuple[str, pa.Table]:
        spellings = self.snapshot.vocabulary.spellings
        return spellings.key, spellings.table

    def record(self) -> ScorerRecord:
        encoder, vocabulary, engine = self.encoder, self.snapshot.vocabulary, self.snapshot.engine
        packages = ("logitbook", "torch", "transformers", "tokenizers")
        return ScorerRecord(
            scorer=self.scorer,
            fingerprint=self.snapshot.fingerprint,
            vocabulary=vocabulary.spellings.key,
            kind=vocabulary.kind.value,
            architecture=vocabulary.config.model_type,
            parameters=engine.n_parameters,
            dtype=self.snapshot.dtype,
            device=str(engine.network.device),
            engine=str(engine.way),
            context_window=encoder.window,
            stride=encoder.stride,
            start_token=vocabulary.spell(encoder.start) if encoder.start else None,
            start_rule=encoder.start_rule,
            versions=json.dumps({package: version(package) for package in packages} | {"rules": RULES_VERSION}),
        )

    def compute(self, blocks: Iterator[list[Any]], detail: Detail, deliver: Deliver, progress: tqdm) -> None:
        from logitbook.extract.generation.pipeline import generate
        from logitbook.extract.scoring.drafts import Drafts
        from logitbook.extract.scoring.pipeline import Collector, compute

        engine = self.snapshot.engine
        start(progress)
        if self.generates:
            generate(blocks, self.snapshot.generator, self.scorer, detail, deliver, progress)
        else:
            drafts = Drafts(self.drafts, self.scorer, engine.layout(detail))
            compute(blocks, self.encoder, engine, Collector(deliver, drafts, self.scorer, detail, progress))

    def prompt(self, text: Text) -> str:
        return self.encoder.prompt(text)

    def count(self, texts: list[Text], counts: Counter[str]) -> None:
        (count_prompts if self.generates else count_tokens)(self.encoder, texts, counts)
