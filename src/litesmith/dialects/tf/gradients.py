"""The tf ops that `tf.GradientTape` records for activations, norms, resizes, slices and broadcasts."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.common import (
    Binary,
    Resize,
    SameShape,
    ShapeFromOperand,
    StridedSlice,
    binary,
    named,
    requested_shape,
    requested_shape_of_rank,
    shape_of_rank,
)
from litesmith.dialects.common.scattering import reduce_segments
from litesmith.dialects.common.slicing import pairs_of
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.tf import fake_quant, images
from litesmith.dialects.tf.layers import FusedBatchNorm, PerChannel
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, Value, dims

# Activations.

Relu6Grad = binary(lambda dy, x: np.where((x > 0) & (x < 6), dy, 0), "tf.Relu6Grad")
EluGrad = binary(lambda dy, y: np.where(y < 0, dy * (y + 1), dy), "tf.EluGrad")
SeluGrad = binary(lambda dy, y: dy * np.where(y < 0, y + tf.SELU_SCALE * tf.SELU_ALPHA, tf.SELU_SCALE), "tf.SeluGrad")
SoftplusGrad = binary(lambda dy, x: dy / (np.exp(-x) + 1), "tf.SoftplusGrad")
SoftsignGrad = binary(lambda dy, x: dy / (np.abs(x) + 1) ** 2, "tf.SoftsignGrad")
ReciprocalGrad = binary(lambda y, dy: -dy * y * y, "tf.ReciprocalGrad")
InvGrad = named("tf.InvGrad", ReciprocalGrad)


class LeakyReluGrad(Binary, name="tf.LeakyReluGrad"):
    """`x` is the gradient, and `y` the activation's input."""

    alpha = Attr(0.2)

    def evaluate(self, x: Array, y: Array) -> Array:
        return np.where(y > 0, x, x * self.alpha)


class FakeQuantGradient(Op):
    """Passes the gradient where `x` is inside the nudged range. Elsewhere it goes to the end that was exceeded."""

    forward: ClassVar[type[fake_quant.FakeQuant]]
    gradient = Operand(0)
    x = Operand(1)
    ends = Operands(2)
    num_bits = Attr(8)
    narrow_range = Attr(False)

    @property
    def quantizer(self) -> fake_quant.FakeQuant:
        return self.forward(attrs=self.attrs)

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.operands[1:]]

    def infer_shape(self) -> list[Shape | None]:
        return [value.type.dims for value in self.operands[1:]]

    def evaluate(self, dy: Array, x: Array, *ends: Array) -> list[Array]:
        step, _, first, last = self.quantizer.grid(*ends)
        # A range from 0 to 0 has not been trained yet, and passes everything.
        outside = [(step > 0) & (x < first * step), (step > 0) & (x > last * step)]
        to_ends = [(dy * side).reshape(-1, *end.shape).sum(0) for side, end in zip(outside, ends, strict=False)]
        return [np.where(outside[0] | outside[1], 0, dy), *to_ends]


class FakeQuantWithMinMaxArgsGradient(FakeQuantGradient, name="tf.FakeQuantWithMinMaxArgsGradient"):
    forward = fake_quant.FakeQuantWithMinMaxArgs
    min = Attr(-6.0)
    max = Attr(6.0)


named("tf.FakeQuantWithMinMaxVarsGradient", FakeQuantGradient, forward=fake_quant.FakeQuantWithMinMaxVars)
named("tf.FakeQuantWithMinMaxVarsPerChannelGradient", FakeQuantGradient, forward=fake_quant.FakeQuantPerChannel)


# Norms.


