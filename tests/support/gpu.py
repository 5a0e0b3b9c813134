"""LiteRT's GPU accelerator for tests, which skip where there is none."""

import atexit
import functools
import math
import os
import tempfile
from pathlib import Path

import pytest

from litesmith.driver.on_target import check_on_device, start_device
from litesmith.exporters.tflite import tflite_bytes
from support.rules import build


@functools.cache
def _device():
    device = start_device("gpu")
    atexit.register(device.close)
    return device


def on_gpu(module):
    """The verdict on a tfl module as it is. All tests of a process share one device."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(tflite_bytes(module))
        return check_on_device(_device(), module, path, {}).verdict


def in_float16(model, inputs):
    """The outputs of a file at the accelerator's default precision, which is a phone's."""
    from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator

    compiled, key = CompiledModel.from_buffer(model, HardwareAccelerator.GPU), "serving_default"
    details = compiled.get_output_tensor_details(key)
    given = {name: compiled.create_input_buffer_by_name(key, name) for name in inputs}
    taken = {name: compiled.create_output_buffer_by_name(key, name) for name in details}
    for name, buffer in given.items():
        buffer.write(inputs[name])
    compiled.run_by_name(key, given, taken)
    return {name: taken[name].read(math.prod(x["shape"]), "float32").reshape(x["shape"]) for name, x in details.items()}


@functools.cache
def has_gpu():
    found = on_gpu(build(lambda g: g.neg(g.input(1, 4)))).status != "skipped"
    assert found or not os.environ.get("LITESMITH_REQUIRE_GPU"), "LiteRT finds no GPU"
    return found


def require_gpu():
    if not has_gpu():
        pytest.skip("LiteRT finds no GPU; docs/gpu.md shows how to install a software one")
