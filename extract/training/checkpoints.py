"""A training's state in one file, which appears whole or not at all. It holds tensors and JSON, and no pickle."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from logitbook.store.atomic import replace_durably
from logitbook.store.errors import LogitbookError


@dataclass
class Progress:
    step: int = 0
    curve: list[tuple[int, int, str, float]] = field(default_factory=list)  # epoch, step, metric, value
    best_score: float | None = None
    best_epoch: int = 0
    is_over: bool = False


@dataclass
class State:
    weights: dict[str, Tensor]
    optimizer: torch.optim.Optimizer
    best: dict[str, Tensor] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)

    def save(self, file: Path) -> None:
        tensors = {f"weights/{name}": weight for name, weight in self.weights.items()}
        tensors |= {f"best/{name}": weight for name, weight in self.best.items()}
        numbers: dict[int, dict[str, Any]] = defaultdict(dict)
        for index, own in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in own.items() if isinstance(value, Tensor)}
            numbers[index] = {name: value for name, value in own.items() if not isinstance(value, Tensor)}
        notes = {"progress": json.dumps(asdict(self.progress)), "numbers": json.dumps(numbers)}
        save_file({name: tensor.detach().contiguous() for name, tensor in tensors.items()}, f"{file}.part", notes)
        replace_durably(Path(f"{file}.part"), file)

    def restore(self, file: Path) -> None:
        try:
            opened = safe_open(file, "pt")
        except SafetensorError as error:
            raise LogitbookError(f"{file} is damaged: {error}. Delete it to train from the start.") from None
        with opened as saved, torch.no_grad():
            self.progress = Progress(**json.loads(saved.metadata()["progress"]))
            moments = {int(index): own for index, own in json.loads(saved.metadata()["numbers"]).items()}
            for key in saved.keys():  # noqa: SIM118
                group, _, name = key.partition("/")
                if group == "weights":
                    self.weights[name].copy_(saved.get_tensor(key))
                else:
                    (self.best if group == "best" else moments[int(group)])[name] = saved.get_tensor(key).clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
