"""A transformers model in two halves, so that the output layer runs only where a token is scored."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from logitbook.extract.engine.narrowing import Narrowing
from logitbook.extract.models.kinds import Kind


def private_copy(model: Any, replacing: dict[nn.Module, nn.Module] | None = None) -> Any:
    """New modules and configuration around the same weights, so that the user's object stays as it is."""
    shared: dict[int, object] = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    shared |= {id(hook): hook for module in model.modules() if (hook := getattr(module, "_hf_hook", None))}
    return deepcopy(model, shared | {id(old): new for old, new in (replacing or {}).items()}).eval()


class WholeNetwork:
    """The model's own forward pass with logits at every position, for models that cannot be split."""

    def __init__(self, model: Any, kind: Kind) -> None:
        self.model = private_copy(model)
        self.kind = kind
        self.halves: list[nn.Module] = [self.model]
        places = getattr(model, "hf_device_map", {"": model.device}).values()
        self.device = torch.device(next((place for place in places if place not in ("cpu", "disk")), "cpu"))
        self._no_cache = {} if kind is Kind.MASKED else {"use_cache": False}
        self.narrowing = Narrowing()
        self.has_kernels = False
        self._encoder_output: Any = BaseModelOutput  # A mixture of experts has a type with more fields.

    def encode(self, ids: Tensor, mask: Tensor | None) -> Tensor:
        output = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        self._encoder_output = type(output)
        return output[0]

    def states(self, ids: Tensor, memory: Tensor | None = None, mask: Tensor | None = None, **extra: Tensor) -> Tensor:
        """[rows, positions, width]. `mask` covers the encoder's `memory` if there is one, and otherwise `ids`."""
        output = self.model(**self._inputs(ids, memory), attention_mask=mask, **extra)
        return output.logits[:, -ids.shape[1] :]  # A tuned prompt adds positions in front.

    def logits(self, states: Tensor) -> Tensor:
        """[positions, width] to [positions, vocabulary]"""
        return states

    def _inputs(self, ids: Tensor, memory: Tensor | None) -> dict[str, Any]:
        if memory is None:
            return {"input_ids": ids, **self._no_cache}
        return {"decoder_input_ids": ids, "encoder_outputs": self._encoder_output(memory), **self._no_cache}


class SplitNetwork(WholeNetwork):
    """The second half is the model itself with its trunk replaced by a stand-in that hands over the chosen states.

    So whatever a model does to its logits (a soft cap, a scale, a bias, a transform) is done by its own code.
    """

    def __init__(self, model: Any, kind: Kind) -> None:
        super().__init__(model.get_base_model() if hasattr(model, "peft_type") else model, kind)
        self.trunk = self.model.base_model if kind is Kind.MASKED else _decoder_of(self.model)
        self._stand_in = _StandIn(self.trunk)
        encoders = [self.model.get_encoder()] if kind is Kind.SEQ2SEQ else []
        self._head = private_copy(self.model, {self.trunk: self._stand_in} | {part: part for part in encoders})
        self.halves = [self.trunk, self._head]
        if kind is Kind.SEQ2SEQ:
            self.narrowing.cross_attention(self.trunk)
        else:
            self.narrowing.last_layer(self.trunk)

    def states(self, ids: Tensor, memory: Tensor | None = None, mask: Tensor | None = None, **extra: Tensor) -> Tensor:
        if memory is None:
            output = self.trunk(input_ids=ids, attention_mask=mask, **self._no_cache, **extra)
        else:
            output = self.trunk(
                input_ids=ids, encoder_hidden_states=memory, encoder_attention_mask=mask, use_cache=False
            )
        self._stand_in.output_type = type(output)
        return output[0]

    def logits(self, states: Tensor) -> Tensor:
        self._stand_in.states = states[None]
        ids = states.new_zeros((1, len(states)), dtype=torch.long)
        return self._head(**self._inputs(ids, states[None] if self.kind is Kind.SEQ2SEQ else None)).logits[0]


def _decoder_of(model: Any) -> Any:
    """transformers goes by names, and for some models gives the whole or the output layer."""
    named = model.get_decoder()
    stacks = (part for part in (named, *model.children()) if isinstance(part, PreTrainedModel) and part is not model)
    return next(stacks, named)


class _StandIn(nn.Module):
    output_type: Any
    states: Tensor

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        vars(self)["_trunk"] = trunk  # Not as a submodule, or its layers would be tuned twice.

    def __getattr__(self, name: str) -> Any:
        """A model that also takes images embeds the tokens itself, with the trunk's layers."""
        return getattr(self._trunk, name)

    def forward(self, *args: object, **kwargs: object) -> Any:
        return self.output_type(last_hidden_state=self.states)
