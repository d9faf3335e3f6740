"""The kinds of language model."""

from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    CAUSAL = "causal"
    SEQ2SEQ = "encoder-decoder"
    MASKED = "masked"

    @property
    def auto_class(self) -> str:
        return {Kind.CAUSAL: "AutoModelForCausalLM", Kind.SEQ2SEQ: "AutoModelForSeq2SeqLM"}.get(
            self, "AutoModelForMaskedLM"
        )


class Style(StrEnum):
    """How a model is asked to write."""

    CHAT = "chat"
    BASE = "base"  # It goes on with a text.
    SEQ2SEQ = "encoder-decoder"


def kind_of(config: Any) -> Kind:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    if getattr(config, "is_encoder_decoder", False):
        return Kind.SEQ2SEQ
    can_mask = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return Kind.MASKED if can_mask and not getattr(config, "is_decoder", False) else Kind.CAUSAL
