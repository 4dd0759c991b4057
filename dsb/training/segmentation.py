"""Training an RDD-UNet on a planned dataset, from patches that are read from disk as they are needed."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dsb.errors import InputError
from dsb.networks.losses import segmentation_loss
from dsb.networks.rdd_unet import RddUnet
from dsb.networks.segmenter import Segmenter, as_3d
from dsb.preprocess.folds import Fold
from dsb.preprocess.labels import Labels
from dsb.preprocess.planned import PlannedDataset, StoredCase
from dsb.preprocess.plans import Plans
from dsb.storage.atomic import write_json
from dsb.storage.json_file import read_json
from dsb.training.loop import Batch, train
from dsb.training.schedule import Schedule

_FOREGROUND_SHARE = 0.5
_WARP_SHARE = 0.5
_MAX_TURN = math.radians(12)
_MAX_LOG_ZOOM = 0.12


@dataclass(frozen=True)
class Recipe:
    width: int
    dropout: float
    learning_rate: float
    weight_decay: float
    compact: bool
    """Batch norm, fewer convolutions and a decoder as narrow as the encoder: it learns far sooner."""
    augment: bool


RECIPES = {
    "quick": Recipe(16, dropout=0.0, learning_rate=4e-3, weight_decay=0.02, compact=True, augment=True),
    "article": Recipe(16, dropout=0.3, learning_rate=1e-4, weight_decay=0.0, compact=False, augment=False),
}


@dataclass(frozen=True)
class Run:
    configuration: str
    fold: Fold
    recipe: Recipe
    steps: int
    batch_size: int
    seed: int = 0


def train_segmenter(
    planned: PlannedDataset,
    run: Run,
    folder: Path,
    *,
    device: str = "auto",
    on_step: Callable[[int, float], None] | None = None,
) -> Segmenter:
    """Train on preprocessed cases, or resume, and write the model into `folder`."""
    chosen = planned.plans.configurations[run.configuration]
    plans = replace(planned.plans, configurations={run.configuration: chosen})
    cases = planned.stored(run.configuration, run.fold.train)
    settings = _network_settings(plans, run)
    record = asdict(run.recipe) | {"steps": run.steps, "batch_size": run.batch_size, "seed": run.seed}
    _claim(folder, record, (plans, [case.stamp() for case in cases]))
    torch.manual_seed(run.seed)
    network = RddUnet(**settings)
    task = PatchTask(cases, plans.labels, as_3d(chosen.topology.patch), run.batch_size, run.recipe.augment)
    schedule = Schedule(run.steps, run.recipe.learning_rate, run.recipe.weight_decay, run.seed)
    try:
        average = train(network, task, schedule, folder / "training", device=device, on_step=on_step)
    except torch.OutOfMemoryError:
        raise InputError(
            "The GPU ran out of memory. Lower --batch, or plan with a lower --memory-gb."
        ) from None
    network.load_state_dict(average.state_dict())
    history = record | {"trained_on": run.fold.train, "held_out": run.fold.val}
    segmenter = Segmenter(network.eval(), settings, plans, history)
    segmenter.save(folder)
    return segmenter


@dataclass(frozen=True)
class PatchTask:
    cases: Sequence[StoredCase]
    labels: Labels
    patch: tuple[int, ...]
    batch_size: int
    augment: bool

    def batch(self, rng: np.random.Generator, progress: float) -> Batch:
        samples = [
            self._sample(self.cases[n], rng) for n in rng.integers(len(self.cases), size=self.batch_size)
        ]
        return tuple(torch.stack(part) for part in zip(*samples, strict=True))

    def loss(self, network: nn.Module, batch: Batch, progress: float) -> Tensor:
        image, target = batch
        if self.labels.ignore is None:
            return segmentation_loss(network(image), target, progress)
        return segmentation_loss(network(image), target[:, :-1], progress, known=target[:, -1:] < 0.5)

    def _sample(self, case: StoredCase, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return a patch and its masks: one for each structure, then that of the ignored voxels, if any."""
        labels = case.labels_zyx()
        corner = self._corner(case, labels.shape, rng)
        labels = _cut(labels, corner, self.patch)
        masks = self.labels.masks(labels)
        if self.labels.ignore is not None:
            masks = np.concatenate([masks, [labels == self.labels.ignore]])
        image = torch.from_numpy(_cut(case.image_czyx(), corner, self.patch))
        target = torch.from_numpy(masks).float()
        if not self.augment:
            return image, target
        if rng.random() < _WARP_SHARE:
            image, target = _warp(torch.cat([image, target]), rng).split([len(image), len(target)])
        gain, offset = torch.from_numpy(rng.normal(0, 0.1, (2, len(image), 1, 1, 1))).float()
        return image * gain.exp() + offset * image.std(correction=0), target

    def _corner(self, case: StoredCase, shape: Sequence[int], rng: np.random.Generator) -> NDArray[np.int64]:
        """Place a patch anywhere in the image, or over a voxel of a structure drawn at random."""
        room = np.subtract(shape, self.patch)
        first, last = np.minimum(room, 0), np.maximum(room, 0)
        if (room > 0).any() and rng.random() < _FOREGROUND_SHARE and (structures := case.locations()):
            voxel = np.array(np.unravel_index(rng.choice(structures[rng.integers(len(structures))]), shape))
            first, last = np.maximum(first, voxel - self.patch + 1), np.minimum(last, voxel)
        return rng.integers(first, last, endpoint=True)


