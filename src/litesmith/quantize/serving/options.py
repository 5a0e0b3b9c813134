"""What a user can ask of a quantized SavedModel, besides `QuantizeOptions`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeAlias

from litesmith.errors import UsageError
from litesmith.option_schema import SERVING, Flag, check_choices, options_of
from litesmith.quantize.options import QuantizeOptions

# These two are spelled as the passes' options are.
OpSet: TypeAlias = Literal["TF", "XLA", "UNIFORM_QUANTIZED", "STABLEHLO"]
Scheme: TypeAlias = Literal["ptq", "drq", "weight_only"]
Debugger: TypeAlias = Literal["whole_model", "int_per_layer", "float_per_layer"]

OpSetName: TypeAlias = Literal["tf", "xla", "uniform", "stablehlo"]
LayerOp: TypeAlias = Literal["Conv2D", "DepthwiseConv2dNative", "Conv3D", "MatMul", "BatchMatMul", "Einsum", "Gather"]

OP_SETS: dict[str, OpSet] = {"tf": "TF", "xla": "XLA", "uniform": "UNIFORM_QUANTIZED", "stablehlo": "STABLEHLO"}
SCHEMES: dict[str | None, Scheme] = {"int8": "ptq", "dynamic": "drq", "weights": "weight_only"}
LEAST_WEIGHTS = 1024

_LACKING = {"uniform": "weights", "stablehlo": "dynamic"}
_ONLY_FOR_TFLITE = "recipe save_recipe io_type input_type output_type weight_bits block_size integer_only"


class ServingOptions(NamedTuple):
    op_set: OpSetName = "xla"
    skip_layers: Annotated[
        tuple[str, ...], Flag(SERVING, "leave the layers with matching names in float", "--skip-layer", "REGEX")
    ] = ()
    skip_ops: Annotated[tuple[LayerOp, ...], Flag(SERVING, "leave such ops in float", "--skip-op")] = ()
    # By default 0 for a static range, and else `LEAST_WEIGHTS`.
    min_weights: Annotated[int | None, Flag(SERVING, "leave layers with fewer weights in float")] = None
    dump_tensors: Annotated[
        Path | None, Flag(SERVING, "record each layer in both forms, for `compare DIR`", metavar="DIR")
    ] = None
    debugger: Annotated[
        Literal["whole-model", "int-per-layer", "float-per-layer"], Flag(SERVING, "what each recorded layer is fed")
    ] = "float-per-layer"

    def check(self, quantize: QuantizeOptions) -> None:
        """Raises if the options make no sense, alone or together."""
        quantize.check()
        modes = [mode for mode in SCHEMES if mode and mode != _LACKING.get(self.op_set)]
        for option in options_of(QuantizeOptions):
            if option.field in _ONLY_FOR_TFLITE.split() and getattr(quantize, option.field) != option.default:
                raise UsageError(f"{option.flag.name} is for .tflite files, not for a SavedModel or a GraphDef")
        check_choices(self)
        if quantize.mode not in modes:
            message = f"with --op-set {self.op_set}, --quantize cannot be {quantize.mode!r}"
            raise UsageError(message, hint=f"choose from {', '.join(modes)}")
        for pattern in self.skip_layers:
            compiled(pattern)


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"{pattern!r} is no regular expression: {error}") from None