class FusedBatchNormGrad(PerChannel, name="tf.FusedBatchNormGrad"):
    """The gradients of a batch norm's input, scale and offset. The last two results are empty placeholders.

    `mean` and `variance` are the statistics that the batch norm used, as a CPU leaves them in its reserved results.
    """

    gradient = Operand(0)
    x = Operand(1)
    scale = Operand(2, rank=1)
    mean = Operand(3)
    variance = Operand(4)
    epsilon, is_training, data_format = FusedBatchNorm.epsilon, FusedBatchNorm.is_training, FusedBatchNorm.data_format
    result_names = ("x_backprop", "scale_backprop", "offset_backprop", "reserve_space_3", "reserve_space_4")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] + [self.scale.dtype] * 4

    def infer_shape(self) -> list[Shape | None]:
        return [self.x.type.dims, self.scale.type.dims, self.scale.type.dims, None, None]

    def evaluate(
        self, dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *reserved: Array
    ) -> list[Array]:
        dy, x = (np.moveaxis(widened(each), self.channel_axis, -1) for each in (dy, x))
        axes, inverse = tuple(range(x.ndim - 1)), 1 / np.sqrt(variance + self.epsilon)
        normal = (x - mean) * inverse
        to_scale, to_offset = (dy * normal).sum(axes, np.float64), dy.sum(axes, np.float64)
        if self.is_training:
            dy = dy - (to_offset + normal * to_scale) / max(x.size // max(len(scale), 1), 1)
        return [np.moveaxis(dy * scale * inverse, -1, self.channel_axis), to_scale, to_offset, np.zeros(0), np.zeros(0)]


named("tf.FusedBatchNormGradV2", FusedBatchNormGrad)
named("tf.FusedBatchNormGradV3", FusedBatchNormGrad, workspace=Operand(5))


class LRNGrad(SameShape, name="tf.LRNGrad"):
    gradient = Operand(0, rank=4)
    x = Operand(1, rank=4)
    y = Operand(2, rank=4)
    radius = Attr(5, name="depth_radius")
    bias = Attr(1.0)
    alpha = Attr(1.0)
    beta = Attr(0.5)

    def evaluate(self, dy: Array, x: Array, y: Array) -> Array:
        channels = np.arange(x.shape[-1])
        neighbours = (np.abs(channels[:, None] - channels) <= self.radius).astype(x.dtype)
        norm = self.bias + self.alpha * ((x * x) @ neighbours)
        return np.asarray(dy * norm**-self.beta - 2 * self.alpha * self.beta * x * ((dy * y / norm) @ neighbours))


# Resizes.


class ResizeGradient(Op):
    """The transpose of a resize. A resize is a matrix on each axis, which resizing an identity matrix reveals."""

    forward: ClassVar[type[Resize]]
    gradient = Operand(0, rank=4)
    original = Operand(1)
    """The image that was resized, or only its height and width."""

    align_corners = Attr(False)
    half_pixel_centers = Attr(False)

    @property
    def forward_attrs(self) -> dict[str, object]:
        return {name: value for name, value in self.attrs.items() if name in self.forward.declared_attrs}

    def infer_dtype(self) -> DType:
        return self.gradient.dtype if self.forward is tf.ResizeNearestNeighbor else self.original.dtype

    def infer_shape(self) -> Shape:
        if self.forward is not tf.ResizeNearestNeighbor:
            return shape_of_rank(self.original, 4)
        batch, _, _, channels = shape_of_rank(self.gradient, 4)
        return (batch, *requested_shape_of_rank(self.original, 2), channels)

    def evaluate(self, dy: Array, original: Array, *placement: Array) -> Array:
        dy, forward = widened(dy), self.forward(attrs=self.forward_attrs)
        for side, old in enumerate(original.tolist() if original.ndim == 1 else original.shape[1:3]):
            on_this_side = (np.array([each[side], neutral]) for each, neutral in zip(placement, (1, 0), strict=False))
            identity, size = np.eye(old, dtype=dy.dtype)[None, :, None], np.array([dy.shape[side + 1], 1])
            matrix = forward.evaluate(identity, size, *on_this_side)[0, :, 0]
            dy = np.moveaxis(np.tensordot(matrix, dy, (0, side + 1)), 0, side + 1)
        return dy


named("tf.ResizeNearestNeighborGrad", ResizeGradient, forward=tf.ResizeNearestNeighbor)
named("tf.ResizeBilinearGrad", ResizeGradient, forward=tf.ResizeBilinear)
named("tf.ResizeBicubicGrad", ResizeGradient, forward=images.ResizeBicubic)


class ScaleAndTranslateGrad(ResizeGradient, name="tf.ScaleAndTranslateGrad"):
    forward = images.ScaleAndTranslate
    scale = Operand(2, rank=1)
    translation = Operand(3, rank=1)
    kernel_type, antialias = images.ScaleAndTranslate.kernel_type, images.ScaleAndTranslate.antialias


# Slices, pads, joins and broadcasts.


class StridedSliceGrad(ShapeFromOperand, name="tf.StridedSliceGrad"):
    """Zeros of the given shape, with `gradient` in the slice."""

    shape = Operand(0, rank=1)
    begin = Operand(1, rank=1)
    end = Operand(2, rank=1)
    strides = Operand(3, rank=1)
    gradient = Operand(4)
    data_slice = slice(4, None)

    @property
    def forward(self) -> StridedSlice:
        return StridedSlice(attrs=self.attrs, location=self.location)

    def evaluate(self, shape: Array, begin: Array, end: Array, strides: Array, dy: Array) -> Array:
        result = np.zeros(shape.tolist(), dy.dtype)
        self.forward.evaluate(result, begin, end, strides)[...] = dy
        return result


class MirrorPadGrad(Op, name="tf.MirrorPadGrad"):
    """Removes the margins, and adds each of their elements to the one that it mirrors."""

    gradient = Operand(0)
    paddings = Operand(1, rank=2)
    mode = Attr[str](choices=("REFLECT", "SYMMETRIC"))

    def infer_shape(self) -> Shape:
        axes = zip(self.gradient.shape, pairs_of(self.paddings), strict=False)
        return tuple(dims.as_size(size - low - high) for size, (low, high) in axes)

    def evaluate(self, dy: Array, paddings: Array) -> Array:
        for axis, pair in enumerate(paddings.tolist()):
            size = dy.shape[axis] - sum(pair)
            sources = np.pad(np.arange(size), pair, "reflect" if self.mode == "REFLECT" else "symmetric")
            dy = np.moveaxis(reduce_segments(np.moveaxis(dy, axis, 0), sources, size, "sum"), 0, axis)
        return dy


class ConcatOffset(Op, name="tf.ConcatOffset"):
    """Where each part of a concatenation begins, given the parts' shapes."""

    axis = Operand(0)
    shapes = Operands(1)
    data_slice = slice(1, None)
    takes_symbols = True

    def infer_dtype(self) -> list[DType]:
        return [shape.dtype for shape in self.shapes]

    def infer_shape(self) -> list[Shape | None]:
        return [shape.type.dims for shape in self.shapes]

    def evaluate(self, axis: Array, *shapes: Array) -> list[Array]:
        offsets = np.zeros_like(shapes)
        offsets[1:, axis.item()] = np.cumsum([shape[axis.item()] for shape in shapes[:-1]])
        return list(offsets)


class BroadcastGradientArgs(Op, name="tf.BroadcastGradientArgs"):
    """For each of two shapes, the axes of their broadcast on which it has a size of 1. None, if they are equal."""

    x = Operand(0, rank=1)
    y = Operand(1, rank=1)
    result_names = ("r0", "r1")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] * 2

    def infer_shape(self) -> list[Shape | None]:
        return [dims.unknown_shape(1), dims.unknown_shape(1)]

    def evaluate(self, x: Array, y: Array) -> list[Array]:
        rank = len(np.broadcast_shapes(x.tolist(), y.tolist()))
        padded = [np.pad(shape, (rank - len(shape), 0), constant_values=1) for shape in (x, y)]
        return [np.flatnonzero((shape == 1) & (x.tolist() != y.tolist())) for shape in padded]


