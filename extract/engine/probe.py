"""Choose the fastest way to run a model that gives the same logits as its plain forward pass."""

import inspect
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch

from logitbook.extract.engine.cpu_layers import can_pack, pack_layers
from logitbook.extract.engine.engine import Engine, exact_inference
from logitbook.extract.engine.network import SplitNetwork, WholeNetwork
from logitbook.extract.engine.norms import fuse_norms
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.models.kinds import Kind
from logitbook.extract.models.process import keep_freed_memory
from logitbook.store.errors import LogitbookError, first_line
from logitbook.store.records import Detail

log = logging.getLogger(__name__)

PROBE_TEXT = (
    "The old ferry left the harbour before dawn, and nobody on the quay saw it go. "
    "By noon a thick fog had settled over the water, so the captain slowed down and rang the bell."
)
_PROBE_BUDGET = 32
# A position's error as a share of its logits' spread. Rounding stays far below; a wrong mask or position, far above.
_TOLERANCES = {torch.float32: 2e-3, torch.float64: 2e-3, torch.float16: 0.05}
_LOOSEST_TOLERANCE = 0.15


def fastest_engine(model: Any, vocabulary: Vocabulary, stock_layers: bool) -> Engine:
    plain = WholeNetwork(model, vocabulary.kind)
    if plain.device.type == "cpu":
        keep_freed_memory()
    shareable = shareable_length(model, vocabulary.kind)
    passes = _probe_passes(vocabulary, min(shareable or math.inf, vocabulary.position_limit or math.inf))
    with exact_inference(plain.device):
        expected = np.concatenate([_plain_logits(plain, one) for one in passes])
    if not np.isfinite(expected.max(1)).all():
        raise LogitbookError(f"{vocabulary.model_name} gives values that are not finite. Try --dtype float32.")

    engines: list[Engine] = []
    is_cuda = plain.device.type == "cuda"

    def attempt(packed: bool, length: float, description: str) -> np.ndarray:
        network = SplitNetwork(model, vocabulary.kind)
        if packed:
            fuse_norms(network.halves)
        if packed and not is_cuda:
            pack_layers(network.halves)
        engines[:] = [Engine(network, vocabulary, expected.shape[1], length, description)]
        return _logits(engines[0], passes)

    for packed, length in _ways(shareable, pack=not stock_layers and (is_cuda or can_pack(model))):
        layers = ", fused norms" if is_cuda else ", packed layers"
        description = ("prefix tree" if length else "padded rows") + layers * packed
        if not (objection := objection_to(partial(attempt, packed, length, description), expected, model.dtype)):
            return engines[0]
        log.warning("%s takes a slower path than %s (%s).", vocabulary.model_name, description, objection)
    return Engine(plain, vocabulary, expected.shape[1], 0, "padded rows, all logits")


def objection_to(compute: Callable[[], np.ndarray], expected: np.ndarray, dtype: torch.dtype) -> str | None:
    """Why this way to the logits cannot be used, if it cannot."""
    possible = (expected > -1e4).all(0)  # Some models rule tokens out with a huge negative logit.
    try:
        difference = compute()[:, possible] - (expected := expected[:, possible])
    except Exception as failure:  # Any model's code may object, in any way, to being run otherwise than it expects.
        return f"{type(failure).__name__}: {first_line(failure)}"
    # A shift of all logits leaves the probabilities alone, so it is measured against their size, not their spread.
    error = (difference.std(1) / expected.std(1) + np.abs(difference.mean(1)) / np.abs(expected).max(1)).max()
    is_close = error < _TOLERANCES.get(dtype, _LOOSEST_TOLERANCE)
    return None if is_close else f"its logits differ by {error:.2g} of their spread"


def _ways(shareable: float, pack: bool) -> Iterator[tuple[bool, float]]:
    for length, packed in product(dict.fromkeys([shareable, 0]), dict.fromkeys([pack, False])):
        yield packed, length


def shareable_length(model: Any, kind: Kind) -> float:
    """The longest pass that may share prefixes, going by what a short probe could not show."""
    config = model.config.get_text_config()
    layers = set(getattr(config, "layer_types", None) or ())
    base = model.get_base_model() if hasattr(model, "peft_type") else model
    if (
        kind is not Kind.CAUSAL
        or getattr(base, "_is_stateful", False)
        or layers - {"full_attention", "sliding_attention"}
        or "position_ids" not in inspect.signature(base.forward).parameters
    ):
        return 0
    limits = [getattr(config, "sliding_window", None)]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # It changes frequencies for a whole batch if one position is past this.
        limits.append(rope.get("original_max_position_embeddings") or config.original_max_position_embeddings)
    return min(filter(None, limits), default=math.inf)


def _probe_passes(vocabulary: Vocabulary, longest: float) -> list[Pass]:
    """Sequences of unequal length that branch at several depths, so that each has a sibling to be confused with."""
    [encoding] = vocabulary.encode([PROBE_TEXT], special_tokens=False)
    ids = encoding.ids
    bodies = [ids[:24], ids[:3] + ids[24:34], ids[:3] + ids[24:26] + ids[10:16]]
    prefix = vocabulary.decoder_prefix if vocabulary.kind is Kind.SEQ2SEQ else vocabulary.prefix
    passes, slot = [], 0
    for number, body in enumerate(bodies):
        sequence = np.array(prefix + body, np.int32)[: int(min(longest, _PROBE_BUDGET))]
        source = np.array(ids[: 8 + number % 2], np.int32) if vocabulary.kind is Kind.SEQ2SEQ else None
        passes.append(Pass(sequence, 0, len(sequence), slot, source))
        slot += len(sequence)
    return passes


def _plain_logits(network: WholeNetwork, one: Pass) -> np.ndarray:
    memory = None if one.source is None else network.encode(to_device(one.source[None], network.device), None)
    return network.states(to_device(one.ids[None], network.device), memory)[0].float().cpu().numpy()


def _logits(engine: Engine, passes: list[Pass]) -> np.ndarray:
    layout = engine.layout(Detail(top_k=0, logits=True))
    found = np.full((sum(one.n_reads for one in passes), engine.n_logits), np.nan, np.float32)
    budget, engine.budget = engine.budget, _PROBE_BUDGET  # Small enough that the tree takes two chunks.
    for batch in engine.run(engine.plan(passes), np.zeros(len(found), np.int64), layout):
        found[batch.slots] = batch.readings()[:, layout.logits]
    engine.budget = budget
    return found
