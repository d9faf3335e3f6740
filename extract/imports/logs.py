"""The logs of lm-evaluation-harness and of Inspect."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from logitbook.extract.imports.scores import Score
from logitbook.store.errors import InputError, explained, first_line, require_package

logger = logging.getLogger(__name__)

_HARNESS_FILE = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_VERDICTS = {
    "C": 1.0,
    "P": 0.5,
    "I": 0.0,
    "N": 0.0,
}
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# The harness logs each item's log-probability under the name of what it makes of their mean.
_TRUE_NAMES = {"perplexity": "logprob"}


def is_log(file: Path) -> bool:
    """By its first keys, since people rename files."""
    if file.suffix not in (".json", ".jsonl") or not file.is_file():
        return file.suffix == ".eval"
    with file.open("rb") as opened:
        return bool(re.match(rb'\s*\{\s*("doc_id": \d+, "doc":|"version": *\d+,\s*"status":)', opened.read(200)))


def read_log(file: Path) -> Iterator[Score]:
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    with explained("read", file):
        yield from _of_the_harness(file) if file.suffix == ".jsonl" else _of_inspect(file)


def _of_the_harness(file: Path) -> Iterator[Score]:
    task, date = match.groups() if (match := _HARNESS_FILE.fullmatch(file.name)) else (file.stem, "")
    summary = min(file.parent.glob(f"*_{date}.json"), default=None) if date else None  # Its name is the user's choice.
    where = str(summary)
    try:
        model = json.loads(summary.read_bytes()).get("model_name") if summary else None
        with file.open(encoding="utf-8") as lines:
            for number, line in enumerate(lines, 1):
                where = f"{file}, line {number}"
                if line.strip():
                    yield from _sample_scores(json.loads(line), model, task, where)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{where} is not as lm-evaluation-harness writes it: {error!r}") from None


def _sample_scores(sample: dict[str, Any], model: str | None, task: str, where: str) -> Iterator[Score]:
    prompt, [reply, *_] = sample["arguments"]["gen_args_0"]["arg_0"], sample["filtered_resps"]
    suffix = "" if sample.get("filter", "none") == "none" else f",{sample['filter']}"
    for name in sample["metrics"]:
        texts = str(prompt), reply if isinstance(reply, str) else ""
        yield Score(
            model,
            task,
            str(sample["doc_id"]),
            where,
            _TRUE_NAMES.get(name, name) + suffix,
            _number(sample[name]),
            *texts,
        )


def _of_inspect(file: Path) -> Iterator[Score]:
    require_package("inspect_ai", f"{file} is a log of Inspect. To read it: pip install inspect-ai")
    from inspect_ai.log import read_eval_log

    try:
        log = read_eval_log(file, resolve_attachments=True)
    except (ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"{file} is not a log of Inspect: {first_line(error)}") from None
    if log.status != "success":
        logger.warning("%s is of an evaluation that did not finish (%s). Some items may be missing.", file, log.status)
    if not log.samples:
        logger.warning("%s has no samples. Inspect leaves them out with --no-log-samples.", file)
    if reducers := set(log.eval.config.epochs_reducer or ()) - {"mean"}:
        logger.warning("%s reduces epochs by %s. Here they are averaged.", file, ", ".join(sorted(reducers)))
    for sample in log.samples or ():
        place = log.eval.model, log.eval.task, str(sample.id), f"{file}, sample {sample.id}"
        prompt = sample.input if isinstance(sample.input, str) else sample.input[-1].text
        values = {
            f"{scorer}/{part}".removesuffix("/"): value
            for scorer, score in (sample.scores or {}).items()
            for part, value in (score.value if isinstance(score.value, dict) else {"": score.value}).items()
        }
        for measure, value in (values or {"(no score)": None}).items():
            yield Score(*place, measure, _number(value), prompt, sample.output.completion, {"epoch": str(sample.epoch)})


def _number(value: object) -> float | None:
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
        return _VERDICTS.get(value, _ANSWERS.get(value.lower()))
    return float(value) if isinstance(value, int | float) else None
