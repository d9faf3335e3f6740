"""The settings that the in-context learning studies share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from logitbook.extract.conversion import whole_numbers
from logitbook.extract.settings import Settings, setting
from logitbook.store.errors import InputError

FIVE_SEEDS = "13,21,42,87,100"  # Min et al.'s (2022) and Yoo et al.'s (2022)
MOST_DEMONSTRATIONS = 4096


@dataclass(frozen=True, kw_only=True)
class InContextSettings(Settings):
    inapplicable = ("ask_again",)

    k: str = setting("16", "The numbers of demonstrations")
    seeds: str | None = setting(None, "A set of demonstrations is drawn for each")
    datasets: str | None = setting(None, "Those to run, of the data's or the paper's (default: all)")
    train: str | None = setting(None, "A file of demonstrations. The data is then the test items")
    test_percent: int = setting(50, "How much of a single file becomes test items. `seed` seeds the split")
    text: str | None = setting(None, "Column for the text, or two for a pair (default: text, sentence, premise...)")
    label: str | None = setting(None, "Column for the label (default: label, class or category)")
    label_words: str | None = setting(None, "What the labels are called, as in 0=negative,1=positive")
    instruction: str | None = setting(None, "A description of the task, to stand before the demonstrations")
    separator: str | None = setting("\n\n\n", "Text between demonstrations")
    chat: bool = setting(False, "Give the demonstrations as turns of a chat")

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        given = dict(values)
        if isinstance(words := given.get("label_words"), Mapping):
            given["label_words"] = [f"{label}={word}" for label, word in words.items()]
        return super().parse(given)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.context is not None or self.factors:
            raise InputError("This study has no `context` or [factors]. Give your own formats as [templates].")
        if not 0 < self.test_percent < 100:
            raise InputError("test_percent should be from 1 to 99.")
        _ = self.ks
        whole_numbers("seeds", self.seeds or FIVE_SEEDS)

    @property
    def ks(self) -> list[int]:
        return whole_numbers("k", self.k, 1, MOST_DEMONSTRATIONS)
