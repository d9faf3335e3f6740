"""Everything that decides a generation, beside the model and the prompt. A checkpoint's own defaults play no part."""

import json
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Self

from logitbook.store.errors import InputError
from logitbook.store.keys import digest

MOST_LANES = 64
_FILTERS = ("top_k", "top_p", "typical_p", "eta", "min_p")


@dataclass(frozen=True)
class Decoder:
    """How the next token is chosen."""

    temperature: float = 0.0
    top_k: int = 0  # With `penalty_alpha` or `look_back`, the number of candidates.
    top_p: float = 1.0
    typical_p: float = 1.0
    eta: float = 0.0
    min_p: float = 0.0
    beams: int = 1
    length_penalty: float = 1.0
    penalty_alpha: float = 0.0
    look_back: float = 0.0

    @classmethod
    def of(cls, **asked: float) -> Self:
        """A filter without a temperature samples at 1. What would have no effect is refused."""
        looks_ahead = bool(asked.get("penalty_alpha") or asked.get("look_back"))
        implied = {"top_k": 5} if looks_ahead else {"temperature": 1.0} if asked.keys() & _FILTERS else {}
        decoder = cls(**implied | asked)
        decoder._check()
        return decoder

    @property
    def method(self) -> str:
        signs = {"beam": self.beams > 1, "contrastive": self.penalty_alpha, "look-back": self.look_back}
        return next((name for name, sign in signs.items() if sign), "sample" if self.temperature else "greedy")

    @property
    def is_random(self) -> bool:
        return self.method in ("sample", "look-back")

    @property
    def width(self) -> int:
        """The most sequences that one generation runs at a time."""
        return self.top_k if self.method in ("contrastive", "look-back") else self.beams

    @property
    def changes(self) -> dict[str, float]:
        return {one.name: getattr(self, one.name) for one in fields(self) if getattr(self, one.name) != one.default}

    def _check(self) -> None:
        looks_ahead = self.method in ("contrastive", "look-back")
        ranges = {
            "temperature": (self.temperature == 0 or 1e-4 <= self.temperature < math.inf, "0, or at least 0.0001"),
            "top_k": (1 <= self.top_k <= MOST_LANES, f"from 1 to {MOST_LANES}")
            if looks_ahead
            else (self.top_k >= 0, "0 or more"),
            "top_p": (0 < self.top_p <= 1, "above 0 and at most 1"),
            "typical_p": (0 < self.typical_p <= 1, "above 0 and at most 1"),
            "eta": (0 <= self.eta < 1, "from 0 to below 1"),
            "min_p": (0 <= self.min_p <= 1, "from 0 to 1"),
            "beams": (1 <= self.beams <= MOST_LANES, f"from 1 to {MOST_LANES}"),
            "length_penalty": (abs(self.length_penalty) <= 10, "from -10 to 10"),
            "penalty_alpha": (0 <= self.penalty_alpha <= 1, "from 0 to 1"),
            "look_back": (0 <= self.look_back < math.inf, "0 or more"),
        }
        for name, (holds, allowed) in ranges.items():
            if not holds:
                raise InputError(f"{name} should be {allowed}, not {getattr(self, name)}.")
        used = {
            "greedy": (),
            "sample": ("temperature", *_FILTERS),
            "beam": ("beams", "length_penalty"),
            "contrastive": ("penalty_alpha", "top_k"),
            "look-back": ("look_back", "top_k"),
        }[self.method]
        if idle := [name for name in self.changes if name not in used]:
            raise InputError(f"{' and '.join(idle)} would have no effect on {self.method} decoding. Leave that out.")


# Sun et al.'s (2023) settings, as far as they are known, and SimCTG's for contrastive search.
NAMED_DECODERS: dict[str, dict[str, float]] = {
    "greedy": {},
    "beam": {"beams": 8, "length_penalty": 1.0},
    "sample": {"temperature": 1.0},
    "cool": {"temperature": 0.3, "top_p": 0.95},
    "top-k": {"temperature": 1.0, "top_k": 50},
    "nucleus": {"temperature": 1.0, "top_p": 0.95},
    "typical": {"temperature": 1.0, "typical_p": 0.92},
    "eta": {"temperature": 1.0, "eta": 0.0003},
    "min-p": {"temperature": 1.0, "min_p": 0.1},
    "contrastive": {"penalty_alpha": 0.6, "top_k": 5},
    "look-back": {"look_back": 1.0, "top_k": 5},
}


@dataclass(frozen=True)
class Decoding:
    decoder: Decoder
    max_new_tokens: int
    stop: tuple[str, ...] = ()
    thinking: tuple[str, ...] = ()  # the marks that open and close it
    seed: int = 0
    sample: int = 0
    repeat: int = 0  # how many earlier items have the same prompt
    skips_blanks: bool = False  # The answer starts after any white space, which no stop string sees.

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, stored: str) -> Self:
        values = json.loads(stored)
        decoder = Decoder(**{one.name: values.pop(one.name) for one in fields(Decoder)})
        return cls(decoder, **values | {name: tuple(values[name]) for name in ("stop", "thinking")})

    @cached_property
    def stored(self) -> str:
        return json.dumps(vars(self.decoder) | self._own())

    @cached_property
    def key(self) -> str:
        """Only what differs from the defaults, so that a new setting leaves the stored results valid."""
        effective = self if self.decoder.is_random else replace(self, seed=0, sample=0, repeat=0)
        return json.dumps(self.decoder.changes | {k: v for k, v in effective._own().items() if v}, sort_keys=True)

    def draws_of(self, context: str, messages: str | None) -> str:
        """A hash to seed them. Neither the length nor the stop strings count, so a longer limit goes on with a text."""
        return digest(context, messages, self.seed, self.sample, self.repeat)

    def _own(self) -> dict[str, object]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.name != "decoder"}


def opens_thinking(prompt: str, marks: tuple[str, ...]) -> bool:
    return bool(marks) and prompt.rstrip().endswith(marks[0])


def split_thinking(whole: str, marks: tuple[str, ...], *, is_open: bool | None = False) -> tuple[str | None, int]:
    """(The thinking, where the answer starts). Thinking that is never closed leaves no answer.

    Where it is not known whether the prompt opened the thinking, a closing mark that comes first shows that it did,
    unless it stands in a sentence like a word.
    """
    if marks and is_open is None:
        before, closing, after = whole.partition(marks[0])[0].partition(marks[1])
        is_open = bool(closing) and (not before.endswith((" ", "`")) or after.startswith("\n"))
    if not marks or not (is_open or whole.lstrip().startswith(marks[0])):
        return None, 0
    thinking, _, answer = whole.partition(marks[1])
    return thinking.strip().removeprefix(marks[0]).strip(), len(whole) - len(answer.lstrip())
