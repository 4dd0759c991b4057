"""What a training step of each of the diagnosis's networks costs: `python -m benchmarks.training`."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.command import DATA
from dsb.networks.catalog import build_network
from dsb.scan.phantom import phantom_scan
from dsb.scan.write import write_volume
from dsb.training.loop import train
from dsb.training.material import Split, gather
from dsb.training.recipes import recipe, schedule_for
from dsb.training.sources import AnnotatedScan


def phantom_material(scratch, spacing_zyx_mm):
    write_volume(phantom_scan(spacing_zyx_mm, []), scratch / "host.nii")
    host = AnnotatedScan("host", "host", scratch / "host.nii", None)
    return gather([host], DATA / "nodules", Split(), scratch, None, lambda items, _: items)


def main(scratch):
    material = phantom_material(scratch, (1.25, 0.7, 0.7))
    print("| Network | Seconds a step |\n|---|---|")
    for role in ("screen", "attributes", "outline", "chest"):
        chosen, clock = recipe(role, material), []
        network = build_network(role, chosen.settings)
        train(
            network,
            chosen.task,
            schedule_for(role, 96, 3e-3, 0),
            scratch / role,
            on_step=lambda *_, c=clock: c.append(time.perf_counter()),
        )
        print(f"| {role} | {np.mean(np.diff(clock)):.3f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
