"""LiteRT's GPU accelerator, on a graphics card or on a software Vulkan device."""

from __future__ import annotations

from pathlib import Path

from litesmith.dialects.tfl import TflBuilder
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Function, Module, Return, Type, dtypes
from litesmith.runtime.devices import Device, DeviceUnavailable
from litesmith.runtime.litert import LiteRT, LiteRTError
from litesmith.runtime.runners import LiteRTRunner, Runner

_MOST_START_SECONDS = 120


class _GpuRunner(LiteRTRunner):
    least_timeout = 900  # The first run waits for the shaders, which a software device may compile for minutes.


class Gpu(Device):
    """Runs a file in float32, and with no op left to the CPU."""

    name = "LiteRT's GPU accelerator"
    tolerance = 1e-3  # WebGPU and Vulkan allow a sine or a cosine an absolute error of 2**-11.

    def __init__(self) -> None:
        self._runtime = LiteRT("litesmith.runtime.gpu_worker")
        self._runtime.load(_smallest_model())
        self._is_present: bool | None = None

    def load(self, path: Path, module: Module) -> Runner:
        if self._is_present is None:
            try:
                self._runtime.allocate(_MOST_START_SECONDS)
                self._is_present = True
            except LiteRTError:
                self._is_present = False
        if not self._is_present:
            raise DeviceUnavailable("LiteRT finds no GPU here; a software Vulkan device serves (docs/gpu.md)")
        if self._runtime.is_busy:  # With inputs that the reference rejected, for the file before.
            self._runtime.close()
        self._runtime.load(path)
        return _GpuRunner(self._runtime)

    def close(self) -> None:
        self._runtime.close()


def _smallest_model() -> bytes:
    """A file that every GPU takes, so that a failure to load it means that there is none."""
    b = TflBuilder(Block())
    b.create(Return, [b.abs(b.block.add_argument(Type.of(dtypes.F32, (1, 4))))])
    return tflite_bytes(Module.create([Function.create("main", b.block)]))
