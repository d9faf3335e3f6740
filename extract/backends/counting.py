"""A dry run's counts, from the tokenizer alone."""

import logging
from collections import Counter

from logitbook.extract.engine.encoding import Encoder, Text, TooLongError
from logitbook.extract.engine.passes import passes
from logitbook.extract.generation.prompts import PromptEncoder

log = logging.getLogger(__name__)


def count_tokens(encoder: Encoder, texts: list[Text], counts: Counter[str]) -> None:
    for encoded in encoder.tokenise(texts):
        try:
            counts["overflows"] += encoder.fit(encoded).n_cut > 0
        except TooLongError as error:
            _count_refusal(error, counts)
            continue
        counts["scored_tokens"] += len(encoded.spans)
        for one in passes(encoded, 0, encoder):
            counts["input_tokens"] += len(one.ids) + (0 if one.source is None else len(one.source))


def count_prompts(encoder: Encoder, texts: list[Text], counts: Counter[str]) -> None:
    prompts = PromptEncoder(encoder)
    for text in texts:
        try:
            [prompt] = prompts.encode([text])
        except TooLongError as error:
            _count_refusal(error, counts)
        else:
            n_read = len(prompt.ids if prompt.source is None else prompt.source)
            counts.update(overflows=prompt.n_cut > 0, input_tokens=n_read, scored_tokens=prompt.decoding.max_new_tokens)


def _count_refusal(error: TooLongError, counts: Counter[str]) -> None:
    if not counts["refused"]:
        log.warning("%s", error)
    counts.update(["overflows", "refused"])
