"""A run's weights, optimiser state and learning curve, in one file that needs no pickle."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from dsb.errors import InputError
from dsb.storage.atomic import whole_file
from dsb.training.schedule import Schedule


class Checkpoint:
    def __init__(
        self,
        folder: Path,
        schedule: Schedule,
        networks: nn.Module,
        optimisers: Sequence[torch.optim.Optimizer],
    ):
        self.path = folder / "checkpoint.safetensors"
        self.schedule = schedule
        self.networks = networks
        self.parameters = [(one, weight) for one in optimisers for weight in one.param_groups[0]["params"]]
        self.curve = ["step,loss"]

    def save(self, done: int) -> None:
        tensors = dict(self.networks.state_dict())
        for index, (optimiser, weight) in enumerate(self.parameters):
            tensors |= {f"optimiser.{index}.{key}": value for key, value in optimiser.state[weight].items()}
        curve = "\n".join(self.curve)
        record = {"done": str(done), "schedule": json.dumps(asdict(self.schedule)), "curve": curve}
        with whole_file(self.path) as scratch:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, scratch, record)
        with whole_file(self.path.with_name("curve.csv")) as scratch:
            scratch.write_text(curve + "\n")

    def restore(self) -> int:
        """Load the checkpoint if there is one, and return the steps that it had done."""
        if not self.path.exists():
            return 0
        with safe_open(self.path, "pt") as stored:
            record = stored.metadata()
        tensors = load_file(self.path)
        weights = {name: tensor for name, tensor in tensors.items() if not name.startswith("optimiser.")}
        shapes = {name: tensor.shape for name, tensor in self.networks.state_dict().items()}
        same_shapes = shapes == {name: tensor.shape for name, tensor in weights.items()}
        if Schedule(**json.loads(record["schedule"])) != self.schedule or not same_shapes:
            raise InputError(
                f"{self.path} belongs to a run with other settings or data ({record['schedule']}). "
                "Repeat those to resume it, or choose another output folder."
            )
        self.networks.load_state_dict(weights)
        for name in tensors.keys() - weights.keys():
            _, index, key = name.split(".")
            (optimiser, weight), value = self.parameters[int(index)], tensors[name]
            # The fused optimiser reads its moments in the parameter's own memory layout.
            laid_out = value.to(weight.device) if key == "step" else torch.empty_like(weight).copy_(value)
            optimiser.state[weight][key] = laid_out
        self.curve = record["curve"].splitlines()
        return int(record["done"])
