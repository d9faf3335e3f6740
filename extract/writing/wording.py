"""A task's prompt, as each style of model reads it."""

from typing import NamedTuple

from logitbook.extract.messages import alternating, stored_messages, system_turn
from logitbook.extract.models.kinds import Style
from logitbook.extract.writing.settings import WritingSettings
from logitbook.extract.writing.tasks import Ask


class Worded(NamedTuple):
    context: str
    messages: str | None
    stop: tuple[str, ...]
    skips_blanks: bool = False


def word(ask: Ask, style: Style, settings: WritingSettings) -> Worded:
    """A model with no chat template that is given a chat refuses it later: no turn is dropped."""
    opening = list(ask.opening if ask.fills_system else ask.opening or system_turn(settings.system))
    if opening or settings.system or settings.chat or (style is Style.CHAT and settings.chat is None):
        turns = [text for pair in ask.demonstrations for text in pair] + [ask.instruction] * bool(ask.instruction)
        return Worded(ask.instruction, stored_messages(opening + alternating(turns)), ask.stop)

    shown = "".join(f"{question}\nAnswer: {answer}\n\n" for question, answer in ask.demonstrations)
    laid_out = f"{shown}{ask.instruction}\nAnswer:"
    if style is Style.SEQ2SEQ:
        return Worded((ask.bare or laid_out) if shown else ask.instruction, None, ask.stop)
    return Worded(laid_out if ask.bare is None else ask.bare, None, ask.stop + ask.base_stop, bool(ask.base_stop))


def after_context(context: str, question: str) -> str:
    """A passage, if there is one, stands on a line of its own."""
    return f"{context}\n{question}" if context else question
