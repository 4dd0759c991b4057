"""From material to one trained network of the diagnosis, in a model folder."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dsb.errors import InputError
from dsb.networks.catalog import build_network, load_network, network_files
from dsb.nodules.finder import Calibration
from dsb.storage.model_folder import ModelFolder, write_model
from dsb.training import attribute_task, chest_task, outline_task, screen_task
from dsb.training.loop import Batch, Task, train
from dsb.training.scene import Material
from dsb.training.schedule import Schedule

MEMBERS = [("relu", "huber"), ("leaky", "mse"), ("hardswish", "mae")]
"""The activation and the loss of each attribute network; further members repeat them."""

_OWN_SHARE, _ALL_FROM = 0.8, 0.6


@dataclass(frozen=True)
class Recipe:
    role: str
    name: str
    settings: dict[str, Any]
    task: Task


@dataclass(frozen=True)
class _Member:
    """An attribute network starts on its own share of the donors, so that members err differently."""

    early: Task
    late: Task

    def batch(self, rng: np.random.Generator, progress: float) -> Batch:
        return (self.early if progress < _ALL_FROM else self.late).batch(rng, progress)

    def loss(self, network: torch.nn.Module, batch: Batch, progress: float) -> torch.Tensor:
        return self.late.loss(network, batch, progress)


def recipe(role: str, material: Material, member: int = 1) -> Recipe:
    if role == "screen":
        return Recipe(role, role, screen_task.SETTINGS, screen_task.ScreenTask(material))
    if role == "chest":
        return Recipe(role, role, chest_task.SETTINGS, chest_task.ChestTask(material))
    if role == "outline":
        if not material.donors:
            raise InputError("The outliner learns from outlined slabs. Pass their folder with --nodules.")
        return Recipe(role, role, outline_task.SETTINGS, outline_task.OutlineTask(material))
    activation, loss = MEMBERS[(member - 1) % len(MEMBERS)]
    draws = np.random.default_rng(member).random(len(material.donors))
    own = [donor for donor, draw in zip(material.donors, draws, strict=True) if draw < _OWN_SHARE]
    early, late = (
        attribute_task.AttributeTask(m, loss)
        for m in (replace(material, donors=own or material.donors), material)
    )
    settings = {**attribute_task.WIDTHS, "activation": activation}
    return Recipe(role, f"attributes-{member}", settings, _Member(early, late))


def schedule_for(role: str, steps: int, learning_rate: float, seed: int) -> Schedule:
    if role == "chest":
        # Muon with echoes left it behind AdamW on held-out chests.
        return Schedule(steps, learning_rate, seed=seed)
    # Blending a batch costs as much as learning from it.
    return Schedule(steps, learning_rate, weight_decay=0.05, seed=seed, muon=True, echoes=3)


def train_into(
    folder: Path,
    base: ModelFolder,
    chosen: Recipe,
    schedule: Schedule,
    *,
    fine_tune: bool,
    command: str,
    credit: str | None,
    material: Material,
    device: str,
    on_step: Callable[[int, float], None] | None = None,
) -> None:
    """Train one network, and write `folder` as a full model: that network and the rest of `base`."""
    torch.manual_seed(schedule.seed)
    earlier = base.manifest.get("networks", {}).get(chosen.name) if fine_tune else None
    if fine_tune and not earlier:
        raise InputError(f"The model {base.name} has no {chosen.name} to start from. Leave out --fine-tune.")
    network = load_network(base, chosen.name) if earlier else build_network(chosen.role, chosen.settings)
    patients = material.patients
    data = hashlib.sha256(repr([sorted(patients), fine_tune]).encode()).hexdigest()[:12]
    work = folder / "training" / chosen.name
    network = train(network, chosen.task, replace(schedule, data=data), work, device=device, on_step=on_step)

    earlier = earlier or {"settings": chosen.settings, "commands": [], "patients": []}
    entry = {
        "role": chosen.role,
        "settings": earlier["settings"],
        "commands": [*earlier["commands"], command],
        "patients": sorted(patients | set(earlier["patients"])),
    }
    # Opened again, since another network may have been trained into the folder meanwhile.
    rest = ModelFolder.open(folder) if (folder / "manifest.json").exists() else base
    networks = {**rest.manifest.get("networks", {}), chosen.name: entry}
    credits = list(dict.fromkeys(filter(None, [*rest.manifest.get("credits", []), credit])))
    sections: dict[str, Any] = {"networks": networks, "credits": credits}
    if chosen.role in ("screen", "attributes") and "detection" in rest.manifest:
        # The calibration still serves until `dsb train confidence` is run; its figures do not.
        sections["detection"] = asdict(Calibration.load(rest))
    write_model(folder, sections, network_files(chosen.name, network), base=rest)
