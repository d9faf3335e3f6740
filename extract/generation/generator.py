"""The decoding loop, and how many generations it runs at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import psutil
import torch

from logitbook.extract.engine.engine import Engine, exact_inference, is_out_of_memory
from logitbook.extract.engine.network import SplitNetwork
from logitbook.extract.engine.readings import Layout
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.generation.decoding import Decoder
from logitbook.extract.generation.hypotheses import Draft, Hypothesis, Lanes
from logitbook.extract.generation.lookahead import Contrastive, LookBack
from logitbook.extract.generation.plain_lanes import PlainLanes
from logitbook.extract.generation.pooled_lanes import PooledLanes, slots_needed
from logitbook.extract.generation.prompts import Prompt
from logitbook.extract.generation.searches import Beam, Sampling, Search
from logitbook.extract.generation.stepper import Stepper
from logitbook.extract.generation.transcript import Transcriber
from logitbook.store.errors import InputError, LogitbookError

_SEARCHES: dict[str, Callable[[Decoder, Stepper], Search]] = {
    "greedy": Sampling,
    "sample": Sampling,
    "beam": Beam,
    "contrastive": Contrastive,
    "look-back": LookBack,
}
_MOST_LANES = 1024
_MOST_HOST_BYTES = 4 << 30
_SHARE_OF_FREE_MEMORY = 0.6


@dataclass(frozen=True)
class Abilities:
    """What the probe found that a model can do."""

    bytes_a_slot: int = 0  # in the pool; 0 if it cannot use one
    graphed: bool = False
    cached: bool = False
    padded: bool = False


class Generator:
    def __init__(self, engine: Engine, vocabulary: Vocabulary, abilities: Abilities) -> None:
        self.engine = engine
        self.abilities = abilities
        self.transcriber = Transcriber(vocabulary)
        self.most_lanes = min(engine.chunk, _MOST_LANES)  # Their logits are computed at once.
        self._vocabulary = vocabulary

    def run(self, prompts: Sequence[Prompt], layout: Layout) -> Iterator[list[Hypothesis]]:
        """Yields what each step finishes. When memory runs out, the unfinished start again in smaller batches."""
        alike: dict[tuple[Decoder, bool], list[Prompt]] = defaultdict(list)
        for prompt in prompts:
            is_pooled = self.abilities.bytes_a_slot > 0 and _length(prompt) <= self.engine.way.shareable
            alike[prompt.decoding.decoder, is_pooled].append(prompt)
        for (decoder, is_pooled), own in alike.items():
            left = dict.fromkeys(own if is_pooled else sorted(own, key=lambda one: one.lengths, reverse=True))
            while left:
                try:
                    for finished in self._decode(list(left), decoder, is_pooled, layout):
                        for hypothesis in finished:
                            del left[hypothesis.draft.prompt]
                        yield finished
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    self._shrink(len(left) * decoder.width)

    def _decode(
        self, prompts: list[Prompt], decoder: Decoder, is_pooled: bool, layout: Layout
    ) -> Iterator[list[Hypothesis]]:
        if decoder.method == "contrastive" and not isinstance(self.engine.network, SplitNetwork):
            raise InputError(f"Contrastive search needs states that {self._vocabulary.model_name} does not give.")
        search = _SEARCHES[decoder.method](decoder, Stepper(self.engine, self._vocabulary, self.transcriber, layout))
        waiting = [Draft(one, one.seed, self.transcriber.triggers(one.decoding.stop)) for one in prompts]
        with exact_inference(self.engine.network.device):
            lanes = self._lanes(prompts, decoder, is_pooled, layout)
        running: list[Draft] = []
        live: list[Hypothesis] = []
        while waiting or live:
            with exact_inference(self.engine.network.device):
                if waiting and (n_admitted := lanes.admit(waiting, len(running))):
                    admitted, waiting = waiting[:n_admitted], waiting[n_admitted:]
                    running, live = running + admitted, live + [draft.root() for draft in admitted]
                live = search.step(live, lanes.advance(live))
            finished = [draft.result for draft in running if draft.result]
            running = [draft for draft in running if not draft.result]
            for hypothesis in finished:
                lanes.release(hypothesis.draft)
                hypothesis.draft.result = None  # With no cycle, its readings go as soon as they are stored.
            yield finished

    def _lanes(self, prompts: list[Prompt], decoder: Decoder, is_pooled: bool, layout: Layout) -> Lanes:
        engine, width, longest = self.engine, decoder.width, max(map(_length, prompts))
        room = _free_bytes(engine.network.device)
        seats = [len(prompts), self.most_lanes // width]
        seats.append(_MOST_HOST_BYTES // (4 * layout.width * width * max(p.decoding.max_new_tokens for p in prompts)))
        if decoder.method == "look-back":  # It keeps every distribution.
            room //= 2
            seats.append(room // (4 * engine.n_logits * longest))
        n_seats = max(min(seats), 1)
        if not is_pooled:
            abilities = self.abilities
            return PlainLanes(engine, n_seats, 8 * engine.budget, cached=abilities.cached, padded=abilities.padded)
        needs = sorted((slots_needed(prompt, width) for prompt in prompts), reverse=True)
        n_slots = max(min(sum(needs[:n_seats]), room // self.abilities.bytes_a_slot), needs[0])
        return PooledLanes(engine, n_seats, width, n_slots, longest, graphed=self.abilities.graphed)

    def _shrink(self, n_lanes: int) -> None:
        if self.most_lanes == 1:
            raise LogitbookError(
                "Out of memory, even with one generation at a time. Try --device-map auto, a narrower --dtype, "
                "or a lower --max-new-tokens. Finished work is stored."
            ) from None
        self.most_lanes = max(min(self.most_lanes, n_lanes) // 2, 1)
        self.engine.budget = max(self.engine.budget // 2, 1)


def _length(prompt: Prompt) -> int:
    return len(prompt.ids) + prompt.decoding.max_new_tokens


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return min(int(_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available), _MOST_HOST_BYTES)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(device)[0] + cached))
