"""StableHLO's products, convolutions and transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import SameShape, normal_axis
from litesmith.dialects.common.slicing import pairs_of
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes, GeneralConvolution
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.stablehlo.base import HloOp, axes_in, pairs_in
from litesmith.dialects.stablehlo.shapes import int_list, padded_shape
from litesmith.ir import Array, Attr, Declared, Dense, Dim, DType, Operand, Shape, dims, dtypes
from litesmith.ir.attributes import Struct

Axes = tuple[int, ...]


class Product(HloOp):
    lhs = Operand(0)
    rhs = Operand(1)
    data_slice = slice(2)


class Contraction(Product):
    """The result has the batch axes, then the free axes of `lhs`, then those of `rhs`."""

    def roles(self, side: str, rank: int) -> tuple[Axes, Axes]:
        """The batch axes and the contracted axes of the operand "lhs" or "rhs"."""
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        lhs, rhs = self.lhs.shape, self.rhs.shape
        axes = self._axes(len(lhs), len(rhs))
        for left, right in ((axes.lhs_batch, axes.rhs_batch), (axes.lhs_contracting, axes.rhs_contracting)):
            if len(left) != len(right) or any(map(dims.differ, dims.permute(lhs, left), dims.permute(rhs, right))):
                raise self.invalid(
                    f"requires matching batch and contracting sizes, but found {self.lhs.type} and {self.rhs.type}"
                )
        return axes.shape(lhs, rhs)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return self._axes(lhs.ndim, rhs.ndim).multiply(lhs, rhs)

    def _axes(self, lhs_rank: int, rhs_rank: int) -> DotAxes:
        lhs_batch, lhs_contracting, rhs_batch, rhs_contracting = (
            tuple(normal_axis(self, axis, rank) for axis in axes)
            for side, rank in (("lhs", lhs_rank), ("rhs", rhs_rank))
            for axes in self.roles(side, rank)
        )
        return DotAxes(lhs_contracting, rhs_contracting, lhs_batch, rhs_batch)


class DotGeneral(Contraction, name="stablehlo.dot_general"):
    numbers = Attr[Struct](name="dot_dimension_numbers")

    def roles(self, side: str, rank: int) -> tuple[Axes, Axes]:
        batch, contracted = (axes_in(self.numbers, f"{side}_{role}_dimensions") for role in ("batching", "contracting"))
        return batch, contracted


class Dot(Contraction, name="stablehlo.dot"):
    def roles(self, side: str, rank: int) -> tuple[Axes, Axes]:
        return (), (rank - 1 if side == "lhs" else 0,)


class Einsum(Declared, Product, name="stablehlo.einsum"):
    equation = Attr[str](name="einsum_config")

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return np.asarray(np.einsum(self.equation, widened(lhs), widened(rhs), optimize=True))


class Convolving(Product):
    numbers = Attr[Struct](name="dimension_numbers")
    window_strides, lhs_dilation, rhs_dilation = int_list(), int_list(), int_list()
    window_reversal = Attr[tuple[bool, ...]]((), spelling="array<i1>")
    feature_group_count = Attr(1)
    batch_group_count = Attr(1)

    def layout(self, tensor: str) -> list[int]:
        """The axes of the "input" or "output" in the order batch, space, feature; of the "kernel" as space, in, out."""
        spatial, fields = axes_in(self.numbers, f"{tensor}_spatial_dimensions"), self.numbers.fields
        if tensor == "kernel":
            return [*spatial, *(fields.get(f"kernel_{role}_feature_dimension", 0) for role in ("input", "output"))]
        return [fields.get(f"{tensor}_batch_dimension", 0), *spatial, fields.get(f"{tensor}_feature_dimension", 0)]

    @property
    def spatial_rank(self) -> int:
        return len(self.layout("input")) - 2

    def per_axis(self, values: Sequence[int]) -> Axes:
        return tuple(values) or (1,) * self.spatial_rank

    @property
    def reversed_axes(self) -> Axes:
        return tuple(axis for axis, is_reversed in enumerate(self.window_reversal) if is_reversed)

    @property
    def edges(self) -> Sequence[tuple[Dim, Dim]]:
        raise NotImplementedError

    def window(self, size: Sequence[Dim]) -> Window:
        return Window(tuple(size), self.per_axis(self.window_strides), self.per_axis(self.rhs_dilation), "VALID")

    def verify(self) -> None:
        rank = self.spatial_rank + 2
        if any(sorted(self.layout(tensor)) != list(range(rank)) for tensor in ("input", "kernel", "output")):
            raise self.invalid("requires dimension numbers that name each axis once")
        steps = [self.per_axis(values) for values in (self.window_strides, self.lhs_dilation, self.rhs_dilation)]
        if any(len(values) != rank - 2 for values in (*steps, self.edges)) or any(n < 1 for s in steps for n in s):
            raise self.invalid("requires a padding, a positive stride and positive dilations for each spatial axis")
        if self.lhs.rank != rank or self.rhs.rank != rank:
            raise self.invalid(f"requires operands of rank {rank}, but found {self.lhs.type} and {self.rhs.type}")
        channels, depth = self.lhs.shape[self.layout("input")[-1]], self.rhs.shape[self.layout("kernel")[-2]]
        if min(self.feature_group_count, self.batch_group_count) < 1 or dims.differ(
            channels, depth * self.feature_group_count
        ):
            raise self.invalid(f"has {channels} input features for {self.feature_group_count} groups of {depth}")

    def infer_shape(self) -> Shape:
        batch, *spatial, _ = dims.permute(self.lhs.shape, self.layout("input"))
        *size, _, outputs = dims.permute(self.rhs.shape, self.layout("kernel"))
        low, high = ([edge[side] for edge in self.edges] for side in (0, 1))
        grown = padded_shape(tuple(spatial), low, high, [step - 1 for step in self.per_axis(self.lhs_dilation)])
        slid = (max(n, 0) if isinstance(n, int) else n for n in self.window(size).output(grown))
        return dims.permute((batch // self.batch_group_count, *slid, outputs), np.argsort(self.layout("output")))

    def convolve(self, lhs: Array, rhs: Array, edges: Sequence[Sequence[int]]) -> Array:
        axes = ConvolutionAxes.from_orders(*map(self.layout, ("input", "kernel", "output")))
        strides, spacing, dilations = map(self.per_axis, (self.window_strides, self.lhs_dilation, self.rhs_dilation))
        geometry = GeneralConvolution(axes, strides, tuple((low, high) for low, high in edges), spacing, dilations)
        kernel = np.flip(rhs, tuple(axes.kernel_spatial[axis] for axis in self.reversed_axes))
        count = self.batch_group_count
        groups = zip(np.split(lhs, count, axes.input_batch), np.split(kernel, count, axes.kernel_output), strict=True)
        return np.concatenate([geometry.multiply(*group) for group in groups], axes.output_feature)


class Convolution(Convolving, name="stablehlo.convolution"):
    padding = Attr[Dense | None](None)

    @property
    def edges(self) -> list[tuple[int, int]]:
        return pairs_in(self.padding, self.spatial_rank)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return self.convolve(lhs, rhs, self.edges)


class DynamicConv(Convolving, name="stablehlo.dynamic_conv"):
    padding = Operand(2)

    @property
    def edges(self) -> list[tuple[Dim, Dim]]:
        return pairs_of(self.padding)

    def evaluate(self, lhs: Array, rhs: Array, padding: Array) -> Array:
        return self.convolve(lhs, rhs, padding.reshape(-1, 2).tolist())


class BatchNormInference(SameShape, HloOp, name="stablehlo.batch_norm_inference"):
    x, scale, offset, mean, variance = Operand(0), *(Operand(index, rank=1) for index in range(1, 5))
    epsilon = Attr[float]()
    axis = Attr[int](name="feature_index")

    def evaluate(self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> Any:
        y = (np.moveaxis(widened(x), self.axis, -1) - mean) / np.sqrt(widened(variance) + self.epsilon)
        return np.moveaxis(y * scale + offset, -1, self.axis)


class BatchStatistics(HloOp):
    """An op that gives a tensor like `x`, and two vectors with one value for each index of `axis`."""

    x, scale = Operand(0), Operand(1, rank=1)
    epsilon = Attr[float]()
    axis = Attr[int](name="feature_index")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] * 3

    def infer_shape(self) -> list[Shape | None]:
        return [self.x.type.dims, self.scale.type.dims, self.scale.type.dims]


class BatchNormTraining(BatchStatistics, name="stablehlo.batch_norm_training"):
    """Normalises by the batch's own mean and variance, which are its other results."""

    offset = Operand(2, rank=1)

    def evaluate(self, x: Array, scale: Array, offset: Array) -> list[Array]:
        x, axes = np.moveaxis(widened(x), self.axis, -1), tuple(range(x.ndim - 1))
        mean, variance = x.mean(axes, np.float64), x.var(axes, np.float64)
        y = (x - mean) / np.sqrt(variance + self.epsilon) * scale + offset
        return [np.moveaxis(y, -1, self.axis), mean, variance]


