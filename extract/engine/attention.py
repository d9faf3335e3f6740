"""Attention over one chunk of a prefix tree, plugged into the stock model through transformers' attention interface."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from logitbook.extract.engine.tiles import KernelTiles, MaskedTiles
from logitbook.extract.engine.transfer import to_device

KeysAndValues = tuple[Tensor, Tensor]  # each [nodes, heads, head size]

_NAME = "logitbook"
_current: ContextVar[Callable[..., tuple[Tensor, None]]] = ContextVar(_NAME)
AttentionInterface.register(_NAME, lambda *args, **kwargs: _current.get()(*args, **kwargs))


@contextmanager
def attending_by(attend: Callable[..., tuple[Tensor, None]], config: Any) -> Iterator[None]:
    stock, token = config._attn_implementation, _current.set(attend)
    config._attn_implementation = _NAME
    try:
        yield
    finally:
        config._attn_implementation = stock
        _current.reset(token)


class TreeAttention:
    """Reads each layer's keys and values of the chunk's ancestors, and keeps those that the next chunk needs."""

    def __init__(self, tiles: MaskedTiles | KernelTiles, cached: list[KeysAndValues], keep: np.ndarray) -> None:
        self._tiles = tiles
        self._cache = cached
        self._keep_on = cache(partial(to_device, keep))
        self.next_cache: list[KeysAndValues] = []

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
    ) -> tuple[Tensor, None]:
        """Takes [1, heads, nodes, head size], and returns [1, nodes, heads, head size]."""
        if attention_mask is not None or options.get("position_bias") is not None:
            raise NotImplementedError("the model brings its own attention mask or bias")
        query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
        if self._cache:
            cached_key, cached_value = self._cache[len(self.next_cache)]
            key, value = torch.cat([cached_key, key]), torch.cat([cached_value, value])
        keep = self._keep_on(query.device)
        self.next_cache.append((key.index_select(0, keep), value.index_select(0, keep)))
        return self._tiles.attend(module, query, key, value, options)[None], None
