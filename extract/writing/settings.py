"""The settings that the studies of generated text share."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

from logitbook.extract.conversion import converted, listed, whole_numbers
from logitbook.extract.generation.decoding import NAMED_DECODERS, Decoder
from logitbook.extract.settings import Settings, setting
from logitbook.store.errors import InputError

MOST_SAMPLES = 10_000
MOST_SHOTS = 100
NONE = "none"
STEP_SETTINGS = ("fluency", "encoder", "parser", "reader", "judge", "topic_judge", "sentiment_judge")

_PARAMETERS = [one.name for one in fields(Decoder)]
_OF_SCORING = ("score_eos", "stride", "pll", "infill", "separator", "context")


@dataclass(frozen=True, kw_only=True)
class WritingSettings(Settings):
    inapplicable: ClassVar[tuple[str, ...]] = (*_OF_SCORING, "templates", "factors", "ask_again")

    decoders: str | dict[str, Any] | None = setting(
        None, f"To cross with the items: a table of named settings, or names among {', '.join(NAMED_DECODERS)}"
    )
    temperature: float | None = setting(None, "0 is greedy (default with a filter such as top_p: 1)")
    top_k: int | None = setting(None, "Sample among the k likeliest; or the candidates of penalty_alpha and look_back")
    top_p: float | None = setting(None, "Nucleus sampling's mass")
    typical_p: float | None = setting(None, "Typical sampling's mass")
    eta: float | None = setting(None, "Eta sampling's cutoff")
    min_p: float | None = setting(None, "Drop tokens below this share of the likeliest one's probability")
    beams: int | None = setting(None, "Beam search with this many beams")
    length_penalty: float | None = setting(None, "A beam's log-probability is divided by its length to this power (1)")
    penalty_alpha: float | None = setting(None, "Contrastive search with this penalty")
    look_back: float | None = setting(None, "Look-back decoding with this threshold, in nats")
    max_new_tokens: int | None = setting(None, "The most tokens to generate, thinking included (default: the study's)")
    stop: tuple[str, ...] | None = setting(None, "A text that ends the answer, or in Python and TOML a list of them")
    samples: int = setting(1, "Generations for each item, with decoders that draw at random")
    seed: int = setting(0, "Seeds the draws, the demonstrations and the sample that --limit takes")
    thinking: str = setting("<think>,</think>", "The marks around a reasoning model's thinking, or none")
    dataset: str | None = setting(None, "The data set's name (default: the file's)")
    output: str | None = setting(None, "For import: the column of outputs (default: output, generation, prediction...)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.samples <= MOST_SAMPLES or (self.max_new_tokens is not None and self.max_new_tokens < 1):
            raise InputError(f"samples should be from 1 to {MOST_SAMPLES:,}, and max_new_tokens at least 1.")
        if "" in (self.stop or ()):
            raise InputError("A stop string cannot be empty.")
        if len(self.marks) not in (0, 2) or "" in self.marks:
            raise InputError("thinking should be two marks with a comma between, as in <think>,</think>, or none.")
        self.chosen_decoders("greedy")

    @property
    def marks(self) -> tuple[str, ...]:
        return () if self.thinking == NONE else tuple(mark.strip() for mark in self.thinking.split(","))

    def chosen_decoders(self, usual: str) -> dict[str, Decoder]:
        """A parameter changes the named decoders that have it. Where none is named, it may describe one of its own."""
        asked = {name: value for name in _PARAMETERS if (value := getattr(self, name)) is not None}
        if isinstance(self.decoders, dict):
            if asked or not self.decoders:
                raise InputError("A table of decoders needs at least one, and each holds all its own parameters.")
            return {name: _described(name, values) for name, values in self.decoders.items()}
        named = {name: NAMED_DECODERS[name] for name in listed("decoder", self.decoders or usual, NAMED_DECODERS)}
        if self.decoders is None and asked:
            [first, *others] = named.values()
            is_variation = not others and asked.keys() <= first.keys() and asked.get("temperature") != 0
            decoder = Decoder.of(**first | asked if is_variation else asked)
            return {" ".join(f"{name}={value:g}" for name, value in decoder.changes.items()) or "greedy": decoder}
        for name in asked.keys() - {name for own in named.values() for name in own}:
            raise InputError(f"None of the decoders {', '.join(named)} has the parameter {name}.")
        return {name: Decoder.of(**{key: asked.get(key, own[key]) for key in own}) for name, own in named.items()}


def unless_none(model: str) -> str | None:
    return None if model == NONE else model


def _described(name: str, values: object) -> Decoder:
    try:
        if not isinstance(values, dict):
            raise InputError("it should be a table, such as { temperature = 0.7 }.")
        return Decoder.of(**converted(values, Decoder, _PARAMETERS))
    except InputError as error:
        raise InputError(f"The decoder {name!r}: {error}") from None


@dataclass(frozen=True, kw_only=True)
class OwnWording(WritingSettings):
    inapplicable = _OF_SCORING


@dataclass(frozen=True, kw_only=True)
class FewShot(WritingSettings):
    shots: str = setting("0,5", "Numbers of demonstrations")
    train: str | None = setting(None, "A file of demonstrations (default: the study's, or other rows of the data)")

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_numbers("shots", self.shots, 0, MOST_SHOTS)

    @property
    def shot_counts(self) -> list[int]:
        return whole_numbers("shots", self.shots, 0, MOST_SHOTS)


@dataclass(frozen=True, kw_only=True)
class Fluency(WritingSettings):
    fluency: str = setting("openai-community/gpt2", "The model whose perplexity measures fluency, or none")


@dataclass(frozen=True, kw_only=True)
class Coherence(WritingSettings):
    encoder: str = setting("sentence-transformers/all-MiniLM-L6-v2", "The sentence encoder for coherence, or none")


@dataclass(frozen=True, kw_only=True)
class Parsing(WritingSettings):
    parser: Literal["none", "bllip"] = setting("none", "The constituency parser; none uses the data's own parses")
