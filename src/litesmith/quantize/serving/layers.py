"""What the quantizer takes for a layer: a product, perhaps with a bias and then an activation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from litesmith.dialects import common, tf
from litesmith.dialects.kernels.general_products import DotAxes
from litesmith.ir import Op, Unknown, Value

Activation: TypeAlias = Literal["", "relu", "relu6"]

BOUNDS = {"": (-float("inf"), float("inf")), "relu": (0.0, float("inf")), "relu6": (0.0, 6.0)}


class Kind(NamedTuple):
    name: str  # In the names of functions.
    op_type: str  # As users call it.
    carried: tuple[str, ...] = ()  # The attributes that a quantized body takes over.


_BATCH_MATMUL = Kind("batch_matmul", "BatchMatMul", ("adj_x", "adj_y"))
KINDS = {
    "tf.Conv2D": Kind("conv2d", "Conv2D", ("strides", "use_cudnn_on_gpu", "padding", "explicit_paddings", "dilations")),
    "tf.DepthwiseConv2dNative": Kind(
        "depthwise_conv2d", "DepthwiseConv2dNative", ("strides", "padding", "explicit_paddings", "dilations")
    ),
    "tf.Conv3D": Kind("conv3d", "Conv3D", ("strides", "padding", "dilations")),
    "tf.MatMul": Kind("matmul", "MatMul", ("transpose_a", "transpose_b")),
    "tf.BatchMatMul": _BATCH_MATMUL,
    "tf.BatchMatMulV2": _BATCH_MATMUL,
    "tf.Einsum": Kind("einsum", "Einsum", ("equation",)),
    "tf.GatherV2": Kind("gather", "Gather", ("batch_dims",)),
    "stablehlo.convolution": Kind("conv", "convolution"),
    "stablehlo.dot_general": Kind("dot_general", "dot_general"),
}


class Layer(NamedTuple):
    """`ops` are the product, and what follows it."""

    ops: tuple[Op, ...]
    bias: Value | None = None
    activation: Activation = ""
    shape: Value | None = None  # Of a reshape between a MatMul and its bias.

    @property
    def product(self) -> Op:
        return self.ops[0]

    @property
    def kind(self) -> Kind:
        return KINDS[self.product.name]

    @property
    def result(self) -> Value:
        return self.ops[-1].result

    @property
    def arguments(self) -> list[Value]:
        return [*self.product.operands, *filter(None, (self.bias, self.shape))]

    @property
    def is_gather(self) -> bool:
        return isinstance(self.product, tf.GatherV2)

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.product, tf.DepthwiseConv2dNative)

    @property
    def is_convolution(self) -> bool:
        return "conv" in self.kind.name

    @property
    def weight_index(self) -> int:
        return 0 if self.is_gather else 1

    @property
    def name(self) -> str:
        """`conv2d_with_bias_and_relu`"""
        parts = ["reshape"] * bool(self.shape) + ["bias"] * bool(self.bias) + [self.activation] * bool(self.activation)
        return "_with_".join(filter(None, (self.kind.name, "_and_".join(parts))))

    def channel_axis(self, rank: int) -> int | None:
        """The axis of the weights that becomes the result's channels. Depthwise weights count as [H, W, 1, C*M]."""
        op = self.product
        if self.shape or self.is_gather:
            return None
        if op.name == "stablehlo.convolution":
            return int(op.attrs["dimension_numbers"].fields["kernel_output_feature_dimension"])
        if op.name == "stablehlo.dot_general":
            return next(reversed(dot_axes(op)[0].rhs_free(rank)), None)
        if isinstance(op, common.BatchMatMul):
            return rank - 1 - op.adj_y
        if isinstance(op, tf.Einsum):
            terms, _, output = op.equation.replace(" ", "").partition("->")
            left, right = terms.split(",")
            is_own = (
                output[-1:].isalpha() and output[-1] not in left and right.count(output[-1]) == 1 and "." not in right
            )
            return right.index(output[-1]) if is_own else None
        return rank - 1


def layer_at(product: Op, is_bias: Callable[[Value], bool], *, bare: bool = False) -> Layer | None:
    """The longest layer that starts with this op."""
    if product.name not in KINDS or getattr(product, "channels_first", False):
        return None
    layer = Layer((product,))
    if isinstance(product, tf.Einsum) and len(product.operands) != 2:
        return None
    if bare or layer.is_gather:
        return layer
    follow = _follow_tf if product.dialect == "tf" else _follow_stablehlo
    return follow(layer, is_bias)


