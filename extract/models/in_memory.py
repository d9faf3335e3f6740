"""A model object that the user built or loaded. It is read, and never changed."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from logitbook.extract.models.kinds import Kind, Style, kind_of
from logitbook.extract.models.placement import Placement
from logitbook.store.errors import InputError
from logitbook.store.keys import digest


@dataclass(frozen=True)
class InMemory:
    model: Any
    own_tokenizer: Any
    placement: Placement

    def check(self) -> None:
        if not hasattr(self.model, "config") or self.own_tokenizer is None:
            raise InputError("A model should be a name, a folder, or a pair (transformers model, tokenizer).")
        device_differs = self.placement.device != "auto" and not str(self.model.device).startswith(
            self.placement.device
        )
        if device_differs or self.placement.device_map or self.placement.dtype not in ("auto", self.dtype()):
            raise InputError("A model object runs where and as it is. Move or convert it first, with model.to(...).")
        if any(parameter.is_meta for parameter in self.model.parameters()):
            raise InputError("This model object has weights offloaded to disk. Give its name or folder instead.")
        hooks = [
            hook for m in self.model.modules() for hook in (*m._forward_hooks.values(), *m._forward_pre_hooks.values())
        ]
        if any(not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks):
            raise InputError(
                "This model object has forward hooks. They cannot be hashed, so its results would be "
                "taken for those of the model without them. Remove the hooks first."
            )

    def fingerprint(self) -> str:
        """Hashed afresh at each use: training changes the weights in place."""
        self.check()
        tensors = self.model.state_dict()
        with ThreadPoolExecutor(4) as pool:
            hashes = dict(zip(tensors, pool.map(_hash_tensor, tensors.values()), strict=True))
        config = {key: str(value) for key, value in self.config().to_dict().items() if key != "_name_or_path"}
        # PEFT keeps its switches and strengths in attributes of the layers.
        adapters = [
            str((layer.active_adapters, layer.disable_adapters, getattr(layer, "scaling", None)))
            for layer in self.model.modules()
            if hasattr(layer, "base_layer")
        ]
        tokenizer = self.own_tokenizer
        text = _definition(tokenizer.backend_tokenizer) if tokenizer.is_fast else None
        special = str(tokenizer.special_tokens_map), self.end_tokens()
        return digest(hashes, config, adapters, text, tokenizer.chat_template, special)

    def dtype(self) -> str:
        return str(self.model.dtype).removeprefix("torch.")

    def config(self) -> Any:
        return self.model.config

    def tokenizer(self) -> Any:
        return self.own_tokenizer

    def kind(self) -> Kind:
        return kind_of(self.config())

    def end_tokens(self) -> Any:
        return getattr(getattr(self.model, "generation_config", None), "eos_token_id", None)

    def style(self) -> Style:
        if self.kind() is Kind.SEQ2SEQ:
            return Style.SEQ2SEQ
        return Style.CHAT if self.own_tokenizer.chat_template else Style.BASE

    def raw_config(self) -> dict[str, Any]:
        return dict(self.config().to_dict())

    def network(self, auto_class: str | None = None) -> Any:
        return self.model


def _definition(backend: Any) -> str:
    """Without the padding and truncation that the user's last call left in it, which are never applied here."""
    if backend.padding or backend.truncation:
        backend = backend.from_str(backend.to_str())
        backend.no_padding()
        backend.no_truncation()
    return str(backend.to_str())


def _hash_tensor(tensor: Any) -> str:
    import torch

    return hashlib.sha256(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()).hexdigest()
