"""The one training loop: seeded, resumable, and the same for every network."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dsb.errors import InputError
from dsb.networks.device import mixed_precision, place, torch_device
from dsb.training import muon
from dsb.training.checkpoint import Checkpoint
from dsb.training.schedule import Schedule

Batch = tuple[Tensor, ...]

_CHECKPOINT_SECONDS = 60
_LOG_STEPS = 50
_ROUND = 32  # The steps until a batch is echoed.


class Task(Protocol):
    """What to learn from. `progress` runs from 0 to 1, for curricula."""

    def batch(self, rng: np.random.Generator, progress: float) -> Batch:
        """Draw a batch, using no other source of chance."""

    def loss(self, network: nn.Module, batch: Batch, progress: float) -> Tensor: ...


def stacked(examples: Sequence[Sequence[NDArray[np.float32]]]) -> Batch:
    """Turn examples, each a few (z, y, x) volumes, into a batch of one-channel tensors."""
    return tuple(torch.from_numpy(np.stack(part)[:, None]) for part in zip(*examples, strict=True))


def train(
    network: nn.Module,
    task: Task,
    schedule: Schedule,
    folder: Path,
    *,
    device: str = "auto",
    on_step: Callable[[int, float], None] | None = None,
) -> nn.Module:
    """Train, or resume from `folder`, and return the moving average of the weights, on the CPU.

    `folder` gets checkpoint.safetensors and curve.csv. `on_step` is told the steps done and the loss.
    """
    where = torch_device(device)
    average = place(copy.deepcopy(network), where).eval()
    place(network, where).train()
    optimisers = _optimisers(network, schedule)
    checkpoint = Checkpoint(
        folder, schedule, nn.ModuleDict({"live": network, "average": average}), optimisers
    )
    losses: list[float] = []
    saved = time.monotonic()
    for step, batch in _batches(task, schedule, checkpoint.restore()):
        with mixed_precision(where):
            loss = task.loss(network, tuple(part.to(where) for part in batch), step / schedule.steps)
        network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 5.0).isfinite():
            raise InputError(f"Training diverged at step {step + 1}. Start again with a lower learning rate.")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        _follow(average, network, share=max(10 / (step + 10), min(1.0, 30 / schedule.steps)))

        done = step + 1
        losses.append(loss.item())
        if done % _LOG_STEPS == 0 or done == schedule.steps:
            checkpoint.curve.append(f"{done},{np.mean(losses):.5f}")
            losses.clear()
        if done == schedule.steps or time.monotonic() - saved > _CHECKPOINT_SECONDS:
            checkpoint.save(done)
            saved = time.monotonic()
        if on_step:
            on_step(done, loss.item())
    return average.cpu()


def _optimisers(network: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    mixing = [weight for weight in network.parameters() if schedule.muon and muon.suits(weight)]
    rest = [weight for weight in network.parameters() if not (schedule.muon and muon.suits(weight))]
    adam = torch.optim.AdamW(rest, weight_decay=schedule.weight_decay, fused=True)
    return [adam, muon.Muon(mixing, schedule.weight_decay)] if mixing else [adam]


def _batches(task: Task, schedule: Schedule, start: int) -> Iterator[tuple[int, Batch]]:
    """Yield each step from `start` on with its batch, and seed torch for it.

    All chance comes from the step's number, so that a resumed run draws what an unbroken one would.
    """

    @lru_cache(_ROUND if schedule.echoes > 1 else 0)
    def drawn(step: int) -> Batch:
        return task.batch(_seeded(schedule, step), step / schedule.steps)

    for step in range(start, schedule.steps):
        first = step - step % (_ROUND * schedule.echoes) + step % _ROUND
        batch = drawn(first)
        yield step, batch if first == step else _mirrored(batch, _seeded(schedule, step))


def _seeded(schedule: Schedule, step: int) -> np.random.Generator:
    rng = np.random.default_rng([schedule.seed, step])
    torch.manual_seed(int(rng.integers(1 << 62)))
    return rng


def _mirrored(batch: Batch, rng: np.random.Generator) -> Batch:
    """Apply to every volume one of the 16 symmetries that keep slices axial."""
    axes, other = [axis for axis in (2, 3, 4) if rng.random() < 0.5], int(rng.integers(3, 5))
    return tuple(
        part.flip(axes).transpose(3, other).contiguous() if part.ndim == 5 else part for part in batch
    )


@torch.no_grad()
def _follow(average: nn.Module, live: nn.Module, share: float) -> None:
    for slow, fast in zip(average.state_dict().values(), live.state_dict().values(), strict=True):
        if slow.is_floating_point():
            slow.lerp_(fast, share)
