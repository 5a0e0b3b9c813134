"""XLA's convolution, matrix product, gather and scatter as tf ops. A product may be wider than its operands."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.common import TypedByAttr
from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes, GeneralConvolution
from litesmith.dialects.nodedef.axes import decode_axes, decode_windows
from litesmith.ir import Array, Attr, Block, Module, Op, Operand, Shape
from litesmith.ir.attributes import Struct, SymbolRef


class XlaProduct(TypedByAttr):
    lhs = Operand(0)
    rhs = Operand(1)
    dimension_numbers = Attr[str | bytes]()
    precision_config = Attr("")
    dtype_attr = "preferred_element_type"


class XlaDotV2(XlaProduct, name="tf.XlaDotV2"):
    @property
    def axes(self) -> DotAxes:
        return decode_axes(DotAxes, "XlaDotDimensions", self.dimension_numbers)

    def infer_shape(self) -> Shape:
        return self.axes.shape(self.lhs.shape, self.rhs.shape)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return self.axes.multiply(lhs, rhs)


class XlaConvV2(XlaProduct, name="tf.XlaConvV2"):
    window_strides = Operand(2, rank=1)
    padding = Operand(3, rank=2)
    lhs_dilation = Operand(4, rank=1)
    rhs_dilation = Operand(5, rank=1)
    feature_group_count = Operand(6, rank=0)
    batch_group_count = Attr(1, choices=(1,), what="batch group")

    def geometry(self, operands: Sequence[Array]) -> GeneralConvolution:
        axes = decode_axes(ConvolutionAxes, "XlaConvolutionDimensions", self.dimension_numbers)
        strides, pads, spread, dilations = (tuple(array.tolist()) for array in operands[:4])
        return GeneralConvolution(axes, strides, tuple((low, high) for low, high in pads), spread, dilations)

    def infer_shape(self) -> Shape:
        return self.geometry([value.array for value in self.operands[2:]]).shape(self.lhs.shape, self.rhs.shape)

    def evaluate(self, lhs: Array, rhs: Array, *others: Array) -> Array:
        return self.geometry(others).multiply(lhs, rhs)


class XlaGather(Op, name="tf.XlaGather"):
    x = Operand(0)
    indices = Operand(1)
    slice_sizes = Operand(2, rank=1)
    indices_are_sorted = Attr(False)
    dimension_numbers = Attr[str | bytes]()

    @property
    def numbers(self) -> Struct:
        return decode_windows("gather", self.dimension_numbers)

    def infer_shape(self) -> Shape:
        from litesmith.dialects.stablehlo.indexing import gather_windows

        return gather_windows(self.numbers).shape(self.indices.shape, self.slice_sizes.ints)

    def evaluate(self, x: Array, indices: Array, slice_sizes: Array) -> Array:
        from litesmith.dialects.stablehlo.indexing import DynamicGather

        return DynamicGather(attrs={"dimension_numbers": self.numbers}).gather(x, indices, slice_sizes.tolist())


class XlaScatter(Op, name="tf.XlaScatter"):
    """Combines windows of `updates` into `x`, by a function of two scalars: its region, or the one that it names."""

    x = Operand(0)
    indices = Operand(1)
    updates = Operand(2)
    update_computation = Attr(SymbolRef(""))
    indices_are_sorted = Attr(False)
    dimension_numbers = Attr[str | bytes]()
    is_foldable = False

    @property
    def hlo_attrs(self) -> dict[str, Struct]:
        return {"scatter_dimension_numbers": decode_windows("scatter", self.dimension_numbers)}

    @property
    def combiner(self) -> Block:
        module = self.enclosing(Module)
        function = module.function(self.update_computation) if module else None
        body = next(iter((function or self).regions), None)
        if body is None or body.last is None or (len(body.arguments), len(body.results)) != (2, 1):
            raise self.invalid("requires a function of two scalars with one result")
        return body

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, *operands: Array) -> list[Array]:
        from litesmith.dialects.stablehlo.indexing import Scatter

        return Scatter(attrs=self.hlo_attrs).scatter(self.combiner, operands)
