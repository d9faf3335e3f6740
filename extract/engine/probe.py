"""Choose the fastest way to run a model that gives the same logits as its plain forward pass."""

import inspect
import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from logitbook.extract.engine.engine import Engine, exact_inference
from logitbook.extract.engine.network import SplitNetwork, WholeNetwork
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.transfer import to_device
from logitbook.extract.engine.tuning import best_tuning, tune
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.engine.ways import PLAIN, Way, fastest_first
from logitbook.extract.models.kinds import Kind
from logitbook.extract.models.process import keep_freed_memory
from logitbook.store.errors import InputError, LogitbookError, first_line
from logitbook.store.records import Detail

log = logging.getLogger(__name__)

PROBE_TEXT = (
    "The old ferry left the harbour before dawn, and nobody on the quay saw it go. "
    "By noon a thick fog had settled over the water, so the captain slowed down and rang the bell."
)
_LONGEST_PROBE = 32
_TWO_CHUNKS, _ONE_BATCH = 32, 512  # budgets at which the tree needs its cache, and the rows need padding
# A position's error as a share of its logits' spread. Rounding stays far below; a wrong mask or position, far above.
_TOLERANCES = {torch.float32: 2e-3, torch.float64: 2e-3, torch.float16: 0.05}
_LOOSEST_TOLERANCE = 0.15
_LEAST_SCALE = 1e-6  # All of a position's logits may be equal.


def fastest_engine(model: Any, vocabulary: Vocabulary, stock_layers: bool) -> Engine:
    plain = WholeNetwork(model, vocabulary.kind)
    if plain.device.type == "cpu":
        keep_freed_memory()
    shareable = shareable_length(model, vocabulary.kind)
    passes = _probe_passes(vocabulary, min(shareable or math.inf, vocabulary.position_limit or math.inf))
    expected = _reference(plain, passes, vocabulary.model_name)
    engines: list[Engine] = []

    def attempt(way: Way) -> np.ndarray:
        network = SplitNetwork(model, vocabulary.kind) if way.is_split else plain
        if way.tuning:
            tune(network, way.tuning)
        engines[:] = [Engine(network, vocabulary, expected.shape[1], way)]
        return _logits(engines[0], passes)

    ways = list(fastest_first(shareable, None if stock_layers else best_tuning(model, plain.device)))
    if hasattr(model, "peft_type") and not _adapts_only_layers(model, vocabulary.kind, passes[0], expected):
        ways = [way for way in ways if not way.is_split]
    objections = []
    for way in ways:
        if not (objection := objection_to(partial(attempt, way), expected, model.dtype)):
            break
        objections.append(objection)
    else:
        engines[:] = [Engine(plain, vocabulary, expected.shape[1], PLAIN)]
    if vocabulary.kind is Kind.CAUSAL and not engines[0].way.shareable:  # A tree that agrees has shown this.
        _require_left_to_right(plain, passes[0], expected, vocabulary.model_name)
    if objections:
        log.warning("%s takes a slower path than %s (%s).", vocabulary.model_name, ways[0], objections[0])
    return engines[0]


def objection_to(compute: Callable[[], np.ndarray], expected: np.ndarray, dtype: torch.dtype) -> str | None:
    """Why this way to the logits cannot be used, if it cannot."""
    possible = (expected > -1e4).all(0)  # Some models rule tokens out with a huge negative logit.
    try:
        found = compute().compress(possible, axis=1)
        difference = found - (expected := expected.compress(possible, axis=1))
    except Exception as failure:  # Any model's code may object, in any way, to being run otherwise than it expects.
        return f"{type(failure).__name__}: {first_line(failure)}"
    # A shift of all logits leaves the probabilities alone, so it is measured against their size, not their spread.
    spread, size = (np.maximum(scale, _LEAST_SCALE) for scale in (expected.std(1), np.abs(expected).max(1)))
    error = (difference.std(1) / spread + np.abs(difference.mean(1)) / size).max()
    is_close = error < _TOLERANCES.get(dtype, _LOOSEST_TOLERANCE)
    return None if is_close else f"its logits differ by {error:.2g} of their spread"


def _reference(plain: WholeNetwork, passes: list[Pass], name: str) -> np.ndarray:
    try:
        logits = np.concatenate([_plain_logits(plain, one) for one in passes])
    except (ValueError, TypeError, AttributeError) as failure:
        raise InputError(f"{name} cannot be run as a language model: {first_line(failure)}") from failure
    if not np.isfinite(logits.max(1)).all():
        raise LogitbookError(f"{name} gives values that are not finite. Try --dtype float32.")
    return logits


def _adapts_only_layers(model: Any, kind: Kind, one: Pass, expected: np.ndarray) -> bool:
    """Splitting drops PEFT's wrapper. What a tuned prompt adds there can be as small as bfloat16's rounding."""
    if any(getattr(adapter, "alora_invocation_tokens", None) for adapter in model.peft_config.values()):
        return False  # It acts only after those tokens, which the probe lacks.
    return np.array_equal(_plain_logits(WholeNetwork(model.get_base_model(), kind), one), expected[: len(one.ids)])


def _require_left_to_right(plain: WholeNetwork, one: Pass, expected: np.ndarray, name: str) -> None:
    half = len(one.ids) // 2
    other_ending = one._replace(ids=np.resize(one.ids[:half], len(one.ids)))
    opening = _plain_logits(plain, other_ending)[:half]
    # Rounding can send a token to another expert, so one position that moves proves nothing.
    moved = [objection_to(opening[[at]].copy, expected[[at]], plain.model.dtype) for at in range(half)]
    if 2 * sum(map(bool, moved)) > half:
        raise InputError(
            f"{name} looks at later tokens, so its scores would be no predictions. "
            "Use a model that reads from left to right, a masked one or an encoder-decoder."
        )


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
        sequence = np.array(prefix + body, np.int32)[: int(min(longest, _LONGEST_PROBE))]
        source = np.array(ids[: 8 + 6 * (number % 2)], np.int32) if vocabulary.kind is Kind.SEQ2SEQ else None
        passes.append(Pass(sequence, 0, len(sequence), slot, source))
        slot += len(sequence)
    return passes


def _plain_logits(network: WholeNetwork, one: Pass) -> np.ndarray:
    with exact_inference(network.device):
        memory = None if one.source is None else network.encode(to_device(one.source[None], network.device), None)
        return network.states(to_device(one.ids[None], network.device), memory)[0].float().cpu().numpy()


def _logits(engine: Engine, passes: list[Pass]) -> np.ndarray:
    layout = engine.layout(Detail(top_k=0, logits=True))
    found = np.full((sum(one.n_reads for one in passes), engine.n_logits), np.nan, np.float32)
    budget, engine.budget = engine.budget, _TWO_CHUNKS if engine.way.shareable else _ONE_BATCH
    for batch in engine.run(engine.plan(passes), np.zeros(len(found), np.int64), layout):
        found[batch.slots] = batch.readings()[:, layout.logits]
    engine.budget = budget
    return found
