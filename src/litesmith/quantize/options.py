"""Everything that a user can ask of quantization."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import UsageError
from litesmith.option_schema import CALIBRATION, QUANTIZATION, Flag, check_choices, numbers
from litesmith.samples.options import SampleFile

if TYPE_CHECKING:
    from litesmith.samples.reading import SampleSource

Mode: TypeAlias = Literal["fp16", "weights", "dynamic", "int8", "int16x8", "auto"]
IoType: TypeAlias = Literal["float32", "int8", "uint8", "int16"]
Method: TypeAlias = Literal["min-max", "average-min-max", "percentile", "mse", "mse-max-frequency", "mse-symmetric"]
Repair: TypeAlias = Literal["masks", "ignored-ranges", "forms", "equalize", "headroom", "outliers", "bias", "rounding"]
FilePath: TypeAlias = Path | str | os.PathLike[str]

MODES: tuple[Mode, ...] = get_args(Mode)
METHODS: tuple[Method, ...] = get_args(Method)
REPAIRS: tuple[Repair, ...] = get_args(Repair)
STATIC_MODES = ("int8", "int16x8", "auto")
BLOCK_MULTIPLE = 32


class QuantizeOptions(NamedTuple):
    """How to quantize."""

    # With no `mode`, the recipe gives it.
    mode: Annotated[Mode | None, Flag(QUANTIZATION, "make the model smaller and faster", keyword="quantize")] = None
    recipe: Annotated[FilePath | None, Flag(QUANTIZATION, "take each layer's mode, and the repairs, from a file")] = (
        None
    )
    io_type: Annotated[IoType, Flag(QUANTIZATION, "the type of float inputs and outputs")] = "float32"
    input_type: Annotated[IoType | None, Flag(QUANTIZATION, "as --io-type, for the inputs alone")] = None
    output_type: Annotated[IoType | None, Flag(QUANTIZATION, "as --io-type, for the outputs alone")] = None
    weight_bits: Annotated[Literal[8, 4], Flag(QUANTIZATION, "for the modes weights and dynamic")] = 8
    block_size: Annotated[int | None, Flag(QUANTIZATION, "a scale for each N weights of a dense layer")] = None
    per_channel: Annotated[bool, Flag(QUANTIZATION, "one scale for a layer's weights", "--per-tensor")] = True
    skip_repairs: Annotated[
        tuple[Repair, ...],
        Flag(QUANTIZATION, "skip these repairs, or all", "--no-repair", "STEPS", lambda text: text.split(","), REPAIRS),
    ] = ()
    min_snr: Annotated[float | None, Flag(QUANTIZATION, "the goal: each output's SNR", metavar="DB")] = None
    min_agreement: Annotated[
        float | None, Flag(QUANTIZATION, "the goal: top-1 answers equal to the float model's", metavar="PERCENT")
    ] = None
    max_accuracy_drop: Annotated[
        float | None, Flag(QUANTIZATION, "the goal: the points of accuracy that --eval may lose", metavar="POINTS")
    ] = None
    integer_only: Annotated[bool, Flag(QUANTIZATION, "allow 8- and 16-bit ops, but none in float")] = False
    save_recipe: Annotated[FilePath | None, Flag(QUANTIZATION, "write what was chosen, to edit and replay")] = None

    calibration: Annotated[
        SampleSource | None,
        Flag(
            CALIBRATION,
            "samples: an .npz, an .npy, a table, or a folder of those, of photos or of recordings; or a text",
            metavar="[SIGNATURE=]PATH",
            parse=SampleFile.parse,
            repeats=True,
        ),
    ] = None
    calibration_method: Annotated[Method, Flag(CALIBRATION, "how ranges are taken from the samples")] = "min-max"
    percentile: Annotated[float, Flag(CALIBRATION, "for the percentile method", metavar="P")] = 99.999
    statistics: Annotated[FilePath | None, Flag(CALIBRATION, "use saved statistics instead of calibrating")] = None
    save_statistics: Annotated[FilePath | None, Flag(CALIBRATION, "write what calibration measured")] = None
    default_range: Annotated[
        tuple[float, float] | None,
        Flag(CALIBRATION, "for tensors that have no range", metavar="MIN,MAX", parse=numbers(float, 2)),
    ] = None

    @property
    def is_static(self) -> bool:
        """Whether activations may become integers. A recipe may ask for that in any layer."""
        return self.mode in STATIC_MODES or self.recipe is not None

    @property
    def io_types(self) -> tuple[IoType, IoType]:
        """The types of the model's inputs and of its outputs."""
        return self.input_type or self.io_type, self.output_type or self.io_type

    def check(self, *, is_language_model: bool = False) -> None:
        """Raises if the options make no sense, alone or together."""
        if self.mode is None and self.recipe is None:
            raise UsageError("the quantization options need a mode", hint=f"add --quantize {'|'.join(MODES)}")
        check_choices(self)
        for is_wrong, message in self._rules(is_language_model):
            if is_wrong:
                raise UsageError(message)

    def _rules(self, is_language_model: bool) -> list[tuple[bool, str]]:
        low, high = self.default_range or (0, 1)
        has_ranges = self.calibration is not None or self.statistics is not None
        packs_weights = self.weight_bits != 8 or self.block_size is not None
        return [
            (
                self.io_types != ("float32", "float32") and not self.is_static,
                "an integer --io-type needs --quantize int8, int16x8 or auto",
            ),
            (self.integer_only and not self.is_static, "--integer-only needs --quantize int8, int16x8 or auto"),
            (
                packs_weights and self.mode not in ("weights", "dynamic"),
                "--weight-bits and --block-size need --quantize weights or dynamic",
            ),
            (
                self.block_size is not None and (self.block_size <= 0 or self.block_size % BLOCK_MULTIPLE != 0),
                f"--block-size must be a multiple of {BLOCK_MULTIPLE}",
            ),
            (
                self.mode == "auto" and self.calibration is None and self.recipe is None and not is_language_model,
                "--quantize auto measures the model, so it needs samples: add --calibration",
            ),
            (self.save_statistics is not None and not has_ranges, "--save-statistics needs --calibration"),
            (not 50 < self.percentile <= 100, "--percentile must be above 50 and at most 100"),
            (not 0 <= (self.min_agreement or 0) <= 100, "--min-agreement is in per cent, from 0 to 100"),
            (not 0 <= (self.max_accuracy_drop or 0) <= 100, "--max-accuracy-drop is in points, from 0 to 100"),
            (not math.isfinite(self.min_snr or 0), "--min-snr must be a finite number of decibels"),
            (not -math.inf < low < high < math.inf, "--default-range must be MIN,MAX with MIN below MAX"),
        ]
