"""The measurements of a run's outputs that need a model. Each is stored, so the analysis needs none."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from logitbook.extract.models.kinds import Style
from logitbook.extract.models.snapshot import AnyModel, with_weights
from logitbook.extract.served.needs import Need, require
from logitbook.extract.trials import Notes, Request
from logitbook.extract.writing import instruments
from logitbook.extract.writing.chain import Output
from logitbook.extract.writing.instruments import Instrument
from logitbook.extract.writing.judges import Judging, judge
from logitbook.extract.writing.wording import after_context
from logitbook.store.text.units import one_line, without_echo


@dataclass(frozen=True)
class Step:
    purpose: str
    worker: AnyModel | Instrument
    requests: Callable[[Output], list[Request]]
    takes_empty: bool = False


def planned_steps(notes: Notes, open_model: Callable[[str], AnyModel]) -> Iterator[Step]:
    """All that is missing or mistyped shows here, before anything is generated. No weights are loaded."""
    if name := notes.get("fluency"):
        require(model := open_model(name), Need("Fluency"))
        yield Step("fluency", model, lambda output: [Request("", output.text)])
    if name := notes.get("encoder"):
        encoder = instruments.sentence_encoder(with_weights(open_model(name), "a sentence encoder"))
        yield Step("coherence", encoder, partial(_to_embed, notes))
    if notes.get("parser"):
        yield Step("parse", instruments.parser(), _to_parse)
    if name := notes.get("reader"):
        yield _reading(open_model(name))
    for task, asked in notes.get("judges", {}).items():
        yield _judging(task, Judging(**asked), open_model)


def _to_embed(notes: Notes, output: Output) -> list[Request]:
    prefix = output.factors.get("prefix", output.prompt)
    text = without_echo(output.text, prefix).strip() if notes.get("drops_echo") else output.text
    return [Request(prefix, text)] if text else []


def _to_parse(output: Output) -> list[Request]:
    """Parsers disagree, so one parses every sentence that is known."""
    texts = {"output": output.text, **{role: output.factors.get(role) for role in ("reference", "exemplar")}}
    return [Request("", text, factors={"of": role}) for role, text in texts.items() if text]


def _judging(task: str, judging: Judging, open_model: Callable[[str], AnyModel]) -> Step:
    worker, requests = judge(judging, open_model(judging.model))

    def own(output: Output) -> list[Request]:
        return requests(output.text) if not task or output.factors.get("task") == task else []

    return Step(f"{task} judge".strip(), worker, own)


def _reading(reader: AnyModel) -> Step:
    """The options have no letters, or a reader such as Flan-T5 would answer with one."""
    require(reader, Need("A reader", is_choice=True))
    space = "" if reader.style() is Style.SEQ2SEQ else " "

    def requests(output: Output) -> list[Request]:
        listed, rationale = json.loads(output.factors["options"]), one_line(output.text)
        question = after_context(output.factors.get("context", ""), f"Question: {output.factors['question']}")
        alone = "\n".join([question, "Options:", *(f"- {o}" for o in listed), "Answer:"])
        contexts = {"rationale": f"Explanation: {rationale}\n{alone}" if rationale else alone, "question": alone}
        return [
            Request(context, space + option, factors={"option": option, "given": given})
            for given, context in contexts.items()
            for option in dict.fromkeys(listed)
        ]

    return Step("reader", reader, requests, takes_empty=True)
