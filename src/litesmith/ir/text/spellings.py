"""What the reader and the writer of MLIR text have to agree on."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.ir.attributes import SymbolRef
from litesmith.ir.types import Type

FORMAT_VERSION = 1
FORMAT_COMMENT = "// litesmith MLIR text, format "

TENSOR_PROTO_PREFIX = b"tftensor$"

HLO_LISTS = frozenset({
    "base_dilations", "broadcast_dimensions", "broadcast_sizes", "dimensions", "edge_padding_high", "edge_padding_low",
    "fft_length", "interior_padding", "known_expanding_dimensions", "known_nonexpanding_dimensions", "lhs_dilation",
    "limit_indices", "permutation", "rhs_dilation", "slice_sizes", "start_indices", "strides", "window_dilations",
    "window_dimensions", "window_reversal", "window_strides",
})  # fmt: skip
"""Attributes that stablehlo spells `array<i64: ...>` and mhlo `dense<[...]>`. Both are read as a `DenseArray`."""

CONVOLUTION_ROLES = (
    ("input", {"b": "batch", "f": "feature"}),
    ("kernel", {"i": "input_feature", "o": "output_feature"}),
    ("output", {"b": "batch", "f": "feature"}),
)
"""The letters of `[b, 0, f]x[0, i, o]->[b, 0, f]`, and the fields such as `input_batch_dimension` that they set."""


class FunctionType(NamedTuple):
    """`(tensor<f32>) -> tensor<f32>`. Only a function without a body keeps one, as its `function_type`."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


class ConstBytes(bytes):
    """`#tfl<const_bytes : "0x01">`"""

    __slots__ = ()


class FunctionRef(SymbolRef):
    """`#tf_type.func<@name, {...}>`, or `#tf_type.func<"", {}>` for no function."""

    attrs: dict[str, Any]

    def __new__(cls, name: str, attrs: dict[str, Any]) -> FunctionRef:
        self = super().__new__(cls, name)
        self.attrs = attrs
        return self
