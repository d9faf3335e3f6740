"""Requests that are planned together, and their readings as they come in."""

from itertools import chain, compress

import numpy as np
import pyarrow as pa

from logitbook.extract.engine.encoding import Encoded, Encoder
from logitbook.extract.engine.passes import Pass, passes
from logitbook.extract.engine.ranges import ranges
from logitbook.extract.engine.readings import BOUNDARY, LOG_NORMALIZER, Layout
from logitbook.extract.token_rows import nan_as_null, token_lists
from logitbook.store.errors import LogitbookError
from logitbook.store.records import Detail, results_table


class Block:
    """Request r owns the slots from offsets[r] up to offsets[r + 1]: one for each token, and one after the last."""

    def __init__(self, requests: list[Encoded], encoder: Encoder, layout: Layout) -> None:
        self.requests = requests
        self.layout = layout
        self._model_name = encoder.vocabulary.model_name
        self._scores_eos = encoder.rules.score_eos
        self._predicts_next = encoder.predicts_boundaries
        sizes = np.array([len(request.spans) + 1 for request in requests])
        self.offsets = np.concatenate([[0], sizes.cumsum()])
        self.owners = np.repeat(np.arange(len(requests)), sizes)
        n_slots = self.offsets[-1]
        self.readings = np.full((n_slots, layout.width), np.nan, np.float32)

        of_tokens = ranges(self.offsets[:-1], sizes - 1)
        self.targets, self._spans = np.zeros(n_slots, np.int32), np.zeros((n_slots, 2), np.int32)
        scored_ids = [request.ids[request.first :] for request in requests]
        self.targets[of_tokens] = np.concatenate(scored_ids)
        spans = chain.from_iterable(request.spans for request in requests)
        self._spans[of_tokens] = np.fromiter(chain.from_iterable(spans), np.int32).reshape(-1, 2)

        starts = zip(requests, self.offsets.tolist(), strict=False)
        self._passes = [one for request, slot in starts for one in passes(request, slot, encoder)]
        self._first_reads, self._n_reads = np.array([(one.slot, one.n_reads) for one in self._passes]).T
        self.n_passes = np.bincount(self.owners[self._first_reads], minlength=len(requests))
        self.waiting = np.zeros(n_slots, bool)
        self.waiting[ranges(self._first_reads, self._n_reads)] = True
        self._taken = np.zeros(len(requests), bool)

    def open_passes(self) -> list[Pass]:
        """All but the passes whose slots were filled from a draft."""
        n_waiting = np.concatenate([[0], self.waiting.cumsum()])
        return list(compress(self._passes, n_waiting[self._first_reads + self._n_reads] > n_waiting[self._first_reads]))

    def fill(self, slots: np.ndarray, readings: np.ndarray) -> None:
        finite = np.isfinite(readings[:, : BOUNDARY + 1]).all(1)
        # The slot after a request's last token has no target, and so no logit of its own.
        untargeted = slots + 1 == self.offsets[self.owners[slots] + 1]
        finite |= untargeted & np.isfinite(readings[:, LOG_NORMALIZER : BOUNDARY + 1]).all(1)
        self.readings[slots[finite]] = readings[finite]
        self.waiting[slots[finite]] = False
        if not finite.all():
            faulty = int(slots[finite.argmin()])
            text = self.requests[self.owners[faulty]].text
            raise LogitbookError(
                f"{text.where}: {self._model_name} gave values that are not finite, in the batch with item "
                f"{text.item!r}. They were not stored. In half precision, try --dtype float32."
            )

    def take_finished(self) -> np.ndarray:
        """The requests that have become complete since the last call."""
        finished = ~np.logical_or.reduceat(self.waiting, self.offsets[:-1]) & ~self._taken
        self._taken |= finished
        return np.flatnonzero(finished)

    def results(self, chosen: np.ndarray, scorer: str, detail: Detail) -> pa.Table:
        firsts, counts = self.offsets[chosen], np.diff(self.offsets)[chosen] - 1
        bounds = np.concatenate([[0], counts.cumsum()])
        slots = ranges(firsts, counts)
        values = self.readings[slots]
        boundaries = (
            self.readings[:, BOUNDARY] if self._predicts_next else np.full(len(self.readings), np.nan, np.float32)
        )
        word_ends = boundaries[slots + 1]
        if self._scores_eos:
            word_ends[bounds[1:] - 1] = 0  # Nothing can follow the end of the text.

        tokens = token_lists(values, self.targets[slots], self._spans[slots], word_ends, bounds, self.layout)
        requests = [self.requests[index] for index in chosen]
        facts = ("n_bytes", "n_cut", "merged_join", "has_unknown", "has_special")
        return results_table(
            scorer,
            [request.text.input for request in requests],
            detail,
            word_start_logprob=nan_as_null(boundaries[firsts]),
            **tokens,
            **{fact: [getattr(request, fact) for request in requests] for fact in facts},
        )
