"""What a user can ask of a quantized SavedModel, besides `QuantizeOptions`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import UsageError
from litesmith.quantize.options import QuantizeOptions

# These two are spelled as the passes' options are.
OpSet: TypeAlias = Literal["TF", "XLA", "UNIFORM_QUANTIZED", "STABLEHLO"]
Scheme: TypeAlias = Literal["ptq", "drq", "weight_only"]
Debugger: TypeAlias = Literal["whole_model", "int_per_layer", "float_per_layer"]

OP_SETS: dict[str, OpSet] = {"tf": "TF", "xla": "XLA", "uniform": "UNIFORM_QUANTIZED", "stablehlo": "STABLEHLO"}
SCHEMES: dict[str | None, Scheme] = {"int8": "ptq", "dynamic": "drq", "weights": "weight_only"}
DEBUGGERS = tuple(name.replace("_", "-") for name in get_args(Debugger))
LAYER_OPS = ("Conv2D", "DepthwiseConv2dNative", "Conv3D", "MatMul", "BatchMatMul", "Einsum", "Gather")
LEAST_WEIGHTS = 1024

_LACKING = {"uniform": "weights", "stablehlo": "dynamic"}
_ONLY_FOR_TFLITE = {
    "recipe": "--recipe",
    "save_recipe": "--save-recipe",
    "io_type": "--io-type",
    "input_type": "--input-type",
    "output_type": "--output-type",
    "weight_bits": "--weight-bits",
    "block_size": "--block-size",
    "integer_only": "--integer-only",
}


class ServingOptions(NamedTuple):
    op_set: str = "xla"
    skip_layers: tuple[str, ...] = ()  # Regular expressions, searched for in a layer's name.
    skip_ops: tuple[str, ...] = ()
    min_weights: int | None = None  # By default 0 for a static range, and else `LEAST_WEIGHTS`.
    dump_tensors: Path | None = None
    debugger: str = "float-per-layer"

    def check(self, quantize: QuantizeOptions) -> None:
        """Raises if the options make no sense, alone or together."""
        quantize.check()
        modes = [mode for mode in SCHEMES if mode and mode != _LACKING.get(self.op_set)]
        for field, flag in _ONLY_FOR_TFLITE.items():
            if getattr(quantize, field) != QuantizeOptions._field_defaults[field]:
                raise UsageError(f"{flag} is for .tflite files, not for a SavedModel or a GraphDef")
        for what, given, choices in (
            ("--op-set", self.op_set, tuple(OP_SETS)),
            (f"with --op-set {self.op_set}, --quantize", quantize.mode, modes),
            ("--debugger", self.debugger, DEBUGGERS),
            *(("--skip-op", op, LAYER_OPS) for op in self.skip_ops),
        ):
            if given not in choices:
                raise UsageError(f"{what} cannot be {given!r}", hint=f"choose from {', '.join(choices)}")
        for pattern in self.skip_layers:
            compiled(pattern)


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"{pattern!r} is no regular expression: {error}") from None
