"""Everything that a user can ask of quantization."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import UsageError

if TYPE_CHECKING:
    from litesmith.execute.samples import SampleSource

Mode: TypeAlias = Literal["fp16", "weights", "dynamic", "int8", "int16x8", "auto"]
IoType: TypeAlias = Literal["float32", "int8", "uint8", "int16"]
Method: TypeAlias = Literal["min-max", "average-min-max", "percentile", "mse", "mse-max-frequency", "mse-symmetric"]
Repair: TypeAlias = Literal["masks", "ignored-ranges", "forms", "equalize", "headroom", "outliers", "bias", "rounding"]
FilePath: TypeAlias = "str | os.PathLike[str]"

MODES: tuple[Mode, ...] = get_args(Mode)
IO_TYPES: tuple[IoType, ...] = get_args(IoType)
METHODS: tuple[Method, ...] = get_args(Method)
REPAIRS: tuple[Repair, ...] = get_args(Repair)
STATIC_MODES = ("int8", "int16x8", "auto")
BLOCK_MULTIPLE = 32


class QuantizeOptions(NamedTuple):
    """How to quantize. Each field is a flag of `litesmith convert` and a keyword of `litesmith.convert`."""

    # What to make. With no `mode`, the recipe gives it.
    mode: Mode | None = None
    recipe: FilePath | None = None
    io_type: IoType = "float32"
    input_type: IoType | None = None
    output_type: IoType | None = None
    weight_bits: int = 8
    block_size: int | None = None
    per_channel: bool = True
    skip_repairs: tuple[Repair, ...] = ()

    # What to reach.
    min_snr: float | None = None
    min_agreement: float | None = None  # In per cent.
    integer_only: bool = False

    # Where ranges come from.
    calibration: SampleSource | None = None
    calibration_method: Method = "min-max"
    percentile: float = 99.999
    statistics: FilePath | None = None
    default_range: tuple[float, float] | None = None

    # What else to write.
    save_recipe: FilePath | None = None
    save_statistics: FilePath | None = None

    @property
    def is_static(self) -> bool:
        """Whether activations may become integers. A recipe may ask for that in any layer."""
        return self.mode in STATIC_MODES or self.recipe is not None

    @property
    def edge_types(self) -> tuple[IoType, IoType]:
        """The types of the model's inputs and of its outputs."""
        return self.input_type or self.io_type, self.output_type or self.io_type

    def check(self) -> None:
        """Raises if the options make no sense, alone or together."""
        if self.mode is None and self.recipe is None:
            raise UsageError("the quantization options need a mode", hint=f"add --quantize {'|'.join(MODES)}")
        _require_among("--quantize", self.mode or "auto", MODES)
        _require_among("--calibration-method", self.calibration_method, METHODS)
        _require_among("--weight-bits", self.weight_bits, (4, 8))
        for edge in self.edge_types:
            _require_among("--io-type", edge, IO_TYPES)
        for repair in self.skip_repairs:
            _require_among("--no-repair", repair, REPAIRS)
        for is_wrong, message in self._rules():
            if is_wrong:
                raise UsageError(message)

    def _rules(self) -> list[tuple[bool, str]]:
        low, high = self.default_range or (0, 1)
        has_ranges = self.calibration is not None or self.statistics is not None
        packs_weights = self.weight_bits != 8 or self.block_size is not None
        return [
            (
                self.edge_types != ("float32", "float32") and not self.is_static,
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
                self.mode == "auto" and self.calibration is None and self.recipe is None,
                "--quantize auto measures the model, so it needs samples: add --calibration",
            ),
            (self.save_statistics is not None and not has_ranges, "--save-statistics needs --calibration"),
            (not 50 < self.percentile <= 100, "--percentile must be above 50 and at most 100"),
            (not 0 <= (self.min_agreement or 0) <= 100, "--min-agreement is in per cent, from 0 to 100"),
            (not math.isfinite(self.min_snr or 0), "--min-snr must be a finite number of decibels"),
            (not -math.inf < low < high < math.inf, "--default-range must be MIN,MAX with MIN below MAX"),
        ]


def _require_among(flag: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{flag} cannot be {value!r}", hint=f"choose from {', '.join(map(str, choices))}")
