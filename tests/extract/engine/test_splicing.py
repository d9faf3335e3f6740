"""A spliced encoding is the tokenizer's own, whatever the texts are made of."""

import random
from functools import partial

import pytest
from helpers import GPT2, PYTHIA, SMOL_CHAT, T5, tiny, tokenizer

from logitbook.extract.engine.splicing import encode_sorted
from logitbook.extract.engine.vocabulary import Vocabulary
from logitbook.extract.models.kinds import Kind

PIECES = [" the", " ferry", "boat", " ", "   ", "\n", "\n\n", "'s", " 1234", "7", " naïve", "e\u0301", " 🦦", "渡", "."]
PIECES += [" ﬁn", "<|endoftext|>", "<|im_", "start|>", "</s>", " a b", "\t", "\u00a0"]


@pytest.mark.parametrize("special_tokens", [False, True])
@pytest.mark.parametrize("name", [GPT2, PYTHIA, SMOL_CHAT, T5])
def test_spliced_encodings_are_the_tokenizers_own(name, special_tokens):
    config = tiny(vocab_size=len(tokenizer(name))).config
    rng, vocabulary = random.Random(0), Vocabulary(name, tokenizer(name), config, Kind.CAUSAL)
    openings = [rng.choices(PIECES, k=200) for _ in range(20)]
    texts = sorted(
        "".join(opening[: rng.randint(100, 200)] + rng.choices(PIECES, k=rng.randint(0, 8)))
        for opening in openings
        for _ in range(10)
    )
    encode, read = partial(vocabulary.encode, special_tokens=special_tokens), []
    found = encode_sorted(texts, lambda own: read.extend(own) or encode(own))
    assert found == [(one.ids, one.offsets) for one in encode(texts)]
    assert sum(map(len, read)) < 0.6 * sum(map(len, texts))
