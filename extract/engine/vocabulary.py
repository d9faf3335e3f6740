"""What a model's tokenizer and configuration say about its inputs. No weights are needed."""

from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from logitbook.extract.engine.splicing import encode_sorted, splits_at_spaces
from logitbook.extract.models.kinds import Kind
from logitbook.store.errors import InputError
from logitbook.store.keys import digest


class Vocabulary:
    def __init__(self, model_name: str, tokenizer: Any, config: Any, kind: Kind, end_tokens: Any = None) -> None:
        if not tokenizer.is_fast:
            raise InputError(f"{model_name}'s tokenizer gives no character offsets. It needs a tokenizer.json.")
        self.model_name = model_name
        self.tokenizer = tokenizer
        self.config = config
        self.kind = kind

        self._backend = deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_padding()
        self._backend.no_truncation()
        # Ask the tokenizer what it puts around a text, rather than guess from the model's name.
        sample = self._backend.encode("a")
        inner = [index for index, sequence in enumerate(sample.sequence_ids) if sequence is not None]
        self.prefix: list[int] = sample.ids[: inner[0]]
        self.suffix: list[int] = sample.ids[inner[-1] + 1 :]
        self._anchor: int = sample.ids[inner[-1]]
        self._backend.post_processor = None  # It would trim white space from the offsets.

        self.eos: int | None = tokenizer.eos_token_id
        self.bos: int | None = self.eos if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        declared = end_tokens, getattr(config.get_text_config(), "eos_token_id", None), self.eos
        self.ends: set[int] = {token for ids in declared if ids is not None for token in np.ravel(ids).tolist()}
        self.mask: int | None = tokenizer.mask_token_id
        self.unknown: int | None = None if tokenizer.unk_token_id in (self.bos, self.eos) else tokenizer.unk_token_id
        added = self._backend.get_added_tokens_decoder()
        self.special = {index: token.content for index, token in added.items() if token.special}
        self.special.pop(self.unknown, None)
        if kind is Kind.MASKED and self.mask is None:
            raise InputError(f"{model_name} is a masked model, but its tokenizer has no mask token.")

    @property
    def position_limit(self) -> int | None:
        config = self.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        # RoBERTa and its kin count two positions that no token can take: 514 for 512.
        return limit - limit % 8 if limit and self.kind is Kind.MASKED else limit

    @property
    def decoder_prefix(self) -> list[int]:
        start = getattr(self.config, "decoder_start_token_id", None)
        if start is None:
            raise InputError(f"{self.model_name}'s configuration has no decoder_start_token_id.")
        return [start, *self.prefix]

    def encode(self, texts: list[str], *, special_tokens: bool) -> list[Any]:
        """Adds no tokens. Unless `special_tokens`, a spelling such as </s> is plain text."""
        self._backend.encode_special_tokens = not special_tokens
        return list(self._backend.encode_batch(texts, add_special_tokens=False))

    def encode_sorted(self, texts: list[str], *, special_tokens: bool) -> list[Any]:
        """Gives only `ids` and `offsets`, unless the model is a masked one."""
        encode = partial(self.encode, special_tokens=special_tokens)
        return encode_sorted(texts, encode) if self._can_splice else encode(texts)

    @cached_property
    def _can_splice(self) -> bool:
        return self.kind is not Kind.MASKED and splits_at_spaces(partial(self.encode, special_tokens=False))

    def spell(self, ids: list[int]) -> str:
        return str(self._backend.decode(ids, skip_special_tokens=False))

    def spell_on(self, ids: list[int]) -> str:
        """As part of a longer text. Decoders drop the space at the start of one."""
        return self.spell([self._anchor, *ids])[len(self.spell([self._anchor])) :]

    @cached_property
    def pieces(self) -> dict[int, str]:
        """Each token's text within a longer one. Part of a character is the replacement character."""
        ids, skip = sorted(self._backend.get_vocab().values()), len(self.spell([self._anchor]))
        decoded = self._backend.decode_batch([[self._anchor, index] for index in ids], skip_special_tokens=False)
        return {index: text[skip:] for index, text in zip(ids, decoded, strict=True)}

    @cached_property
    def table(self) -> pa.Table:
        """Each token's text, and whether a word ends where it begins: at white space or the end of the text."""
        texts, spelling = self.pieces.items(), self._backend.id_to_token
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
