"""A model as the user names it: its source, and how to run it."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from logitbook.extract.data.values import as_text
from logitbook.extract.keywords import checked
from logitbook.extract.models import hub
from logitbook.extract.models.checkpoint import Checkpoint
from logitbook.extract.models.cluster import Cluster
from logitbook.extract.models.in_memory import InMemory
from logitbook.extract.models.label import Label
from logitbook.extract.models.placement import Placement
from logitbook.extract.models.process import share_cores
from logitbook.extract.models.snapshot import AnyModel, Snapshot
from logitbook.extract.served.endpoint import ENDPOINT_OPTIONS, Endpoint, is_served
from logitbook.extract.served.model import ServedModel
from logitbook.store.errors import InputError, require_known


class Model:
    """A hub id, `ID@REVISION`, a folder, a PEFT adapter, a transformers model with its `tokenizer`, or `openai:NAME`.

    Pass one object to several calls and it is loaded once. `info` adds columns to the `models` view.
    `stock_layers` keeps the model's own layers, where packed or fused ones would be faster.
    `workers` runs that many replicas on Ray, and `ray` is the address of a cluster to run them on.
    A served model takes `base_url` and the other keywords of docs/served.md instead.
    """

    @checked
    def __init__(
        self,
        source: Any,
        tokenizer: Any = None,
        *,
        name: str | None = None,
        device: str = "auto",
        dtype: str = "auto",
        device_map: str | dict[str, Any] | None = None,
        workers: int | None = None,
        ray: str | None = None,
        info: Mapping[str, object] | None = None,
        trust_remote_code: bool = False,
        allow_pickle: bool = False,
        stock_layers: bool = False,
        **endpoint: Any,
    ) -> None:
        self.info = {column: text for column, value in (info or {}).items() if (text := as_text(value))}
        self.served: ServedModel | None = None
        require_known("option of a served model called", endpoint, ENDPOINT_OPTIONS)
        if is_served(source):
            if (device, dtype) != ("auto", "auto") or any([tokenizer, device_map, workers, ray, stock_layers]):
                raise InputError(f"{source} is served, so its server decides on its tokenizer, devices and dtype.")
            self.name, self.address = name or source, source
            self.served = ServedModel(source, self.name, self.info, Endpoint(**endpoint))
            return
        if endpoint:
            raise InputError(f"{', '.join(endpoint)} is for a served model, which is named as openai:NAME.")
        share_cores()
        cluster = Cluster(workers, ray) if workers is not None or ray else None
        placement = Placement(str(device), str(dtype).removeprefix("torch."), device_map, cluster)
        self._open: Callable[[], Checkpoint | InMemory]
        if isinstance(source, str | PathLike):
            if tokenizer is not None:
                raise InputError(
                    f"{source} is read with the tokenizer in its folder. Save yours there, or give a loaded model."
                )
            address = fspath(source).rstrip("/") or "/"
            self._open = partial(Checkpoint, address, placement, trust_remote_code, allow_pickle)
        elif cluster:
            raise InputError("Workers load a model from its files. Save it, and give its folder.")
        else:
            address = getattr(source, "name_or_path", "") or type(source).__name__
            self._open = partial(InMemory, source, tokenizer, placement)
        self._open().check()
        self.name = name or address
        folder = Path(address).expanduser()
        self.address = str(folder.resolve()) if folder.is_dir() else address
        self._label = Label(
            self.name, hub.split_revision(address)[1], hub.training_step(address), self.address, self.info
        )
        self._stock_layers = stock_layers
        self._latest: Snapshot | None = None

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    def load(self) -> Self:
        """Load now, instead of at the first use."""
        if isinstance(snapshot := self.snapshot(), Snapshot):
            _ = snapshot.engine
        return self

    def snapshot(self) -> AnyModel:
        """The model as it is now. What was loaded before is reused only if nothing has changed."""
        if self.served:
            return self.served
        now = Snapshot(self._label, self._open(), self._stock_layers)
        if self._latest is None or (self._latest.fingerprint, self._latest.dtype) != (now.fingerprint, now.dtype):
            self._latest = now
        return self._latest
