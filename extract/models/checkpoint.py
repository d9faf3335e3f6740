"""A model as files: weights, configuration and tokenizer, perhaps under a PEFT adapter."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from textwrap import shorten
from typing import Any

from safetensors import SafetensorError, safe_open

from logitbook.extract.models import hub
from logitbook.extract.models.file_hashes import hash_files
from logitbook.extract.models.kinds import Kind, Style, kind_of
from logitbook.extract.models.placement import BYTES_A_NUMBER, Placement
from logitbook.store.errors import InputError, LogitbookError, first_line, require_package
from logitbook.store.keys import digest

_NAMES_NOT_CONTENT = {"_name_or_path", "transformers_version", "base_model_name_or_path", "revision"}
_UNHASHED = re.compile(r"\.index\.|^generation_config")  # Of the latter, only the end tokens are used.
_LONGEST_CAUSE = 600
_SAVED_DTYPES = {"F64": "float32", "F32": "float32", "F16": "float16"}  # Narrower ones are computed in bfloat16.


@dataclass(frozen=True)
class _Described:
    content: str  # a hash of all but the weights
    trust_remote_code: bool
    folder: Path = field(compare=False)


@lru_cache(maxsize=4)
def _tokenizer(described: _Described) -> Any:
    """A model's revisions and its trained copies have the same one, which takes up to seconds to load."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(described.folder, trust_remote_code=described.trust_remote_code)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    placement: Placement
    trust_remote_code: bool
    allow_pickle: bool

    def check(self) -> None:
        """Find a mistyped name without fetching any weights."""
        if not hub.matching(hub.locate(self.name, hub.CONFIGURATIONS), hub.CONFIGURATIONS):
            raise InputError(f"{self.name} has no config.json, so it is not a transformers model.")

    def fingerprint(self) -> str:
        described = [file for file in hub.matching(self._folder, self._descriptions) if not _UNHASHED.search(file.name)]
        files = [file for file in described if file.name not in hub.CONFIGURATIONS] + self._weights
        configurations = [
            {key: value for key, value in _read_json(file).items() if key not in _NAMES_NOT_CONTENT}
            for file in described
            if file.name in hub.CONFIGURATIONS
        ]
        return digest(configurations, hash_files(files), self.end_tokens(), self._base and self._base.fingerprint())

    def dtype(self) -> str:
        if self._base:
            return self._base.dtype()
        saved = self._parameters_by_dtype.most_common(1)
        return self.placement.chosen_dtype(saved[0][0] if saved else "float32")

    def config(self) -> Any:
        from transformers import AutoConfig

        if self._base:
            return self._base.config()
        with self.loading():
            return AutoConfig.from_pretrained(self._folder, trust_remote_code=self.trust_remote_code)

    def tokenizer(self) -> Any:
        if not hub.matching(self._folder, ["tokenizer*", "vocab.*", "*.model"]):
            if self._base:
                return self._base.tokenizer()
            raise InputError(f"{self.name} has no tokenizer files. Save the tokenizer into the same folder.")
        files = hub.matching(self._folder, self._descriptions)
        content = digest([file.name for file in files], hash_files(files))
        with self.loading():
            return _tokenizer(_Described(content, self.trust_remote_code, self._folder))

    @property
    def is_adapter(self) -> bool:
        return self._base is not None

    def kind(self) -> Kind:
        return kind_of(self.config())

    def end_tokens(self) -> Any:
        """An id, a list of ids or None."""
        if (file := self._folder / "generation_config.json").exists():
            return _read_json(file).get("eos_token_id")
        return self._base and self._base.end_tokens()

    def style(self) -> Style:
        """From the files, so that a finished job need not import transformers."""
        if self._base and not hub.matching(self._folder, ["tokenizer*"]):
            return self._base.style()
        if (self._base or self).raw_config().get("is_encoder_decoder"):
            return Style.SEQ2SEQ
        settings = hub.matching(self._folder, ["tokenizer_config.json"])
        has_template = hub.matching(self._folder, ["chat_template.jinja"]) or any(
            _read_json(file).get("chat_template") for file in settings
        )
        return Style.CHAT if has_template else Style.BASE

    def raw_config(self) -> dict[str, Any]:
        return self._base.raw_config() if self._base else _read_json(self._folder / "config.json")

    def network(self, auto_class: str | None = None) -> Any:
        import transformers

        if self._base:
            from peft import PeftModel

            with self.loading():
                return PeftModel.from_pretrained(
                    self._base.network(auto_class), self._folder, strict_adapter_check="error"
                )
        weight_bytes = self._parameters_by_dtype.total() * BYTES_A_NUMBER[self.dtype()]
        with self.loading():
            network, report = getattr(transformers, auto_class or self.kind().auto_class).from_pretrained(
                self._folder,
                dtype=self.dtype(),
                device_map=self.placement.chosen_map(weight_bytes),
                use_safetensors=self._weights[0].suffix != ".bin",
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.name} is not a whole language model: {len(missing)} weights, such as {missing[0]}, "
                "are not in the checkpoint and would be random."
            )
        return network

    @property
    def _descriptions(self) -> list[str]:
        return hub.DESCRIPTIONS + ["*.py"] * self.trust_remote_code

    @cached_property
    def _folder(self) -> Path:
        folder = hub.locate(self.name, self._descriptions + hub.SAFE_WEIGHTS)
        if self.allow_pickle and not hub.matching(folder, hub.SAFE_WEIGHTS):
            return hub.locate(self.name, hub.PICKLED_WEIGHTS)
        return folder

    @property
    def _weights(self) -> list[Path]:
        files = hub.matching(self._folder, hub.SAFE_WEIGHTS)
        if not files and self.allow_pickle:
            files = hub.matching(self._folder, hub.PICKLED_WEIGHTS)
        if not files:
            raise InputError(f"{self.name} has no safetensors weights. To load pickled ones, add --allow-pickle.")
        # An index may point to shards of any name, and all that is loaded has to be hashed.
        indexes = hub.matching(self._folder, [f"*{files[0].suffix}.index.json"])
        shards = {self._folder / name for index in indexes for name in _read_json(index).get("weight_map", {}).values()}
        return sorted({*files, *filter(Path.is_file, shards)})

    @cached_property
    def _base(self) -> Checkpoint | None:
        """The model under this one, if this one is an adapter."""
        if not (file := self._folder / "adapter_config.json").exists():
            return None
        require_package("peft", f"{self.name} is a PEFT adapter. To load it: pip install peft")
        adapter = _read_json(file)
        if not (name := adapter.get("base_model_name_or_path")):
            raise InputError(f"{file} names no base model in base_model_name_or_path.")
        name += f"@{adapter['revision']}" if adapter.get("revision") else ""
        return Checkpoint(name, self.placement, self.trust_remote_code, self.allow_pickle)

    @cached_property
    def _parameters_by_dtype(self) -> Counter[str]:
        """From the files' headers, since a configuration may misstate its dtype. Empty for pickles."""
        counts: Counter[str] = Counter()
        for file in self._weights:
            if file.suffix == ".bin":
                continue
            try:
                with safe_open(file, "numpy") as tensors:
                    for tensor in map(tensors.get_slice, tensors.keys()):
                        if "F" in (saved := tensor.get_dtype()):  # Not the masks that GPT-NeoX saves as bytes.
                            counts[_SAVED_DTYPES.get(saved, "bfloat16")] += math.prod(tensor.get_shape())
            except SafetensorError as error:
                raise InputError(f"{file} is damaged: {error}") from None
        return counts

    @contextmanager
    def quiet(self) -> Iterator[None]:
        from transformers.utils import logging

        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            with self.quiet():
                yield
        except (OSError, ValueError, RuntimeError, ImportError, KeyError) as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"{self.name} needs its own code to run. If you trust it: --trust-remote-code"
                ) from None
            cause = shorten(first_line(error), _LONGEST_CAUSE)  # It may list every weight.
            raise LogitbookError(f"Cannot load {self.name}: {cause}") from error


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not a valid configuration: {error}") from None
