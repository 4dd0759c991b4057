"""Lung nodules and the probability of cancer from a chest CT. For research; not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dsb.errors import InputError
    from dsb.pipeline import Pipeline
    from dsb.result import Diagnosis
    from dsb.scan.read import read_scan
    from dsb.scan.volume import Scan

__version__ = "0.2.0"
__all__ = ["Diagnosis", "InputError", "Pipeline", "Scan", "read_scan"]

_HOMES = {
    "Diagnosis": "result",
    "InputError": "errors",
    "Pipeline": "pipeline",
    "Scan": "scan.volume",
    "read_scan": "scan.read",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `dsb --help` does not pay for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'dsb' has no attribute {name!r}")
    return getattr(import_module(f"dsb.{_HOMES[name]}"), name)
