"""What a model's tokenizer and configuration say about its inputs. No weights are needed."""

import math
from functools import cached_property, lru_cache, partial
from threading import Lock
from typing import Any

import numpy as np

from logitbook.extract.engine.spellings import Spellings
from logitbook.extract.engine.splicing import encode_sorted, splits_at_spaces
from logitbook.extract.models.kinds import Kind
from logitbook.store.errors import InputError

_SETTING_SPECIAL_TOKENS = Lock()  # Models with one tokenizer share its copy.


@lru_cache(maxsize=4)
def _shared(parse: Any, definition: str, eos: int | None) -> tuple[Spellings, list[int], list[int]]:
    """(Spellings by a copy of the tokenizer that adds and cuts nothing, the original's ids before and after a text)"""
    backend = parse(definition)
    backend.no_padding()
    backend.no_truncation()
    sample = backend.encode("a")
    backend.post_processor = None  # It would trim white space from the offsets.
    inner = [index for index, sequence in enumerate(sample.sequence_ids) if sequence is not None]
    return Spellings(eos, sample.ids[inner[-1]], backend), sample.ids[: inner[0]], sample.ids[inner[-1] + 1 :]


class Vocabulary:
    def __init__(self, model_name: str, tokenizer: Any, config: Any, kind: Kind, end_tokens: Any = None) -> None:
        if not tokenizer.is_fast:
            raise InputError(f"{model_name}'s tokenizer gives no character offsets. It needs a tokenizer.json.")
        self.model_name = model_name
        self.tokenizer = tokenizer
        self.config = config
        self.kind = kind

        self.eos: int | None = tokenizer.eos_token_id
        self.bos: int | None = self.eos if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        original = tokenizer.backend_tokenizer
        self.spellings, self.prefix, self.suffix = _shared(original.from_str, original.to_str(), self.eos)
        self._backend, self._anchor = self.spellings.backend, self.spellings.anchor
        declared = end_tokens, getattr(config.get_text_config(), "eos_token_id", None), self.eos
        self.ends: set[int] = {token for ids in declared if ids is not None for token in np.ravel(ids).tolist()}
        self.mask: int | None = tokenizer.mask_token_id
        self.unknown: int | None = None if tokenizer.unk_token_id in (self.bos, self.eos) else tokenizer.unk_token_id
        added = self._backend.get_added_tokens_decoder()
        self.special = {index: token.content for index, token in added.items() if token.special}
        self.special.pop(self.unknown, None)
        n_embedded = getattr(config.get_text_config(), "vocab_size", None) or math.inf
        self._unembedded = {index: token.content for index, token in added.items() if index >= n_embedded}
        if kind is Kind.MASKED and self.mask is None:
            raise InputError(f"{model_name} is a masked model, but its tokenizer has no mask token.")

    @property
    def position_limit(self) -> int | None:
        config = self.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        if not limit or limit < 0:  # XLNet says -1.
            return None
        # RoBERTa and its kin count two positions that no token can take: 514 for 512.
        return limit - limit % 8 if self.kind is Kind.MASKED else limit

    @property
    def decoder_prefix(self) -> list[int]:
        if (start := getattr(self.config, "decoder_start_token_id", None)) is not None:
            return [start, *self.prefix]
        if (start := getattr(getattr(self.config, "decoder", None), "bos_token_id", None)) is not None:  # T5Gemma
            return [start]
        raise InputError(f"{self.model_name}'s configuration has no decoder_start_token_id.")

    def encode(self, texts: list[str], *, special_tokens: bool) -> list[Any]:
        """Adds no tokens. Unless `special_tokens`, a spelling such as </s> is plain text."""
        with _SETTING_SPECIAL_TOKENS:
            self._backend.encode_special_tokens = not special_tokens
            encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        for encoding in encodings if self._unembedded else ():
            for index in self._unembedded.keys() & encoding.ids:
                raise InputError(
                    f"A text has the token {self._unembedded[index]!r}, which was added to the tokenizer of "
                    f"{self.model_name} but has no embedding. Resize the model's embeddings, or use its own tokenizer."
                )
        return list(encodings)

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
