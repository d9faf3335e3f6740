"""A Ray cluster, started on this machine or joined at an address, and how many replicas of a model it holds."""

import logging
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from logitbook.store.errors import InputError, LogitbookError, require_package

MOST_WORKERS = 4096

_joined: list[str | None] = []  # the address, if it was logitbook that connected


@dataclass(frozen=True)
class Cluster:
    workers: int | None  # default: one for each GPU, or else for each node
    address: str | None

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MOST_WORKERS:
            raise InputError(f"workers should be from 1 to {MOST_WORKERS}.")
        require_package("ray", "Workers run on Ray, which needs Python 3.14: pip install ray")
        # Ray reads these when it is first imported.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if not self.address:  # On Linux too, this keeps a cluster of one machine off the network.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

    def n_gpus(self) -> int:
        return int(sum(node.get("GPU", 0) for node in self._nodes()))

    def replicas(self, device: str) -> tuple[int, dict[str, float]]:
        """How many, and what each one reserves."""
        on_gpus = device == "cuda"
        nodes = [node for node in self._nodes() if node.get("GPU" if on_gpus else "CPU")]
        count = self.workers or (self.n_gpus() if on_gpus else len(nodes))
        if not nodes or (on_gpus and count > self.n_gpus()):
            has = f"{self.n_gpus()} GPUs" if on_gpus else "no CPUs"
            raise InputError(f"The cluster has {has}, which is too few for {count} workers.")
        if on_gpus:
            cores = min(node.get("CPU", 0) / node["GPU"] for node in nodes)
        else:
            cores = min(node["CPU"] for node in nodes) / -(-count // len(nodes))
        return count, {"num_gpus": int(on_gpus), "num_cpus": int(cores) or int(cores * 1000) / 1000}

    def connect(self) -> Any:
        """The module `ray`, ready for use."""
        import ray

        if not ray.is_initialized():  # A program's own connection is used as it is.
            try:
                with without_dashboard():
                    ray.init(self.address or "local", include_dashboard=False, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise LogitbookError(f"Cannot reach Ray at {self.address or 'this machine'}: {error}") from None
            _joined[:] = [self.address]
        elif _joined and self.address not in _joined:
            raise InputError(f"This process uses Ray at {_joined[0] or 'this machine'}. For another, start a new one.")
        return ray

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self.connect().nodes() if node["Alive"]]


def without_dashboard() -> AbstractContextManager[object]:
    """Even with it and usage reports turned off, Ray starts its process, which asks the clouds' metadata services."""
    from unittest.mock import patch

    return patch("ray._private.node.Node.start_api_server", create=True)
