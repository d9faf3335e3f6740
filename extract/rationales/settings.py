"""The settings of the PINTO study. The defaults are those of the paper's CommonsenseQA script."""

from dataclasses import dataclass, fields

from logitbook.extract.conversion import listed, whole_numbers
from logitbook.extract.generation.decoding import Decoder
from logitbook.extract.rationales.methods import METHODS
from logitbook.extract.rationales.questions import QuestionSettings
from logitbook.extract.settings import setting
from logitbook.extract.training.recipe import Recipe
from logitbook.store.errors import InputError

MOST_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class PintoSettings(QuestionSettings):
    inapplicable = (
        *QuestionSettings.inapplicable,
        *(one.name for one in fields(Decoder)),
        *("decoders", "samples", "stop", "chat", "system", "output"),
    )

    methods: str = setting(",".join(METHODS), "For train: the one to train (default: pinto)")
    reasoner: str = setting("google-t5/t5-base", "The encoder-decoder model that is fine-tuned, also as the simulator")
    rationalizer: str | None = setting(None, "For train: the frozen model that writes the rationales")
    train: str | None = setting(None, "A file to train on (default: the study's, or 80% of the data)")
    train_on: str | None = setting(None, "The data sets to train on (default: each). All are tested")
    train_items: int | None = setting(
        None, "A seeded sample of the training questions, and a quarter as many to validate"
    )
    demonstrations: str | None = setting(None, "A file of questions with rationales, to show the rationalizer")
    seeds: str = setting("41-44", "A training for each")
    shares: str = setting("1", "Of the training questions, nested, as in 0.1,0.2,0.5,1 for the low-resource curve")
    las: bool = setting(True, "Train a simulator for each method and seed, to measure faithfulness")
    epochs: int = setting(10, "The most passes over the questions")
    patience: int = setting(2, "Stop after this many epochs without a better validation accuracy")
    batch_size: int = setting(16, "Questions a step")
    learning_rate: float = setting(3e-4, "Adafactor's, constant after a warm-up")
    smoothing: float = setting(0.1, "The share of the counterfactual target that is spread over all options")
    replacement_rate: float = setting(0.3, "The share of a rationale's tokens that replacement swaps")
    question_dropout: float = setting(0.5, "How often dropout-context hides the question")
    models: str | None = setting(None, "The folder for the trained models (default: STORE.models)")
    chat: bool | None = setting(False, "The rationalizer goes on with a text, also if it is a chat model")

    def __post_init__(self) -> None:
        super().__post_init__()
        listed("method", self.methods, METHODS)
        if not all(0 <= rate <= 1 for rate in (self.smoothing, self.replacement_rate, self.question_dropout)):
            raise InputError("smoothing, replacement_rate and question_dropout should be from 0 to 1.")
        if len(self.seed_list) > MOST_SEEDS or (self.train_items is not None and self.train_items < 1):
            raise InputError(f"There may be up to {MOST_SEEDS} seeds, and train_items should be at least 1.")
        self.recipe(len(self.share_list))

    @property
    def method_list(self) -> list[str]:
        return listed("method", self.methods, METHODS)

    @property
    def seed_list(self) -> list[int]:
        return whole_numbers("seeds", self.seeds, 0, 99_999)

    @property
    def share_list(self) -> list[float]:
        try:
            shares = sorted(set(map(float, self.shares.split(","))))
        except ValueError:
            shares = [0]
        if not all(0 < share <= 1 for share in shares):
            raise InputError(f"shares should be numbers above 0 and up to 1, such as 0.1,0.5,1, not {self.shares!r}.")
        return shares

    def recipe(self, seed: int) -> Recipe:
        own = {name: getattr(self, name) for name in ("epochs", "patience", "batch_size", "learning_rate")}
        return Recipe(**own, optimizer="adafactor", seed=seed)