def dot_axes(op: Op) -> tuple[DotAxes, tuple[int, ...]]:
    """A matrix product as XLA has it, and the transpose that has to follow. Raises `Unknown` if there is none."""
    lhs, rhs = op.operands
    if op.name == "stablehlo.dot_general":
        fields = op.attrs["dot_dimension_numbers"].fields
        names = ("lhs_contracting", "rhs_contracting", "lhs_batching", "rhs_batching")
        return DotAxes(*(tuple(fields.get(f"{name}_dimensions", ())) for name in names)), ()
    if isinstance(op, common.BatchMatMul):
        left, right = (2, 2) if isinstance(op, tf.MatMul) else (lhs.rank, rhs.rank)
        batch = tuple(range(right - 2))
        if batch and lhs.shape[:-2] != rhs.shape[:-2]:
            raise Unknown("the operands' batches may broadcast")
        return DotAxes((left - 1 - op.adj_x,), (right - 2 + op.adj_y,), batch, batch), ()
    assert isinstance(op, tf.Einsum)
    (left_labels, right_labels), output = op.labels([lhs.rank, rhs.rank])
    shared = [label for label in left_labels if label in right_labels]
    kept = [label for label in shared if label in output]
    summed = [label for label in shared if label not in output]
    natural = kept + [label for label in left_labels + right_labels if label not in shared]
    repeats = any(len(set(labels)) != len(labels) for labels in (left_labels, right_labels))
    if repeats or sorted(natural) != sorted(output) or not set(shared) <= set(op.equation):
        raise Unknown("the equation is no plain matrix product")
    sides = (tuple(map(labels.index, group)) for group in (summed, kept) for labels in (left_labels, right_labels))
    return DotAxes(*sides), tuple(map(natural.index, output))


def _next(value: Value) -> Op | None:
    user = value.only_user if value.has_one_use else None
    return user if user is not None and value.producer is not None and user.block is value.producer.block else None


def _follow_tf(layer: Layer, is_bias: Callable[[Value], bool]) -> Layer:
    user, ops, shape = _next(layer.result), layer.ops, None
    if isinstance(layer.product, tf.MatMul) and isinstance(user, tf.Reshape) and user.x is layer.result:
        ops, shape = (*ops, user), user.operands[1]
        user = _next(user.result)
    if isinstance(user, tf.BiasAdd) and user.x is ops[-1].result and not user.channels_first and is_bias(user.bias):
        layer = Layer((*ops, user), user.bias, shape=shape)
    user = None if layer.shape else _next(layer.result)
    if isinstance(user, (tf.Relu, tf.Relu6)):
        return layer._replace(ops=(*layer.ops, user), activation="relu" if isinstance(user, tf.Relu) else "relu6")
    return layer


def output_channel_axis(product: Op) -> int:
    if product.name == "stablehlo.convolution":
        return int(product.attrs["dimension_numbers"].fields["output_feature_dimension"])
    return product.result.rank - 1


def _follow_stablehlo(layer: Layer, is_bias: Callable[[Value], bool]) -> Layer:
    user = _next(layer.result)
    if user is not None and user.name == "stablehlo.add":
        (addend,) = (value for value in user.operands if value is not layer.result)
        bias, axes = _before_broadcast(addend)
        channels = layer.result.shape[axis := output_channel_axis(layer.product)]
        if is_bias(bias) and bias.type.size == channels and bias.shape[-1:] == (channels,) and axes[-1] == axis:
            layer = Layer((*layer.ops, user), bias)
    user = _next(layer.result)
    if user is None:
        return layer
    numbers = ["x" if value is layer.result else _before_broadcast(value)[0].uniform for value in user.operands]
    if user.name == "stablehlo.maximum" and numbers in (["x", 0], [0, "x"]):
        return layer._replace(ops=(*layer.ops, user), activation="relu")
    if user.name == "stablehlo.clamp" and numbers == [0, "x", 6]:
        return layer._replace(ops=(*layer.ops, user), activation="relu6")
    return layer


def _before_broadcast(value: Value) -> tuple[Value, tuple[int, ...]]:
    """The tensor that was broadcast, and where each of its axes went."""
    axes = tuple(range(value.rank))
    while (op := value.producer) is not None and op.name == "stablehlo.broadcast_in_dim":
        value, axes = op.operands[0], tuple(axes[axis] for axis in op.attrs["broadcast_dimensions"])
    return value, axes
