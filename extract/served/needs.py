"""What a study needs of a server. Whatever it lacks is refused here, before anything is paid for."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from logitbook.extract.design import Design
from logitbook.extract.generation.decoding import Decoder
from logitbook.extract.served.client import UnavailableError
from logitbook.extract.served.dialects import Dialect
from logitbook.extract.served.model import ServedModel
from logitbook.extract.settings import Settings
from logitbook.store.errors import InputError

log = logging.getLogger(__name__)

_CHOICE_STUDIES = ("multiple-choice", "minimal-pairs", "task-learning", "label-sensitivity")
# Servers read special tokens' spellings anyway, and only T5 fills gaps.
_KEPT_RULES: dict[str, list[object]] = {"special_tokens": [True], "start_token": ["never"], "infill": ["on", "paper"]}


@dataclass(frozen=True)
class Need:
    """Texts under `decoders`, or else the log-probabilities of given texts."""

    of: str  # who has this need
    settings: Settings = field(default_factory=lambda: Settings(alternatives=0))
    decoders: Iterable[Decoder] = ()
    is_choice: bool = False  # An answer in text will do.
    advice: str = ""

    @classmethod
    def of_scoring(cls, design: Design) -> Need:
        """For a run's own design."""
        if design.notes.get("predictions"):
            return cls("A SyntaxGym suite", design.settings)
        if design.is_sweep and "channel" in getattr(design.settings, "methods", ""):
            return cls("The channel method", design.settings, advice=" Or leave it out: --set methods=direct.")
        return cls(f"The study {design.study}", design.settings, is_choice=design.study in _CHOICE_STUDIES)


def require(model: object, need: Need) -> None:
    """Of a served model. A server that is down passes for now, since the store may have all that is wanted."""
    if isinstance(model, ServedModel):
        _check_settings(model, need)
        try:
            _check_dialect(model, need, model.dialect(is_patient=False))
        except UnavailableError as error:
            log.warning("%s", error)


def check(model: ServedModel, need: Need) -> Dialect:
    _check_settings(model, need)
    _check_dialect(model, need, model.dialect())
    return model.dialect()


def no_echo(model: ServedModel, need: Need) -> InputError:
    way_out = " With --api chat (or --judge-api chat) it answers in text instead." * need.is_choice
    return InputError(
        f"{need.of} needs the log-probabilities of given texts, which {model.name} does not echo.{way_out}{need.advice}"
    )


def _check_settings(model: ServedModel, need: Need) -> None:
    settings, api = need.settings, model.endpoint.api
    unmet = [name for name, value in settings.changed_rules().items() if value not in _KEPT_RULES.get(name, [])]
    if unmet := unmet + ["logits"] * settings.logits:
        raise InputError(f"{model.name} is served, and a server has no setting {' or '.join(unmet)}. Leave that out.")
    if need.decoders or api != "chat":
        if api == "completions" and (settings.chat or settings.system is not None):
            raise InputError(f"{model.name} is asked for a chat, but was given --api completions.")
    elif not need.is_choice:
        raise no_echo(model, need)
    for decoder in need.decoders:
        if decoder.method not in ("greedy", "sample"):
            raise InputError(
                f"{model.name} is served, and cannot use {decoder.method} decoding. Choose other --decoders, "
                "such as greedy,nucleus."
            )


def _check_dialect(model: ServedModel, need: Need, dialect: Dialect) -> None:
    settings, api = need.settings, model.endpoint.api
    echoes = not need.decoders and api != "chat"
    if echoes and not dialect.may_echo:
        raise no_echo(model, need)
    if settings.start_token == "never" and not (echoes or dialect.no_start):
        raise InputError(f"The server of {model.name} adds its own start token, so start_token does not apply.")
    for name in {name for decoder in need.decoders for name in decoder.changes}:
        if name not in ("temperature", "top_p", *dialect.filters):
            advice = " If it is vLLM, SGLang or llama.cpp behind a proxy, say so with --server." * (not dialect.owners)
            raise InputError(f"The server of {model.name} ({dialect.name}) is not known to apply {name}.{advice}")
    used = api or ("completions" if echoes or settings.chat is False else "chat")
    if settings.alternatives > (most := dialect.most_alternatives.get(used, settings.alternatives)):
        raise InputError(f"{model.name} gives at most {most} alternatives. Use --set alternatives={most}.")
