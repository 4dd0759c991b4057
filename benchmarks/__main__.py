"""Every timing, one after another: `make bench`. It takes about a quarter of an hour on two cores."""

import subprocess
import sys

PARTS = (
    "diagnose",
    "reading",
    "outputs",
    "follow_up",
    "tables",
    "cohort",
    "nnunet",
    "training",
    "training_memory",
)

for part in PARTS:
    print(f"\n## {part}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
