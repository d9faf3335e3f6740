"""A model behind an OpenAI-compatible endpoint."""

import json
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from importlib.metadata import version
from itertools import batched, chain, groupby
from operator import attrgetter

import pyarrow as pa
from tqdm.auto import tqdm

from logitbook.extract.backends.backend import Deliver
from logitbook.extract.design import Design
from logitbook.extract.engine.encoding import Text
from logitbook.extract.generation.decoding import Decoding
from logitbook.extract.models.kinds import Style
from logitbook.extract.pending import Pending
from logitbook.extract.progress import start
from logitbook.extract.served.budget import Budget
from logitbook.extract.served.calls import Call, Row, Terms
from logitbook.extract.served.choices import Question
from logitbook.extract.served.choosing import Choosing, Unasked
from logitbook.extract.served.client import Client
from logitbook.extract.served.dispatch import Dispatcher
from logitbook.extract.served.model import ServedModel
from logitbook.extract.served.needs import Need, check
from logitbook.extract.served.scoring import Scoring
from logitbook.extract.served.writing import Writing
from logitbook.extract.settings import RULES_VERSION
from logitbook.extract.trials import Request
from logitbook.store import Store
from logitbook.store.holdings import served_ids
from logitbook.store.keys import KEY_BYTES
from logitbook.store.records import RESULTS, SERVED, Detail, ScorerRecord

log = logging.getLogger(__name__)

_BYTES_A_TOKEN = 4  # for a dry run's estimate
_UNASKED_A_BATCH = 4096
_REMARKS = {
    "refused": "refused %s requests. They are stored with the finish reason `refused`.",
    "bare": "gave no log-probabilities in %s results, so those are null.",
    "unparsed": "gave %s replies that name no option. They count as wrong.",
    "cut": "gave %s replies that reached the token limit with no thinking set apart, while others have some. "
    "They may be unfinished thinking. Raise --max-new-tokens, or let the server set thinking apart.",
    "unscored": "gave no log-probability for the first token of %s texts. "
    "If its server adds no start token, give one with --start-text.",
}


class Boundless:
    """A server's window and tokenizer are not known. It refuses what is too long itself."""

    window = sys.maxsize

    def tokens(self, text: str) -> int:
        return len(text)

    def fits(self, request: Request) -> bool:
        return True

    def check(self, request: Request, item: str, where: str) -> int:
        return 0