class BatchNormGrad(BatchStatistics, name="stablehlo.batch_norm_grad"):
    """The gradients of the input, the scale and the offset of `batch_norm_training`."""

    mean, variance, gradient = Operand(2, rank=1), Operand(3, rank=1), Operand(4)

    def evaluate(self, x: Array, scale: Array, mean: Array, variance: Array, dy: Array) -> list[Array]:
        x, dy = (np.moveaxis(widened(each), self.axis, -1) for each in (x, dy))
        axes, deviation = tuple(range(x.ndim - 1)), np.sqrt(widened(variance) + self.epsilon)
        normal = (x - mean) / deviation
        dx = (dy - dy.mean(axes) - normal * (dy * normal).mean(axes)) * scale / deviation
        return [np.moveaxis(dx, -1, self.axis), (dy * normal).sum(axes), dy.sum(axes)]


class Fft(Declared, HloOp, name="stablehlo.fft"):
    x = Operand(0)
    kind = Attr[str](name="fft_type", choices=("FFT", "IFFT", "RFFT", "IRFFT"))
    lengths = int_list("fft_length")

    def evaluate(self, x: Array) -> Any:
        return getattr(np.fft, f"{self.kind.lower()}n")(x, self.lengths, range(-len(self.lengths), 0))


def dot_attrs(axes: DotAxes) -> dict[str, Any]:
    names = ("lhs_contracting", "rhs_contracting", "lhs_batching", "rhs_batching")
    fields = {f"{name}_dimensions": values for name, values in zip(names, axes, strict=True) if values}
    return {"dot_dimension_numbers": Struct("stablehlo.dot", fields)}


def convolution_attrs(geometry: GeneralConvolution, x: Shape, kernel: Shape) -> dict[str, Any]:
    """Raises `Unknown` if the padding depends on a size that is known only at run time."""
    axes = geometry.axes
    names = {"kernel_input": "kernel_input_feature", "kernel_output": "kernel_output_feature"}
    fields = {
        f"{names.get(name, name)}_dimension{'s' * isinstance(value, tuple)}": value
        for name, value in axes._asdict().items()
    }
    return {
        "dimension_numbers": Struct("stablehlo.conv", fields),
        "window_strides": geometry.strides,
        "padding": Dense.of(geometry.pads(x, kernel), dtypes.I64),
        "lhs_dilation": geometry.input_dilations,
        "rhs_dilation": geometry.kernel_dilations,
        "feature_group_count": dims.static(x[axes.input_feature] // kernel[axes.kernel_input]),
        "batch_group_count": 1,
    }
