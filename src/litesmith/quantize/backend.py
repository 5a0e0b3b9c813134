"""What the quantizer needs of each output form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from litesmith.ir import Module
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Findings, LayerNoise
from litesmith.quantize.options import QuantizeOptions
from litesmith.quantize.statistics_file import Entry, StatisticsFile
from litesmith.runtime.calls import Call, Outputs
from litesmith.verify.accuracy import Evaluation


class Executable(Protocol):
    """A model that is ready to run in its runtime."""

    size: int | None = None  # Of its file.
    latency: float | None = None  # In seconds, once it has run, if the runtime is the one that users run.

    def run(self, calls: Sequence[Call]) -> Outputs:
        """Runs the calls in order, from a fresh state."""


class Backend(Protocol):
    """Quantizes one float module for one output form. `Quantizer` calls its methods in the order given here."""

    options: QuantizeOptions
    float_module: Module
    needs_statistics: bool  # Whether calibration is of any use.
    needs_ranges: bool  # Whether some activations are to be integers.

    def restore(self, file: StatisticsFile) -> int:
        """Takes stored statistics, and returns the number of tensors that they lack."""

    def calibrate(self, data: CalibrationData) -> None:
        """Measures the tensors that have no statistics yet."""

    def build(self, calls: Sequence[Call], evaluation: Evaluation | None = None) -> Module:
        """The quantized module. Where there is a choice, the candidates are compared on `calls` and by accuracy."""

    def narrow_weights(self, saving: int, room: int | None, calls: Sequence[Call]) -> Module | None:
        """The last module, less `saving` bytes by 4-bit weights; None if no other layer can take them.

        The layers are ranked on `calls`. With its weights unpacked, each has to run in `room` bytes.
        """
        return None

    def describe(self) -> Findings:
        """What `build` did."""

    def load(self, module: Module, file: Path | None = None) -> Executable:
        """`file` is the module's `.tflite` file, if it has been written."""

    def generated_count(self) -> int:
        """How many inputs the guard can afford to generate for each signature."""

    def can_cross_validate(self) -> bool:
        """Whether the model is small enough to be quantized again for each of the guard's folds."""

    def requantize(self, calls: Sequence[Call]) -> Module:
        """The module that `build`'s choices give after calibration on `calls` alone."""

    def layer_noise(self, call: Call) -> list[LayerNoise]:
        """The noise that each layer's own rounding adds."""

    def advice(self, findings: Findings) -> str:
        """What to try when the guard refuses the model for its accuracy."""

    def measured_tensors(self) -> tuple[list[Entry], str]:
        """The statistics to save, and a digest of the graph that they belong to."""

    def save(self, debug_calls: Callable[[], list[Call]]) -> None:
        """Writes the files that only this back end has, if the user asked for them."""

    def close(self) -> None:
        """Removes its temporary files."""
