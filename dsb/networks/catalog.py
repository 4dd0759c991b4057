"""The diagnosis's networks in a model folder: weights for torch, and the same graph as ONNX for the CPU."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import nn

from dsb.networks.attribute_net import AttributeNet
from dsb.networks.attribute_net_v1 import AttributeNetV1
from dsb.networks.folded_unet import FoldedUnet
from dsb.networks.rdd_unet import RddUnet
from dsb.storage.model_folder import ModelFolder

_ARCHITECTURES: dict[str, type[nn.Module]] = {
    "screen": FoldedUnet,
    "chest": FoldedUnet,
    "attributes": AttributeNet,
    "outline": RddUnet,
}


def build_network(role: str, settings: Mapping[str, Any]) -> nn.Module:
    if role == "attributes" and "widths" in settings:
        return AttributeNetV1(**settings)
    return _ARCHITECTURES[role](**settings)


def load_network(model: ModelFolder, name: str) -> nn.Module:
    entry = model.section("networks")[name]
    network = build_network(entry["role"], entry["settings"])
    network.load_state_dict(safetensors.torch.load(model.read(f"{name}.safetensors")))
    return network.eval()


def network_files(name: str, network: nn.Module) -> dict[str, bytes]:
    """Return a network's two files. The graph is traced from the module, with batch norm folded away."""
    # Kernels are stored at half the size, and the graph is made from what is stored.
    weights = {key: (v.half() if v.ndim == 5 else v).contiguous() for key, v in network.state_dict().items()}
    network.load_state_dict(weights)
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but unlike its successor it records no source paths.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 1, 32, 32, 32),),
            graph,  # type: ignore[arg-type]
            input_names=["image"],
            dynamic_axes={"image": {0: "n", 2: "z", 3: "y", 4: "x"}},
            opset_version=17,
            dynamo=False,
        )
    return {f"{name}.safetensors": safetensors.torch.save(weights), f"{name}.onnx": graph.getvalue()}
