"""Peak memory of training on as many scans as LUNA16 has: `python -m benchmarks.training_memory`.

The scans are hard links to one thin-slice phantom. Each is mapped on its own, so each counts in full.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.command import measure
from benchmarks.training import phantom_material
from dsb.networks.catalog import build_network
from dsb.training.loop import train
from dsb.training.recipes import recipe, schedule_for

SCANS = 888


def run(role, scratch):
    material = phantom_material(scratch, (0.7, 0.65, 0.65))
    (host,) = material.hosts
    hosts = [
        replace(host, folder=shutil.copytree(host.folder, scratch / str(number), copy_function=os.link))
        for number in range(SCANS)
    ]
    chosen = recipe(role, replace(material, hosts=hosts, false_alarms=material.false_alarms * SCANS))
    train(build_network(role, chosen.settings), chosen.task, schedule_for(role, 300, 3e-3, 0), scratch / role)


def main():
    print(f"| Network, on {SCANS} scans | Peak MB |\n|---|---|")
    for role in ("screen", "attributes"):
        with tempfile.TemporaryDirectory() as scratch:
            cost = measure(sys.executable, "-m", "benchmarks.training_memory", role, scratch)
        print(f"| {role} | {cost.peak_mb:.0f} |")


if __name__ == "__main__":
    run(sys.argv[1], Path(sys.argv[2])) if sys.argv[1:] else main()
