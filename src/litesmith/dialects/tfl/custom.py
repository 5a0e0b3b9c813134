"""Operators that are not built into the runtime."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np

from litesmith.dialects.common import detection, shape_of_rank
from litesmith.dialects.kernels.convolution import convolve_transposed
from litesmith.dialects.kernels.window import Window
from litesmith.formats.tflite.flatbuffer import DamagedError
from litesmith.ir import Array, Attr, Effect, Operand, Shape, Value, dims
from litesmith.ir.attributes import string_bytes
from litesmith.ir.builtin import UnknownOp

FLEX_PREFIX = "Flex"


class Custom(UnknownOp, name="tfl.custom"):
    """Runs the kernel that the application registers as `custom_code`, or a TensorFlow kernel through Flex.

    An op whose code is in `STOCK` is made as that subclass, and so has a shape rule and a meaning. If that kernel does
    not take its operands, the op can only be meant for another kernel of the same name, and stays opaque.
    """

    custom_code = Attr[str]()
    custom_option = Attr(b"", spelling="tfl<const_bytes>")
    has_stock_kernel: ClassVar[bool] = False  # Whether LiteRT runs it with nothing registered.

    def __new__(cls, operands: Iterable[Value] = (), attrs: dict[str, Any] | None = None, *_: Any, **__: Any) -> Self:
        code = (attrs or {}).get("custom_code")
        stock = STOCK.get(code) if isinstance(code, str) else None
        return cast(Self, super().__new__(stock if stock and stock.takes(operands) else cls))

    @property
    def option_bytes(self) -> bytes:
        """`custom_option`, which MLIR text may spell as a plain string."""
        return string_bytes(self.custom_option)

    @property
    def is_flex(self) -> bool:
        return self.custom_code.startswith(FLEX_PREFIX)


class StockCustom(Custom):
    """A custom op that LiteRT has a kernel for."""

    has_stock_kernel = True

    @staticmethod
    def takes(operands: Iterable[Value]) -> bool:
        """Whether the kernel takes operands of these element types."""
        return True

    @property
    def effect(self) -> Effect:
        return Effect.NONE


class DetectionPostProcess(detection.DetectionPostProcess, StockCustom):
    @property
    def options(self) -> Mapping[str, Any]:
        from litesmith.formats.tflite.custom_options import map_in

        try:
            return map_in(self.option_bytes)
        except DamagedError as error:
            raise self.invalid(f"cannot be read: {error}") from error


class Convolution2DTransposeBias(StockCustom):
    """MediaPipe's transposed convolution, which XNNPACK runs. The filter is [outputs, height, width, channels]."""

    x = Operand(0, rank=4)
    filter = Operand(1, rank=4)
    bias = Operand(2, rank=1)

    @staticmethod
    def takes(operands: Iterable[Value]) -> bool:
        return not any(value.dtype.is_integer for value in operands)

    def window_of(self, size: Shape) -> Window:
        """The options are a C struct: the padding (1 is SAME, 2 is VALID), and the strides across and down."""
        padding, across, down = struct.unpack_from("<3i", self.option_bytes.ljust(12, b"\0"))
        if padding not in (1, 2) or min(across, down) < 1:
            raise self.invalid("requires a padding and two positive strides as its options")
        return Window(size, (down, across), (1, 1), "SAME" if padding == 1 else "VALID")

    def spread_shape(self, x: Shape, filter: Shape) -> Shape:
        window = self.window_of(filter[1:3])
        axes = zip(x[1:3], window.strides, window.size, strict=True)
        sizes = (n * stride + (0 if window.padding == "SAME" else size - stride) for n, stride, size in axes)
        return (x[0], *sizes, filter[0])

    def infer_shape(self) -> Shape:
        return self.spread_shape(shape_of_rank(self.x, 4), shape_of_rank(self.filter, 4))

    def evaluate(self, x: Array, filter: Array, bias: Array) -> Array:
        sizes = list(map(dims.static, self.spread_shape(x.shape, filter.shape)))
        spread = convolve_transposed(x, filter.transpose(1, 2, 0, 3), self.window_of(filter.shape[1:3]), sizes)
        return np.asarray(spread + bias)


STOCK: dict[str, type[StockCustom]] = {
    detection.DETECTION_POST_PROCESS: DetectionPostProcess,
    "Convolution2DTransposeBias": Convolution2DTransposeBias,
}