class Served:
    def __init__(self, model: ServedModel, design: Design, scorer: str, store: Store, budget: Budget) -> None:
        self._model = model
        self._design = design
        self._scorer = scorer
        self._store = store
        self._budget = budget
        self._remarked: dict[str, set[bytes]] = defaultdict(set)  # the calls that each remark is about
        self._has_thought = False
        self._answers_in_text = model.answers_in_text(design)

    def room(self) -> Boundless:
        return Boundless()

    def blocks(self, pending: Pending, detail: Detail) -> Iterator[Call]:
        self._settle_dialect()
        need = self._need(pending)
        terms = Terms(self._model, check(self._model, need), need, detail.top_k)
        for _ in self._calls(terms, pending):  # A call that cannot be made is refused as it is built.
            pass
        yield from self._calls(terms, pending)

    def _settle_dialect(self) -> None:
        """It decides which of the server's defaults are overridden, and is no part of a key."""
        recorded = None
        if self._store.path.exists():
            with self._store.read(copy_if_busy=True, views=()) as connection:
                query = "SELECT min(split_part(engine, ',', 1)) FROM raw_scorers WHERE scorer = ?"
                [(recorded,)] = connection.execute(query, [self._scorer]).fetchall()
        if recorded not in (None, found := self._model.dialect(recorded=recorded).name):
            log.warning(
                "The server of %s was taken for %s, and now for %s, so it may decode otherwise than it did. "
                "To start afresh, give the model a new version tag, as in openai:NAME@TAG.",
                *(self._model.name, recorded, found),
            )

    def _need(self, pending: Pending) -> Need:
        design = self._design
        if design.generates:
            decoders = {Decoding.parse(text.decoding or "").decoder for text in chain.from_iterable(pending.blocks())}
            return Need(design.study, design.settings, decoders)
        # A step has no family. What it needs was checked when it was planned.
        return Need.of_scoring(design) if design.family else Need("A further step", design.settings, is_choice=True)

    def _calls(self, terms: Terms, pending: Pending) -> Iterator[Call]:
        texts = chain.from_iterable(pending.blocks())
        if not self._answers_in_text:
            yield from (Writing(terms, text) if self._design.generates else Scoring(terms, text) for text in texts)
            return
        for messages, options in groupby(texts, attrgetter("messages")):
            if messages is None:
                yield from map(Unasked, batched(options, _UNASKED_A_BATCH))
            else:
                yield Choosing(terms, Question.of(messages), list(options))

    def vocabulary(self) -> None:
        return None

    def record(self) -> ScorerRecord:
        endpoint, is_bare = self._model.endpoint, self._design.settings.start_token == "never"
        return ScorerRecord(
            scorer=self._scorer,
            fingerprint=self._model.fingerprint,
            kind=SERVED,
            engine=", ".join(filter(None, [self._model.dialect().name, endpoint.api])),
            start_token=endpoint.start_text or None,
            start_rule="never" if is_bare else "without context" if endpoint.start_text else "the server's",
            versions=json.dumps({name: version(name) for name in ("logitbook", "openai")} | {"rules": RULES_VERSION}),
            endpoint=endpoint.url,
        )

    def compute(self, blocks: Iterator[Call], detail: Detail, deliver: Deliver, progress: tqdm) -> None:
        with self._store.read(copy_if_busy=True, views=()) as connection:
            known_ids = served_ids(connection, self._scorer)
        alike = {"scorer": self._scorer, "top_k": detail.top_k, "has_logits": False, "tokens": []}
        alike |= {"n_bytes": 0, "n_cut": 0, "merged_join": False}

        def save(rows: list[Row]) -> None:
            deliver(pa.Table.from_pylist([alike | row for row in rows], RESULTS))
            progress.update(len(rows))
            self._flag_changes(rows, known_ids)
            for row in rows:
                self._has_thought |= row.get("thinking") is not None
                for remark in self._remarks(row, detail):
                    self._remarked[remark].add(row["input"][-KEY_BYTES:])

        start(progress)
        try:
            with closing(Client(self._model.endpoint)) as client:
                Dispatcher(client, self._model.endpoint.concurrency, self._budget, save).run(blocks)
        finally:
            for remark, calls in self._remarked.items():
                if remark != "cut" or self._has_thought:
                    log.warning(f"%s {_REMARKS[remark]}", self._model.name, f"{len(calls):,}")
            self._remarked.clear()

    def _flag_changes(self, rows: Iterable[Row], known_ids: set[str]) -> None:
        for new in {row["served_model"] for row in rows if row.get("served_model")} - known_ids:
            if known_ids:
                log.warning(
                    "The model behind %s has changed: it was %s, and is now %s. The view `replies` tells their "
                    "results apart. To start afresh, give it a new version tag, as in openai:NAME@TAG.",
                    *(self._model.name, " or ".join(sorted(known_ids)), new),
                )
            known_ids.add(new)

    def _remarks(self, row: Row, detail: Detail) -> Iterator[str]:
        if row.get("finish_reason") == "refused":
            yield "refused"
        elif "text" in row:
            yield from ["bare"] * bool(detail.top_k and "tokens" not in row)
            yield from ["unparsed"] * (row.get("chosen", False) is None)
            if self._design.generates and self._model.style() is Style.CHAT:
                yield from ["cut"] * (row["finish_reason"] == "length" and row["thinking"] is None)
        elif "tokens" in row and row["n_tokens"] < len(row["tokens"]) and self._design.settings.start_token != "never":
            yield "unscored"

    def prompt(self, text: Text) -> str:
        return text.messages or text.context

    def count(self, texts: list[Text], counts: Counter[str]) -> None:
        def tokens(text: str) -> int:
            return -(-len(text.encode()) // _BYTES_A_TOKEN)

        if not counts["input_tokens"]:
            log.info("A server's tokens are estimated at %d bytes each, and its window is not known.", _BYTES_A_TOKEN)
        if self._answers_in_text:
            for messages in {text.messages for text in texts if text.messages}:
                counts.update(input_tokens=tokens(messages), scored_tokens=self._model.endpoint.reply_tokens)
            return
        for text in texts:
            n_scored = Decoding.parse(text.decoding).max_new_tokens if text.decoding else tokens(text.continuation)
            counts.update(input_tokens=tokens(self.prompt(text) + text.continuation), scored_tokens=n_scored)
