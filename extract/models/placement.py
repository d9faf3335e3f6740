"""Where a model runs, and in which precision."""

import gc
import logging
from dataclasses import dataclass
from typing import Any

from logitbook.extract.models.cluster import Cluster
from logitbook.store.errors import InputError, require_known, unknown

log = logging.getLogger(__name__)

BYTES_A_NUMBER = {"float32": 4, "bfloat16": 2, "float16": 2}
_USABLE_GPU_SHARE = 0.85


@dataclass(frozen=True)
class Placement:
    device: str = "auto"
    dtype: str = "auto"
    device_map: str | dict[str, Any] | None = None
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        require_known("dtype", [self.dtype], ["auto", *BYTES_A_NUMBER])
        if self.device.partition(":")[0] not in ("auto", "cpu", "cuda", "mps"):
            raise InputError(unknown("device", self.device, ["auto", "cpu", "cuda", "cuda:N", "mps"]))
        if self.cluster and (self.device_map or self.device not in ("auto", "cpu", "cuda")):
            raise InputError("Ray gives each worker one GPU. Leave out --device-map, and give --device cuda or cpu.")

    def chosen_device(self) -> str:

        if self.device == "cpu":
            return "cpu"
        if self.cluster:  # Its GPUs may be on other machines.
            return "cuda" if self.device == "cuda" or self.cluster.n_gpus() else "cpu"
        import torch

        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        present = [*["cuda"] * bool(gpus), *gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
        if self.device not in ("auto", *present):
            raise InputError(f"The device {self.device} is not available here. Choose from: {', '.join(present)}.")
        return present[0] if self.device == "auto" else self.device

    def chosen_dtype(self, saved: str) -> str:
        """Never fewer mantissa bits than the checkpoint. On a CPU, half precision is seldom the faster."""
        if self.dtype != "auto":
            return self.dtype
        return "float32" if saved == "float32" or self.chosen_device() == "cpu" else saved

    def chosen_map(self, weight_bytes: int) -> str | dict[str, Any]:
        """Spread the model out if asked to, or if it would not fit on one GPU."""
        import torch

        device = self.chosen_device()
        if self.device_map is not None:
            return self.device_map
        if device == "cuda":
            gc.collect()  # In a sweep, the model before this one would count as memory in use.
            torch.cuda.empty_cache()
            if weight_bytes > _USABLE_GPU_SHARE * torch.cuda.mem_get_info()[0]:
                log.warning("The model does not fit on one GPU, so it is spread over the GPUs and perhaps the CPU.")
                return "auto"
        return {"": device}
