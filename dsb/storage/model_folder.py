"""A model folder: manifest.json, and the files that it lists with their digests. Nothing is unpickled."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dsb.errors import InputError
from dsb.storage.atomic import whole_file

FORMAT_VERSION = 2
BUNDLED = Path(__file__).parents[1] / "bundled"
EARLIER_BUNDLES = ("1b5a1f39a6c2",)
"""The `networks_id` of each earlier release's bundled model."""


@dataclass(frozen=True)
class ModelFolder:
    """The manifest has "format_version", "files" (name to SHA-256) and a section for each part."""

    path: Path
    manifest: Mapping[str, Any]

    @classmethod
    def open(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Open a model folder, by default the bundled one."""
        folder = BUNDLED if path is None else Path(path)
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            version, _ = int(manifest["format_version"]), dict(manifest["files"])
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{folder} has no manifest.json. Pass a folder that `dsb fit` or `dsb train` wrote."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise _damaged(folder, "manifest.json cannot be read") from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"The model in {folder} has format {version}, newer than this dsb's {FORMAT_VERSION}. "
                "Upgrade dsb."
            )
        return cls(folder, manifest)

    @property
    def name(self) -> str:
        return "bundled" if self.path == BUNDLED else self.path.resolve().name

    @property
    def networks_id(self) -> str:
        """A digest of the networks' weights."""
        digests = [
            self.manifest["files"].get(f"{name}.safetensors") for name in sorted(self.section("networks"))
        ]
        return _digest(json.dumps(digests).encode())[:12]

    def section(self, name: str) -> Any:
        if not isinstance(self.manifest.get(name), dict | list):
            raise self.damaged(f"its manifest has no {name!r}")
        return self.manifest[name]

    def damaged(self, fault: str) -> InputError:
        return _damaged(self.path, fault)

    def read(self, name: str) -> bytes:
        """Return a listed file, checked against its digest."""
        if name not in self.manifest["files"] or Path(name).name != name or not (self.path / name).is_file():
            raise _damaged(self.path, f"{name} is missing")
        content = (self.path / name).read_bytes()
        if _digest(content) != self.manifest["files"][name]:
            raise _damaged(self.path, f"{name} is not the file that the manifest lists")
        return content


def write_model(
    path: Path, sections: Mapping[str, Any], files: Mapping[str, bytes], *, base: ModelFolder | None = None
) -> None:
    """Write a full model folder: all of `base`, with these sections and files in place of its own."""
    kept = {name: base.read(name) for name in base.manifest["files"] if name not in files} if base else {}
    contents = kept | dict(files)
    manifest = {**(base.manifest if base else {}), "format_version": FORMAT_VERSION, **sections}
    manifest["files"] = {name: _digest(content) for name, content in sorted(contents.items())}
    contents["manifest.json"] = json.dumps(manifest, indent=2, allow_nan=False).encode() + b"\n"
    # Everything is written before anything is replaced, the manifest last, so a full disk harms no model.
    with ExitStack() as staged:
        for name, content in reversed(contents.items()):
            staged.enter_context(whole_file(path / name)).write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _damaged(folder: Path, fault: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {fault}. Copy or make it again.")