class SparseSegmentsGradient(Op):
    """Adds the gradient of each segment, divided by a power of its size, to the rows that it was made of."""

    gradient = Operand(0)
    indices = Operand(1, rank=1)
    ids = Operand(2, rank=1)
    count = Operand(3)
    power: ClassVar[float]

    @property
    def data_operands(self) -> list[Value]:
        return [self.gradient]

    def infer_shape(self) -> list[Shape | None]:
        return [(*requested_shape(self.count), *self.gradient.shape[1:])]

    def evaluate(self, dy: Array, indices: Array, ids: Array, count: Array) -> list[Array]:
        sizes = np.bincount(ids)[ids].reshape(-1, *[1] * (dy.ndim - 1))
        return [reduce_segments(dy[ids] / sizes**self.power, indices, count.item(), "sum")]


class SparseSegmentRowsGradient(SparseSegmentsGradient):
    """The same gradient as its rows that `indices` names, in rising order, and their numbers."""

    result_names = ("output", "sorted_unique_indices")

    def infer_dtype(self) -> list[DType]:
        return [self.gradient.dtype, self.indices.dtype]

    def infer_shape(self) -> list[Shape | None]:
        count = dims.unknown()
        return [(count, *self.gradient.shape[1:]), (count,)]

    def evaluate(self, dy: Array, indices: Array, ids: Array, count: Array) -> list[Array]:
        rows = np.unique(indices)
        return [super().evaluate(dy, indices, ids, count)[0][rows], rows]


for _name, _power in (("Sum", 0), ("SqrtN", 0.5), ("Mean", 1)):
    named(f"tf.SparseSegment{_name}Grad", SparseSegmentsGradient, power=_power)
    named(f"tf.SparseSegment{_name}GradV2", SparseSegmentRowsGradient, power=_power)
