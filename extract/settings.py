"""The settings that all studies share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, ClassVar, Literal, Self

from logitbook.extract.conversion import converted
from logitbook.extract.data.read_options import ReadOptions
from logitbook.extract.data.text_file import AUTO, require_encoding
from logitbook.extract.templates import slots
from logitbook.store.errors import InputError
from logitbook.store.records import Detail
from logitbook.store.text.names import normal

# Raise it with any change to what a request's stored values mean. It is part of every key.
RULES_VERSION = 1
MOST_ALTERNATIVES = 1000


def setting(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The settings that change what is computed from a text. They are part of a result's key."""

    start_token: Literal["auto", "always", "never"] = setting(
        "auto", "auto: where the tokenizer adds one, and where the first token is scored"
    )
    score_eos: bool = setting(False, "Also score the end-of-text token after the continuation")
    window: int | None = setting(None, "Most tokens that the model sees at once (default: its limit, or else 2048)")
    stride: int | None = setting(None, "Tokens between the windows of a long text (default: half the window)")
    truncate: bool = setting(False, "Cut a context that does not fit from the left, instead of refusing it")
    special_tokens: bool = setting(False, "Read spellings such as <extra_id_0> as special tokens, not plain text")
    pll: Literal["within-word-l2r", "plain"] = setting("within-word-l2r", "How a masked model masks a word's tokens")
    infill: Literal["off", "on", "paper"] = setting("off", "Let T5 fill a gap: the continuation, or each word in turn")
    chat_date: str = setting("2025-01-01", "The date that a chat template sees as today")

    def changed_rules(self) -> dict[str, object]:
        """Only these enter a key, so that a new rule leaves the stored results valid."""
        values = {rule.name: (getattr(self, rule.name), rule.default) for rule in fields(Rules)}
        return {name: value for name, (value, default) in values.items() if value != default}


@dataclass(frozen=True, kw_only=True)
class Settings(Rules):
    inapplicable: ClassVar[tuple[str, ...]] = ()  # inherited settings that mean nothing in a study
    joins_as_typed: ClassVar[bool] = False  # By default, nothing is put between a context and what follows it.

    id: str | None = setting(None, "The column that names the item (default: id, item_id or item; else the row)")
    context: str | None = setting(None, "Column or template for the text before what is scored")
    separator: str | None = setting(None, "Text between the context and what is scored (see the study)")
    templates: dict[str, Any] = field(
        default_factory=dict, metadata={"meaning": "Named contexts, crossed with the items as the factor `template`"}
    )
    factors: dict[str, Any] = field(
        default_factory=dict, metadata={"meaning": "Further factors to cross; templates can insert them as {name}"}
    )
    chat: bool | None = setting(None, "Use the model's chat template (default: to generate, if it has one)")
    system: str | None = setting(None, "A system message (default with chat: the column `system`); turns chat on")
    ask_again: bool = setting(False, "Keep all of `messages`, even if the prompt repeats or quotes one of its turns")
    alternatives: int = setting(10, "The likeliest tokens kept at each position")
    logits: bool = setting(False, "Keep the whole vocabulary's logits at each position")
    seed: int = setting(0, "Seeds the sample that --limit takes")
    encoding: str = setting(AUTO, "Encoding of text files, such as cp1250 (auto: found from the bytes)")
    sheet: str | None = setting(None, "The sheet of a workbook to read")
    header: str | None = setting(None, "The columns' names, with commas between, for a file that has no header")
    delimiter: str | None = setting(None, "What stands between a line's cells (default: found from the header)")
    split: Literal["lines", "paragraphs", "file"] = setting("lines", "What makes one text in a .txt file")

    def __post_init__(self) -> None:
        if not 0 <= self.alternatives <= MOST_ALTERNATIVES:
            raise InputError(
                f"alternatives should be from 0 to {MOST_ALTERNATIVES}. To keep all, use --set logits=true."
            )
        if (self.stride is not None and self.stride < 1) or (self.window is not None and self.window < 4):
            raise InputError("stride should be at least 1, and window at least 4.")
        require_encoding(self.encoding)
        try:
            date.fromisoformat(self.chat_date)
        except ValueError:
            raise InputError(f"chat_date should be a date such as 2025-01-01, not {self.chat_date!r}.") from None

    @property
    def detail(self) -> Detail:
        return Detail(self.alternatives, self.logits)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Take values from Python, TOML or the command line, where all are text."""
        return cls(**converted(values, cls, [one.name for one in fields(cls) if one.name not in cls.inapplicable]))


def require_inserted(settings: Settings) -> None:
    """Levels that reach no text would get equal scores, as if the wording had no effect."""
    texts = _texts_in([getattr(settings, one.name) for one in fields(settings)])
    inserted = {normal(name) for text in texts for name in slots(text)} | {normal(settings.system or "")}
    if settings.templates and settings.context is not None and "template" not in inserted:
        raise InputError("No text uses [templates], since `context` takes their place. Put its text into each of them.")
    for name, levels in settings.factors.items():
        if normal(name) not in inserted and isinstance(levels, list | dict) and len(levels) > 1:
            raise InputError(f"No text uses the factor {name!r}. Put {{{name}}} into a template, or take it out.")


def _texts_in(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _texts_in(part)]
    return [value] if isinstance(value, str) else []


def read_options(settings: Settings, usual_columns: Iterable[str]) -> ReadOptions:
    """A file's header is known by the usual columns, and by those that the settings name."""
    chosen = [getattr(settings, field.name) for field in fields(settings) if field.default is None]
    texts = [text for text in [*chosen, *settings.templates.values()] if isinstance(text, str)]
    named = [name for text in texts for name in slots(text) or [text] if name.strip()]
    expected = set(map(normal, [*usual_columns, *named]))
    header = [name.strip() for name in settings.header.split(",")] if settings.header else []
    return ReadOptions(
        expected,
        settings.encoding,
        settings.sheet,
        settings.split,
        header,
        settings.delimiter,
        joins_as_typed=settings.joins_as_typed,
        flag="--set {}=",
    )
