"""A judge scores each class for a text: as a classifier, by entailment, or as a prompted language model."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from logitbook.extract.models.snapshot import AnyModel, Snapshot
from logitbook.extract.served.needs import Need, require
from logitbook.extract.trials import Request
from logitbook.extract.writing.instruments import Instrument, classifier
from logitbook.store.errors import InputError
from logitbook.store.text.units import one_line


@dataclass(frozen=True)
class Judging:
    """What a judge is asked. A run's notes hold these fields."""

    model: str
    classes: list[str]
    name: str = "Label"  # of what the classes are
    hypothesis: str = "This example is {}."
    demonstrations: list[tuple[str, str]] = field(default_factory=list)  # texts and their classes


def judge(judging: Judging, model: AnyModel) -> tuple[AnyModel | Instrument, Callable[[str], list[Request]]]:
    """Who does the work, and the requests for a text."""
    worker: AnyModel | Instrument = model
    classes = judging.classes
    if not (isinstance(model, Snapshot) and (labels := _classifier_labels(model)) is not None):
        require(model, Need("A judge", is_choice=True))
        frame, answers = _prompt(judging), [f" {name}" for name in judging.classes]
    elif entailments := [index for name, index in labels.items() if name.lower().startswith("entail")]:
        worker, frame = classifier(model, entailment=entailments[0]), str
        answers = [judging.hypothesis.replace("{}", name) for name in judging.classes]
    else:
        worker, frame = classifier(model, entailment=None), str
        named = _classes_by_label(classes, list(labels), judging.model)
        classes, answers = list(named.values()), list(named)
    if len(classes) < 2:
        raise InputError(
            f"The judge {judging.model} has only the class {classes[0]!r} to choose. Add rows of another class, "
            "or give a classifier with labels of its own."
        )

    def requests(text: str) -> list[Request]:
        return [Request(frame(text), a, factors={"class": name}) for a, name in zip(answers, classes, strict=True)]

    return worker, requests


def _classifier_labels(snapshot: Snapshot) -> dict[str, int] | None:
    config = snapshot.source.raw_config()
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
        return None
    return {name: int(index) for index, name in config.get("id2label", {}).items()}


def _prompt(judging: Judging) -> Callable[[str], str]:
    def ask(text: str) -> str:
        return f"Text: {one_line(text)}\n{judging.name}:"

    opening = f"Classify each text. {judging.name} is one of: {', '.join(judging.classes)}.\n\n"
    shown = "".join(f"{ask(text)} {name}\n\n" for text, name in judging.demonstrations)
    return lambda text: opening + shown + ask(text)


def _classes_by_label(classes: list[str], labels: list[str], model: str) -> dict[str, str]:
    """A label that no row asks for is a class too, since the classifier may choose it."""
    named: dict[str, str] = {}
    for name in classes:
        if (other := named.setdefault(_label_for(name, labels, model), name)) != name:
            raise InputError(f"The judge {model} has one label for {other!r} and {name!r}. Spell them alike.")
    return named | {label: label for label in labels if label not in named}


def _label_for(name: str, labels: list[str], model: str) -> str:
    """The class 4 is the label "4 stars"."""
    for pattern in (re.escape(name), re.escape(name) + r" \w+"):
        if len(found := [label for label in labels if re.fullmatch(pattern, label, re.IGNORECASE)]) == 1:
            return found[0]
    raise InputError(f"The judge {model} has no label for the class {name!r}. Its labels are: {', '.join(labels)}.")
