"""The quantization flags of `litesmith convert`, and the flags for photos, which `run` and `compare` have too."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from litesmith.execute.photo_options import RESIZES, PhotoOptions
from litesmith.quantize.options import IO_TYPES, METHODS, MODES, REPAIRS, QuantizeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Each flag is stored under the name of its field in `QuantizeOptions`, and only if it is given."""
    add = parser.add_argument_group("quantization", argument_default=argparse.SUPPRESS).add_argument
    add("--quantize", dest="mode", choices=MODES, help="make the model smaller and faster")
    add("--io-type", choices=IO_TYPES, help="the type of float inputs and outputs (default: float32)")
    add("--input-type", choices=IO_TYPES, help="as --io-type, for the inputs alone")
    add("--output-type", choices=IO_TYPES, help="as --io-type, for the outputs alone")
    add("--weight-bits", type=int, choices=(8, 4), help="for weights and dynamic (default: 8)")
    add("--block-size", type=int, metavar="N", help="a scale for each N weights of a dense layer")
    add("--per-tensor", dest="per_channel", action="store_false", help="one scale for a layer's weights")
    add("--integer-only", action="store_true", help="allow 8- and 16-bit ops, but none in float")
    add("--min-snr", type=float, metavar="DB", help="the goal: each output's signal-to-noise ratio")
    add("--min-agreement", type=float, metavar="PERCENT", help="the goal: top-1 answers equal to the float model's")
    add("--recipe", type=Path, metavar="FILE", help="take each layer's mode, and the repairs, from a file")
    add("--save-recipe", type=Path, metavar="FILE", help="write what was chosen, to edit and replay")
    add(
        "--no-repair",
        dest="skip_repairs",
        nargs="?",
        const=REPAIRS,
        type=lambda text: tuple(text.split(",")),
        metavar="STEPS",
        help=f"skip all repairs, or some of {','.join(REPAIRS)}",
    )

    add = parser.add_argument_group("calibration", argument_default=argparse.SUPPRESS).add_argument
    add("--calibration", type=Path, metavar="PATH", help="samples: an .npz, an .npy, or a folder of those or of photos")
    add("--calibration-method", choices=METHODS, help="how ranges are taken from the samples (default: min-max)")
    add("--percentile", type=float, metavar="P", help="for the percentile method (default: 99.999)")
    add("--save-statistics", type=Path, metavar="FILE", help="write what calibration measured")
    add("--statistics", type=Path, metavar="FILE", help="use saved statistics instead of calibrating")
    add("--default-range", type=_numbers(float, 2), metavar="MIN,MAX", help="for tensors that have no range")
    add_photo_arguments(parser)


def add_photo_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("samples that are photos", argument_default=argparse.SUPPRESS).add_argument
    add("--image-resize", choices=RESIZES, help="how a photo gets the input's shape (default: crop)")
    add("--image-size", type=_numbers(int, 2), metavar="H,W", help="the size of photos, where the model leaves it open")
    add(
        "--image-mean",
        type=_numbers(float),
        metavar="M[,M,M]",
        help="subtracted from pixels of 0 to 255 (default: as the model tells)",
    )
    add("--image-scale", type=_numbers(float), metavar="S[,S,S]", help="then multiplies them; 1/127.5 is allowed")


def photo_options(args: argparse.Namespace) -> PhotoOptions:
    options = PhotoOptions(**{field: getattr(args, field) for field in PhotoOptions._fields if field in args})
    options.check()
    return options


def from_args(args: argparse.Namespace) -> QuantizeOptions | None:
    """None if no quantization flag was given."""
    given = {field: getattr(args, field) for field in QuantizeOptions._fields if hasattr(args, field)}
    if not given:
        return None
    options = QuantizeOptions(**given)
    options.check()
    return options


def _numbers(kind: Callable[[float], float], count: int | None = None) -> Callable[[str], tuple[float, ...]]:
    def parse(text: str) -> tuple[float, ...]:
        try:
            fractions = [part.partition("/") for part in text.split(",")]
            numbers = tuple(kind(float(top) / float(bottom or 1)) for top, _, bottom in fractions)
        except (ValueError, ArithmeticError):
            numbers = ()
        if not numbers or count not in (None, len(numbers)):
            raise argparse.ArgumentTypeError(f"expected {count or 'some'} numbers with commas between, not '{text}'")
        return numbers

    return parse
