"""Generation with the model's own attention, for models that cannot use the pool. Drafts start together."""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from logitbook.extract.engine.engine import Engine
from logitbook.extract.engine.network import SplitNetwork
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.walks import pad
from logitbook.extract.generation.hypotheses import Draft, Hypothesis


class PlainLanes:
    """Unless `padded`, only prompts of one length run together. An encoder's input is padded as in scoring.

    Unless `cached`, each step runs the whole sequences again, which any model can do.
    """

    def __init__(self, engine: Engine, n_seats: int, budget: int, *, cached: bool, padded: bool = False) -> None:
        self._network = engine.network
        self._pads_sources = engine.way.pads
        self._n_seats = n_seats
        self._budget = budget
        self._is_cached = cached
        self._is_padded = padded
        self._ids: Tensor
        self._present: Tensor  # of all tokens so far, those that are no padding
        self._source: dict[str, Tensor] = {}
        self._cache: Any = None

    def admit(self, waiting: Sequence[Draft], n_running: int) -> int:
        """The waiting drafts are sorted by length, the longest first."""
        if n_running:
            return 0
        first = waiting[0].prompt
        most = min(self._n_seats, max(self._budget // len(first.ids if first.source is None else first.source), 1))
        shortest = len(first.ids) / (2 if self._is_padded else 1)
        prompts = [draft.prompt for draft in takewhile(lambda one: len(one.prompt.ids) >= shortest, waiting[:most])]
        if first.source is not None and not self._pads_sources:
            prompts = list(takewhile(lambda one: one.lengths == first.lengths, prompts))
        on_the_left = (part[:, ::-1].copy() for part in pad([prompt.ids[::-1] for prompt in prompts]))
        (self._ids, self._present), self._cache = map(self._on_device, on_the_left), None
        if sources := [prompt.source for prompt in prompts if prompt.source is not None]:
            ids, mask = map(self._on_device, pad(sources))
            self._source = {"memory": self._network.encode(ids, mask), "mask": mask}
        return len(prompts)

    def advance(self, live: Sequence[Hypothesis]) -> Tensor:
        if parents := [one.parent.lane for one in live if one.parent]:
            if parents != list(range(len(self._ids))):
                self._follow(self._on_device(np.array(parents)))
            tokens = self._on_device(np.array([[one.token] for one in live]))
            self._ids = tokens if self._is_cached else torch.cat([self._ids, tokens], 1)
            self._present = torch.cat([self._present, torch.ones_like(tokens)], 1)
        for lane, one in enumerate(live):
            one.lane = lane
        if self._is_cached and isinstance(self._network, SplitNetwork):
            return self._cached_states(self._network.trunk)[:, -1]
        return self._network.states(self._ids, **self._source)[:, -1]

    def release(self, draft: Draft) -> None:
        """Its lanes go when no hypothesis follows them."""

    def _follow(self, parents: Tensor) -> None:
        self._ids, self._present = self._ids[parents], self._present[parents]
        self._source = {name: part[parents.to(part.device)] for name, part in self._source.items()}
        if self._cache is not None:
            self._cache.reorder_cache(parents)

    def _cached_states(self, trunk: Any) -> Tensor:
        accepted = inspect.signature(trunk.forward).parameters
        name = "cache" if "cache" in accepted else "past_key_values"  # A model with its own code may have the older.
        inputs = {name: self._cache}
        if self._source:
            inputs = {
                name: EncoderDecoderCache(DynamicCache(), DynamicCache()) if self._cache is None else self._cache,
                "encoder_hidden_states": self._source["memory"],
                "encoder_attention_mask": self._source["mask"],
            }
        if self._is_padded:
            inputs["attention_mask"] = self._present
            if "position_ids" in accepted:
                inputs["position_ids"] = (self._present.cumsum(1) - 1).clamp(min=0)[:, -self._ids.shape[1] :]
        output = trunk(input_ids=self._ids, use_cache=True, **inputs)
        self._cache = output[name]
        return output[0]

    def _on_device(self, values: np.ndarray) -> Tensor:
        return to_device(values, self._network.device)
