"""Each token's text. Working that out takes up to a second, so models with one tokenizer share it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from logitbook.store.keys import digest


@dataclass(frozen=True)
class Spellings:
    eos: int | None
    anchor: int  # any ordinary token, since decoders drop the space at the start of a text
    backend: Any

    @cached_property
    def pieces(self) -> dict[int, str]:
        """Each token's text within a longer one. Part of a character is the replacement character."""
        ids = sorted(self.backend.get_vocab().values())
        sequences = [[self.anchor], *([self.anchor, index] for index in ids)]
        alone, *decoded = self.backend.decode_batch(sequences, skip_special_tokens=False)
        return {index: text[len(alone) :] for index, text in zip(ids, decoded, strict=True)}

    @cached_property
    def table(self) -> pa.Table:
        """Each token's text, and whether a word ends where it begins: at white space or the end of the text."""
        texts, spelling = self.pieces.items(), self.backend.id_to_token
        return pa.table(
            {
                "token_id": pa.array(list(self.pieces), pa.int32()),
                # Part of a character has no text of its own, and keeps the tokenizer's spelling.
                "token": [spelling(index) if "\ufffd" in text or not text else text for index, text in texts],
                "starts_word": [text[:1].isspace() or index == self.eos for index, text in texts],
            }
        )

    @cached_property
    def key(self) -> str:
        return digest(self.table.to_pydict())

    def word_boundaries(self, n_logits: int) -> np.ndarray:
        """1 for each logit that ends a word. A padded output layer has more logits than there are tokens."""
        ids = self.table["token_id"].filter(self.table["starts_word"]).to_numpy()
        mask = np.zeros(n_logits, np.float32)
        mask[ids[ids < n_logits]] = 1
        return mask
