"""Keys and values in one pool, a slot for each token. A sequence is a list of slots, so sharing one copies nothing."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from logitbook.extract.engine.attention import KeysAndValues


class Pool:
    def __init__(self, n_slots: int) -> None:
        """Slot 0 is never handed out. The lanes that pad a batch write there."""
        self.layers: list[KeysAndValues] = []  # each [heads, slots, head size], made at its first use
        self._users = np.zeros(n_slots + 1, np.int32)
        self._users[0] = 1

    def free(self) -> np.ndarray:
        """Lowest first, which keeps a sequence's slots together and leaves the rest of the memory untouched."""
        return np.flatnonzero(self._users == 0)

    def hold(self, slots: np.ndarray) -> None:
        self._users[slots] += 1

    def release(self, slots: np.ndarray) -> None:
        self._users[slots] -= 1

    def write(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> None:
        """Takes [heads, tokens, head size]."""
        if layer == len(self.layers):
            self.layers.append((self._room_for(key), self._room_for(value)))
        for stored, states in zip(self.layers[layer], (key, value), strict=True):
            stored[:, slots] = states.to(stored.dtype)

    def read(self, slots: Tensor, dtype: torch.dtype) -> list[KeysAndValues]:
        """Gives [tokens, heads, head size]."""
        return [(k[:, slots].transpose(0, 1).to(dtype), v[:, slots].transpose(0, 1).to(dtype)) for k, v in self.layers]

    def _room_for(self, states: Tensor) -> Tensor:
        """The CPU's sparse product has no half precision. NumPy asks for huge pages, which are quicker to fault in."""
        shape = len(states), len(self._users), states.shape[2]
        return torch.from_numpy(np.empty(shape, np.float32)) if states.is_cpu else states.new_empty(shape)

    @property
    def bytes_a_slot(self) -> int:
        return sum(stored[:, 0].nbytes for layer in self.layers for stored in layer)


class PoolAttention:
    """One step: token i follows the first positions[i] slots of row lanes[i] of the table, and takes the next."""

    def __init__(self, pool: Pool, table: Tensor, lanes: Tensor, positions: Tensor) -> None:
        self._pool = pool
        self._sequences = table, lanes, positions
        self._slots = table[lanes, positions].long()
        self._n_layers = 0
        self._sparse: dict[tuple[int, int], _SparseAttention] = {}

    def attend(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
    ) -> tuple[Tensor, None]:
        """Takes [1, heads, lanes, head size], and returns [1, lanes, heads, head size]."""
        if attention_mask is not None or any(options.get(name) is not None for name in ("position_bias", "s_aux")):
            raise NotImplementedError("the model brings its own attention mask, bias or sinks")
        self._pool.write(self._n_layers, self._slots, key[0], value[0])
        keys, values = self._pool.layers[self._n_layers]
        self._n_layers += 1
        query, scale = query[0].transpose(0, 1), options.get("scaling") or query.shape[-1] ** -0.5
        if query.is_cuda:
            from logitbook.extract.generation.pool_kernel import attend_in_pool

            return attend_in_pool(query, keys, values, *self._sequences, scale, options.get("softcap"))[None], None
        if (heads := (query.shape[1], len(keys))) not in self._sparse:
            self._sparse[heads] = _SparseAttention(*self._sequences, *heads, keys.shape[1])
        return self._sparse[heads](query, keys, values, scale, options.get("softcap"))[None], None


class _SparseAttention:
    """On a CPU. Both products read the pool where it lies, and rows of unequal length need no padding."""

    def __init__(
        self, table: Tensor, lanes: Tensor, positions: Tensor, n_heads: int, n_key_heads: int, n_slots: int
    ) -> None:
        self._width = int(positions.max()) + 1
        seen = (torch.arange(self._width) <= positions[:, None])[:, None].expand(-1, n_heads, -1)
        self._places = seen.flatten().nonzero()[:, 0]
        key_heads = torch.arange(n_heads, dtype=torch.int32) // (n_heads // n_key_heads)
        self._columns = (table[lanes, None, : self._width] + key_heads[:, None] * n_slots).flatten()[self._places]
        lengths = (positions + 1).repeat_interleave(n_heads)
        self._starts = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int()
        self._scores = torch.full((len(lengths), self._width), -torch.inf)
        with warnings.catch_warnings(action="ignore"):  # that sparse rows are in beta
            shape, zeros = (len(lengths), n_key_heads * n_slots), torch.zeros(len(self._columns))
            self._pattern = torch.sparse_csr_tensor(self._starts, self._columns, zeros, shape, check_invariants=False)

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, softcap: float | None) -> Tensor:
        queries, keys, values = query.flatten(0, 1).float().contiguous(), keys.flatten(0, 1), values.flatten(0, 1)
        scores = torch.sparse.sampled_addmm(self._pattern, queries, keys.T, beta=0, alpha=scale).values()
        self._scores.view(-1)[self._places] = (scores / softcap).tanh() * softcap if softcap else scores
        weights = self._scores.softmax(1).view(-1).take(self._places)
        attended = embedding_bag(self._columns, values, self._starts[:-1], mode="sum", per_sample_weights=weights)
        return attended.unflatten(0, query.shape[:2]).to(query.dtype)
