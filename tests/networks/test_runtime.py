import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from dsb import InputError
from dsb.networks.catalog import build_network, network_files
from dsb.networks.runtime import open_runtime
from dsb.networks.torch_runtime import TorchRuntime
from dsb.preprocess.chest import prepare
from dsb.scan.grid import Grid
from dsb.scan.phantom import PhantomNodule, phantom_scan
from dsb.storage.model_folder import ModelFolder, write_model

MODEL = ModelFolder.open()


@pytest.fixture(scope="module")
def cube():
    return prepare(phantom_scan((3, 2, 2)), Grid.around(PhantomNodule().center_lps_mm, 48, 1.0))[None]


@pytest.mark.parametrize("name", MODEL.section("networks"))
def test_the_graph_and_the_torch_weights_are_the_same_network(name, cube):
    graph = open_runtime(MODEL, "cpu", precision="float32").run(name, cube)
    assert graph == pytest.approx(TorchRuntime(MODEL, "cpu", "float32").run(name, cube), abs=5e-3)


def test_the_attribute_networks_of_format_1_still_load(tmp_path, cube):
    entry = {"role": "attributes", "settings": {"widths": [16, 32, 64, 128], "activation": "leaky"}}
    network = build_network(**entry)
    stored = {"centre": (16, 1, 1, 1), "trunk.6.0.weight": (64, 64, 3, 3, 3), "head.2.weight": (8, 128)}
    assert {name: network.state_dict()[name].shape for name in stored} == stored
    write_model(tmp_path, {"format_version": 1, "networks": {"old": entry}}, network_files("old", network))
    model = ModelFolder.open(tmp_path)
    graph = open_runtime(model, "cpu", precision="float32").run("old", cube)
    assert graph == pytest.approx(TorchRuntime(model, "cpu", "float32").run("old", cube), abs=5e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_a_missing_device_is_refused():
    with pytest.raises(InputError, match="--device cpu"):
        open_runtime(MODEL, "cuda")


def test_a_diagnosis_imports_neither_torch_nor_anything_that_reports_usage():
    program = (
        "import sys; from dsb import Pipeline; from dsb.scan.phantom import phantom_scan;"
        "Pipeline.load(device='cpu').diagnose(phantom_scan((3, 2, 2))); print(*sys.modules)"
    )
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"torch", "scipy", "sklearn", "openvino_telemetry"} & set(modules.split())


def test_a_cpu_held_to_avx2_runs_in_float32():
    program = (
        "from dsb import Pipeline; from dsb.scan.phantom import phantom_scan;"
        "print(Pipeline.load(device='cpu').diagnose(phantom_scan((3, 2, 2))).model.precision)"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "float32\n"


def test_outputs_do_not_depend_on_the_rest_of_the_batch(cube):
    runtime = open_runtime(MODEL, "cpu")
    first, second = (
        runtime.run("attributes-1", np.concatenate([cube, other]))[0] for other in (cube, 1 - cube)
    )
    assert (first == second).all()
