"""Teaching an attribute network to tell a nodule from a false alarm, and to rate it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dsb.networks.outputs import ATTRIBUTES
from dsb.preprocess.chest import SPACING_MM
from dsb.preprocess.resample import Floats
from dsb.scan.grid import Grid
from dsb.training.loop import Batch
from dsb.training.sampling import Pose
from dsb.training.scars import draw_scar
from dsb.training.scene import ORIGIN, Material, Scene, pick

WIDTHS = {"core": [16, 32, 48, 96], "whole": [32, 64, 128], "hidden": 96}

_WEIGHTS = {
    "diameter": 3.0,
    "lobulation": 0.7,
    "spiculation": 0.7,
    "malignancy": 2.0,
    "sphericity": 0.3,
    "texture": 0.4,
}
_LOSSES = {
    "mse": lambda error: error**2,
    "mae": lambda error: 0.8 * error.abs(),
    "huber": lambda error: (error**2 + 0.09).sqrt() - 0.3,
}
_NODULE_SHARE = 0.55
_LARGE_FROM = 0.8

Example = tuple[Scene, dict[str, float], int]


@dataclass(frozen=True)
class AttributeTask:
    """Cubes are 32 voxels a side; late in training, every fifth batch is of 64."""

    material: Material
    loss_name: str = "huber"
    batch_size: int = 32

    def batch(self, rng: np.random.Generator, progress: float) -> Batch:
        large = progress > _LARGE_FROM and rng.random() < 0.2
        cube = Grid.around(ORIGIN, 64 if large else 32, SPACING_MM)
        images, targets, weights = [], [], []
        for _ in range(max(2, self.batch_size // 4) if large else self.batch_size):
            is_nodule = rng.random() < _NODULE_SHARE
            scene, known, readers = self._nodule(rng, cube, large) if is_nodule else self._other(rng, cube)
            images.append(_turned(rng, scene.image(rng)))
            targets.append([known.get(name, np.nan) for name in ATTRIBUTES])
            # The mean of more readers is the surer target.
            weights.append(min(readers, 3) / 3)
        return (
            torch.from_numpy(np.stack(images)[:, None]),
            torch.tensor(targets).float(),
            torch.tensor(weights),
        )

    def loss(self, network: nn.Module, batch: Batch, progress: float) -> Tensor:
        if progress > _LARGE_FROM:
            # The two sizes of cube have different statistics; inference has one set for both.
            for layer in network.modules():
                if isinstance(layer, nn.BatchNorm3d):
                    layer.eval()
        images, targets, weights = batch
        total = images.new_zeros(())
        for name, output, target in zip(ATTRIBUTES, network(images).T, targets.T, strict=True):
            known, target = ~target.isnan(), target.nan_to_num(1.0)
            if name not in _WEIGHTS:
                cost = functional.binary_cross_entropy_with_logits(output, target, reduction="none")
                total = total + (cost * known).mean() * (2.0 if name == "nodule" else 0.7)
                continue
            error = 2 * (output / target).log() if name == "diameter" else output - target
            total = total + _WEIGHTS[name] * (_LOSSES[self.loss_name](error) * known * weights).mean()
        return total

    def _nodule(self, rng: np.random.Generator, cube: Grid, large: bool) -> Example:
        if self.material.wants_real(rng):
            host, finding = pick(rng, self.material.real)
            scene = Scene.at(rng, host, finding.center_lps_mm, cube, _jitter(rng, finding.diameter_mm), 0.08)
            return (
                scene,
                {**finding.ratings, "nodule": 1, "diameter": finding.diameter_mm * scene.pose.zoom},
                4,
            )
        drawn = [self.material.donor(rng) for _ in range(4 if large else 1)]
        donor = max(drawn, key=lambda donor: donor.attributes["diameter"])
        diameter = donor.attributes["diameter"]
        # Without some that are drawn out, a long cancer passes for a scar.
        stretched = rng.random() < 0.25
        pose = Pose.random(rng, np.exp(rng.uniform(-0.08, 0.08)), 0.3 if stretched else 0.08)
        pose = pose.pinning(_jitter(rng, diameter), ORIGIN)
        scene = Scene.around(rng, self.material.hosts, donor, pose, cube)
        self._add_neighbour(rng, scene, diameter / 2)
        known = {
            **donor.attributes,
            "nodule": min(1.0, 0.55 + 0.15 * donor.readers),
            "diameter": diameter * pose.zoom,
        }
        if stretched:
            del known["sphericity"]
        return scene, known, donor.readers

    def _other(self, rng: np.random.Generator, cube: Grid) -> Example:
        host, place = self.material.false_alarm(rng)
        kind = rng.random()
        if kind < 0.2:
            place = host.lung_points(rng, 1, at_wall=rng.random() < 0.6)[0]
        scene = Scene.at(rng, host, place, cube, _jitter(rng, 4))
        if kind < 0.09:
            draw_scar(rng, scene, ORIGIN)
        elif rng.random() < 0.3 and self.material.decoys:
            scene.insert(
                rng, pick(rng, self.material.decoys), Pose.random(rng).pinning(rng.normal(0, 3, 3), ORIGIN)
            )
        self._add_neighbour(rng, scene, 4)
        return scene, {"nodule": 0}, 4

    def _add_neighbour(self, rng: np.random.Generator, scene: Scene, radius_mm: float) -> None:
        if self.material.donors and rng.random() < 0.08:
            scene.insert_anywhere(rng, self.material.donor(rng), Pose.random(rng), [(np.zeros(3), radius_mm)])


def _jitter(rng: np.random.Generator, diameter_mm: float) -> Floats:
    """Draw how far off centre the screen's mark is."""
    return rng.normal(0, 0.4 + 0.04 * diameter_mm, 3).astype(np.float32)


def _turned(rng: np.random.Generator, image: Floats) -> Floats:
    """Complete the cube's 48 symmetries. Poses give the 16 that keep slices axial, as most scans' are."""
    return image.transpose(rng.permutation(3)) if rng.random() < 0.15 else image
