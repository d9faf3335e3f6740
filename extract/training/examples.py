"""A prompt and its answer as token ids. The prompt's are those that a generation would start from."""

from dataclasses import replace

import numpy as np

from logitbook.extract.engine.encoding import Encoded, Encoder, Text
from logitbook.extract.generation.decoding import Decoder, Decoding
from logitbook.extract.generation.prompts import Prompt, PromptEncoder

_NO_NEW_TOKENS = Decoding(Decoder(), 0).stored  # The answer's room is checked once it is known.


def encode_examples(encoder: Encoder, texts: list[Text]) -> list[Encoded]:
    """The encoder adds the end token."""
    prompts = PromptEncoder(encoder).encode([text._replace(decoding=_NO_NEW_TOKENS) for text in texts])
    return [
        encoder.fit(whole if _goes_on_from(prompt, whole) else _answer_after(prompt, whole, encoder))
        for prompt, whole in zip(prompts, encoder.tokenise(texts), strict=True)
    ]


def _goes_on_from(prompt: Prompt, whole: Encoded) -> bool:
    """Not where the prompt's end, such as a space, merges with the answer."""
    has_source = prompt.source is None or whole.source is None or np.array_equal(prompt.source, whole.source)
    return has_source and np.array_equal(prompt.ids, [*whole.prefix, *whole.ids[: whole.first]])


def _answer_after(prompt: Prompt, whole: Encoded, encoder: Encoder) -> Encoded:
    ids, joined, text = prompt.ids.tolist(), [*whole.prefix, *whole.ids.tolist()], whole.text
    if prompt.source is None and joined[: len(ids)] == ids:  # Alone, an answer may gain a space from its tokenizer.
        answer = joined[len(ids) :]
    else:
        special_tokens = encoder.rules.special_tokens or text.messages is not None
        answer = [*encoder.vocabulary.encode([text.continuation], special_tokens=special_tokens)[0].ids, joined[-1]]
    prefix = whole.prefix if ids[: len(whole.prefix)] == whole.prefix else []
    return replace(
        whole,
        prefix=prefix,
        ids=np.array(ids[len(prefix) :] + answer, np.int32),
        first=len(ids) - len(prefix),
        spans=[(0, len(text.continuation))] * len(answer),  # Training needs only their number.
        source=prompt.source,
    )