def _network_settings(plans: Plans, run: Run) -> dict[str, Any]:
    layout = plans.configurations[run.configuration].topology
    if len(layout.strides) < 2:
        raise InputError(f"The planned patch, {layout.patch}, is too small for a U-Net. Use larger images.")
    settings = {
        "channels": len(plans.channel_names),
        "classes": len(plans.labels.structures),
        "width": run.recipe.width,
        "dropout": run.recipe.dropout,
        "strides": [as_3d(stride) for stride in layout.strides[1:]],
        "kernels": [as_3d(kernel) for kernel in layout.kernels],
    }
    compact = {"batch_norm": True, "decoder_factor": 1, "convolutions": [1] + [2] * len(layout.strides[1:])}
    return settings | compact if run.recipe.compact else settings


def _claim(folder: Path, record: dict[str, Any], data: object) -> None:
    """Refuse a folder that holds another model or run: resuming it might train on cases held out now."""
    path = folder / "training" / "run.json"
    claim = record | {"plans_and_cases": hashlib.sha256(repr(data).encode()).hexdigest()}
    if (folder / "manifest.json").exists() or (folder / "training" / "checkpoint.safetensors").exists():
        earlier = read_json(path) if path.exists() else {}
        if changed := [name for name in claim if earlier.get(name) != claim[name]]:
            raise InputError(
                f"{folder} holds a model or run that differs in {', '.join(changed)}. "
                "Repeat its settings to resume it, or choose another output folder."
            )
    write_json(path, claim)


def _cut(volume: NDArray[Any], corner: NDArray[np.int64], patch: Sequence[int]) -> NDArray[Any]:
    """Copy a box out of the last three axes, with zeros where it leaves the volume."""
    first, end = np.maximum(corner, 0), np.minimum(corner + patch, volume.shape[-3:])
    box = np.zeros((*volume.shape[:-3], *patch), volume.dtype)
    (z, y, x), (from_z, from_y, from_x) = map(slice, first - corner, end - corner), map(slice, first, end)
    box[..., z, y, x] = volume[..., from_z, from_y, from_x]
    return box


def _warp(maps: Tensor, rng: np.random.Generator) -> Tensor:
    """Turn and zoom within slices, which suits thick ones too. No mirror: left and right may be labels."""
    turn, zoom = rng.uniform(-_MAX_TURN, _MAX_TURN), math.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
    cos, sin, aspect = zoom * math.cos(turn), zoom * math.sin(turn), maps.shape[2] / maps.shape[3]
    matrix = torch.tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])
    slices = maps.flatten(0, 1)[None]
    grid = functional.affine_grid(matrix, list(slices.shape), align_corners=False)
    return functional.grid_sample(slices, grid, align_corners=False).view(maps.shape)
