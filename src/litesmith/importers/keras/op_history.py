"""What `keras.ops` computed in other releases than the one that `ops` follows.

A model was trained under the release that saved it, with that release's mistakes. A mistake that all back ends shared
is followed. One of a single back end is refused, since a file does not record its back end.
"""

from __future__ import annotations

from collections.abc import Callable

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import Config, Version
from litesmith.importers.keras.tensor import Tensor

_REFLECTING = ("mirror", "reflect")
_MENDED: dict[str, list[tuple[tuple[int, int], Callable[[Config], bool]]]] = {
    "argpartition": [((3, 16), lambda options: True)],
    "correlate": [((3, 16), lambda options: options.get("mode", "valid") != "valid")],
    "elastic_transform": [((3, 16), lambda options: True)],
    "gaussian_blur": [
        ((3, 16), lambda options: any(len(set(options.get(key) or ())) > 1 for key in ("kernel_size", "sigma")))
    ],
    "map_coordinates": [
        ((3, 11), lambda options: options.get("fill_mode", "constant") == "constant"),
        ((3, 16), lambda options: options.get("fill_mode") in _REFLECTING),
    ],
    "nextafter": [((3, 16), lambda options: True)],
}
"""For an operation, each release that mended it on TensorFlow, and the options that were affected until then."""

_RENAMED_OPTIONS = {"threshold": {"threshold_value": "threshold", "value": "default_value"}}


def options_as_saved(name: str, version: Version, options: Config) -> Config:
    """The options with which `ops` computes what this release did. Raises if there are none."""
    for mended, is_affected in _MENDED.get(name, ()):
        if version < mended and is_affected(options):
            raise ConversionError(
                f"before Keras {mended[0]}.{mended[1]}, this call of {name} gave other results on TensorFlow",
                hint="convert the model's export, or load it with a newer Keras, test it and save it again",
            )
    if name == "quantile" and options.get("method", "linear") != "linear":
        if version >= (3, 17):
            raise ConversionError("some releases of Keras ignore the method of a quantile", hint="use percentile")
        return options | {"method": "linear"}  # Keras records it, but does not pass it on.
    return {_RENAMED_OPTIONS.get(name, {}).get(key, key): value for key, value in options.items()}


def function_as_saved(function: Callable[..., Tensor], version: Version) -> Callable[..., Tensor]:
    return _sparsemax_before_3_16 if function is ops.sparsemax and version < (3, 16) else function


def _sparsemax_before_3_16(x: Tensor, axis: int = -1) -> Tensor:
    """Its threshold adds up the running sums of the largest logits, where it should add up those logits."""
    descending = -ops.sort(-x, axis)
    totals, counts = (
        ops.cumsum(descending, axis),
        ops.along_axes(ops.cast(ops.arange(x.size(axis)) + 1, x.dtype), x, axis),
    )
    is_kept = descending - (totals - 1) / counts > 0
    return ops.maximum(x - (ops.sum(ops.where(is_kept, totals, 0), axis, True) - 1) / ops.sum(is_kept, axis, True), 0)
