"""Choose the fastest way to decode that gives the same logits as the model's plain forward pass."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from logitbook.extract.engine.encoding import Text
from logitbook.extract.engine.engine import Engine, exact_inference
from logitbook.extract.engine.network import SplitNetwork
from logitbook.extract.engine.probe import PROBE_TEXT, objection_to
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.generation.decoding import Decoder, Decoding
from logitbook.extract.generation.generator import Abilities, Generator
from logitbook.extract.generation.graphs import never_waits
from logitbook.extract.generation.hypotheses import Draft, Hypothesis, Lanes
from logitbook.extract.generation.plain_lanes import PlainLanes
from logitbook.extract.generation.pooled_lanes import PooledLanes
from logitbook.extract.generation.prompts import Prompt
from logitbook.extract.models.kinds import Kind

log = logging.getLogger(__name__)

_PROMPT_TOKENS = 4
# Each step's (parent among the last step's, token of the probe's text): a fork, a swap and a loss.
_STEPS = [[(0, 10), (0, 11), (1, 12)], [(1, 13), (0, 14)]]


def fastest_generator(engine: Engine, vocabulary: Vocabulary) -> Generator:
    network, ids = engine.network, vocabulary.encode([PROBE_TEXT], special_tokens=False)[0].ids

    def logits(lanes: Lanes) -> np.ndarray:
        return _follow_steps(engine, lanes, _drafts(engine, vocabulary, ids), ids, _STEPS)

    def agrees(way: str, make: Callable[[], Lanes]) -> bool:
        if objection := objection_to(lambda: logits(make()), expected, network.model.dtype):
            log.warning("%s generates by a slower path than %s (%s).", vocabulary.model_name, way, objection)
        return not objection

    def pooled(*, graphed: bool) -> PooledLanes:
        return PooledLanes(engine, 2, 2, 64, _PROMPT_TOKENS + len(_STEPS) + 1, graphed=graphed)

    with exact_inference(network.device):
        expected = logits(PlainLanes(engine, 2, 64, cached=False))
        bytes_a_slot, graphed = 0, False
        is_on_one_device = len({parameter.device for parameter in network.model.parameters()}) == 1
        if engine.way.shareable > _PROMPT_TOKENS + len(_STEPS) and is_on_one_device and network.device.type != "mps":
            lanes = pooled(graphed=False)
            if agrees("the shared pool", lambda: lanes):
                bytes_a_slot = lanes.pool.bytes_a_slot
                padding = torch.zeros(3, 2, dtype=torch.long, device=network.device)
                can_capture = network.device.type == "cuda" and never_waits(lambda: lanes.step(padding))
                graphed = can_capture and agrees("CUDA graphs", lambda: pooled(graphed=True))
        cached = (
            isinstance(network, SplitNetwork)
            and not (bytes_a_slot and engine.way.shareable == np.inf)
            and agrees("its own cache", lambda: PlainLanes(engine, 2, 64, cached=True))
        )
        padded = cached and _can_pad(engine, vocabulary, ids)
    return Generator(engine, vocabulary, Abilities(bytes_a_slot, graphed, cached, padded))


def _can_pad(engine: Engine, vocabulary: Vocabulary, ids: list[int]) -> bool:
    """Whether a prompt that is padded on the left gives the logits that it gives alone."""
    network, config = engine.network, engine.network.model.config.get_text_config()
    # Such frequencies change for a whole batch once its longest row needs that.
    if (
        vocabulary.kind is Kind.SEQ2SEQ
        or (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope"
    ):
        return False
    drafts = _drafts(engine, vocabulary, ids)
    drafts[0].prompt = replace(drafts[0].prompt, ids=np.array(ids[: 2 * _PROMPT_TOKENS], np.int32))

    def logits(batch: list[Draft], lanes: Lanes) -> np.ndarray:
        return _follow_steps(engine, lanes, batch, ids, [[(len(batch) - 1, 10)], [(0, 11)]])[-3:]

    alone = logits(drafts[1:], PlainLanes(engine, 1, 64, cached=False))
    together = partial(logits, drafts, PlainLanes(engine, 2, 64, cached=True, padded=True))
    return not objection_to(together, alone, network.model.dtype)


def _drafts(engine: Engine, vocabulary: Vocabulary, ids: list[int]) -> list[Draft]:
    """Two prompts that begin alike."""
    text, decoding, drafts = Text(b"", "", "", "", "", None), Decoding(Decoder(), len(_STEPS)), []
    for number in range(2):
        own = np.array([*ids[:2], *ids[2 + 4 * number :]], np.int32)
        start, source = own[:_PROMPT_TOKENS], None
        if vocabulary.kind is Kind.SEQ2SEQ:
            start, source = np.array(vocabulary.decoder_prefix, np.int32), own[: 8 - number * engine.way.pads]
        drafts.append(Draft(Prompt(text, decoding, start, source, False, 0, False, False), 0, frozenset()))
    return drafts


def _follow_steps(
    engine: Engine, lanes: Lanes, drafts: list[Draft], ids: list[int], steps: list[list[tuple[int, int]]]
) -> np.ndarray:
    lanes.admit(drafts, 0)
    live, found = [draft.root() for draft in drafts], []
    for step in [*steps, []]:
        found.append(engine.network.logits(lanes.advance(live)).float().cpu().numpy())
        live = [Hypothesis(live[at].draft, live[at], ids[token], live[at].length + 1) for at, token in step]
    return np.concatenate(found)
