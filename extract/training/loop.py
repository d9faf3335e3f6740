"""The training loop. Each step's batch and random draws follow from the seed, so a resumed training is the same."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers.optimization import Adafactor

from logitbook.extract.engine.engine import attention_for_any_shape
from logitbook.extract.engine.network import WholeNetwork
from logitbook.extract.training.checkpoints import Progress, State
from logitbook.extract.training.objectives import Objective
from logitbook.extract.training.recipe import Recipe
from logitbook.store.errors import LogitbookError

SECONDS_A_CHECKPOINT = 60.0
_STEPS_A_POINT = 10
_BATCHES_SORTED_TOGETHER = 16


def fit(
    network: WholeNetwork,
    objective: Objective,
    recipe: Recipe,
    checkpoint: Path,
    bar: tqdm,
    on_checkpoint: Callable[[Progress], None],
) -> Progress:
    """Leaves the network with the weights of its best epoch."""
    weights = dict(network.model.named_parameters())
    state = State(weights, _optimizer(list(weights.values()), recipe))
    if checkpoint.exists():
        state.restore(checkpoint)
    progress, steps_an_epoch = state.progress, math.ceil(len(objective.lengths) / recipe.batch_size)
    n_warm = recipe.warmup * recipe.epochs * steps_an_epoch
    batches = lru_cache(1)(lambda epoch: _batches(objective.lengths, recipe, epoch))
    recent: dict[str, list[Tensor]] = defaultdict(list)
    bar.reset(recipe.epochs * steps_an_epoch)
    bar.update(progress.step)

    saved_at = time.monotonic()
    while not progress.is_over:
        epoch, index = divmod(progress.step, steps_an_epoch)
        state.optimizer.param_groups[0]["lr"] = recipe.learning_rate * min((progress.step + 1) / max(n_warm, 1), 1)
        rng = np.random.default_rng([recipe.seed % 2**32, 1, progress.step])
        for name, loss in take_step(network, objective, state.optimizer, batches(epoch)[index], rng).items():
            recent[name].append(loss)
        progress.step += 1
        bar.update()
        ends_epoch = index + 1 == steps_an_epoch
        if ends_epoch or progress.step % _STEPS_A_POINT == 0:
            values = {name: float(torch.stack(recent.pop(name)).mean()) for name in list(recent)}
            if not all(map(math.isfinite, values.values())):
                raise LogitbookError(f"At step {progress.step} the loss is not finite. Try a lower learning_rate.")
            values |= _end_epoch(network, objective, state, recipe, epoch + 1) if ends_epoch else {}
            progress.curve += [(epoch + 1, progress.step, name, value) for name, value in values.items()]
            bar.set_postfix(values, refresh=False)
            if not progress.is_over and time.monotonic() - saved_at >= SECONDS_A_CHECKPOINT:
                state.save(checkpoint)
                on_checkpoint(progress)
                saved_at = time.monotonic()
    with torch.no_grad():
        for name, best in state.best.items():
            weights[name].copy_(best)
    return progress


def take_step(
    network: WholeNetwork,
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    examples: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    _set_training(network, True)
    with torch.random.fork_rng([network.device] * (network.device.type == "cuda")), torch.enable_grad():
        torch.manual_seed(int(rng.integers(1 << 62)))
        with _mixed_precision(network.device):
            losses = objective.losses(network, examples, rng)
        torch.stack(list(losses.values())).sum().backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return {name: loss.detach() for name, loss in losses.items()}


def _end_epoch(
    network: WholeNetwork, objective: Objective, state: State, recipe: Recipe, epoch: int
) -> dict[str, float]:
    _set_training(network, False)
    with torch.no_grad(), _mixed_precision(network.device):
        values, progress = objective.validate(network), state.progress
    score = values.get("validation_accuracy", -values.get("validation_loss", 0))
    is_best = not values or progress.best_score is None or score > progress.best_score
    if is_best:
        progress.best_score, progress.best_epoch = score, epoch
    progress.is_over = epoch == recipe.epochs or epoch - progress.best_epoch >= recipe.patience
    if is_best:
        is_kept = bool(values) and not progress.is_over  # Otherwise the last weights are the ones wanted.
        state.best = {name: w.detach().to("cpu", copy=True) for name, w in state.weights.items()} if is_kept else {}
    return values


def _batches(lengths: np.ndarray, recipe: Recipe, epoch: int) -> list[np.ndarray]:
    rng, size = np.random.default_rng([recipe.seed % 2**32, 0, epoch]), recipe.batch_size
    order, span = rng.permutation(len(lengths)), size * _BATCHES_SORTED_TOGETHER
    order = order[np.lexsort([lengths[order], np.arange(len(order)) // span])]
    batches = np.split(order, range(size, len(order), size))
    return [batches[index] for index in rng.permutation(len(batches))]


def _optimizer(weights: list[torch.nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    if recipe.optimizer == "adafactor":
        return Adafactor(weights, recipe.learning_rate, relative_step=False, scale_parameter=False)
    return torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=0, fused=True)


@contextmanager
def _mixed_precision(device: torch.device) -> Iterator[None]:
    """The weights stay in float32."""
    is_wanted = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    with torch.autocast(device.type, torch.bfloat16, enabled=is_wanted), attention_for_any_shape():
        yield


def _set_training(network: WholeNetwork, mode: bool) -> None:
    for half in network.halves:
        if half.training != mode:
            half.train(mode)
