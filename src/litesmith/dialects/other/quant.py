"""The quant dialect, which upstream has called `quantfork` and `quantization` too."""

from __future__ import annotations

from litesmith.dialects.common import ReturnsOperand, named
from litesmith.ir import Attr, Declared, Dense


class Statistics(ReturnsOperand):
    """Passes `x` on, and records its `[min, max]`: of the whole tensor, and perhaps at each index of an axis."""

    layer_stats = Attr[Dense](name="layerStats")
    axis_stats = Attr[Dense | None](None, name="axisStats")
    axis = Attr[int | None](None)
    is_foldable = False

    def verify(self) -> None:
        if self.layer_stats.shape != (2,):
            raise self.invalid("layerStats must have shape [2]")
        if self.axis_stats is not None and (self.axis is None or self.axis_stats.shape[1:] != (2,)):
            raise self.invalid("axisStats must have shape [N, 2], and needs an axis")


class Cast(ReturnsOperand, Declared):
    """A cast that its types define: the interpreter dequantizes the operand and quantizes the result."""

    is_foldable = False


class QuantizeCast(Cast):
    pass


class DequantizeCast(Cast):
    pass


class StorageCast(Cast):
    """A cast between a quantized type and the plain integers that store it."""

    takes_quantized = True


for _dialect in ("quantfork", "quantization", "quant"):
    for _name, _kind in {
        "stats": Statistics,
        "qcast": QuantizeCast,
        "dcast": DequantizeCast,
        "scast": StorageCast,
    }.items():
        named(f"{_dialect}.{_name}", _kind)
