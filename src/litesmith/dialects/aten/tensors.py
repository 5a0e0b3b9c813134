"""The aten ops that create, reshape, cut, join, reduce and multiply tensors."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects.aten.base import shared
from litesmith.dialects.kernels.products import matmul
from litesmith.ir import Array, Op, Operand, OptionalOperand, Shape, Work, dims

ShapeAsTensor = shared("_shape_as_tensor", common.ShapeOf)
Full = shared("full", common.Fill)
Arange = shared("arange", common.Range)
OneHot = shared("one_hot", common.OneHot)

View = shared("view", common.Reshape)
Unsqueeze = shared("unsqueeze", common.ExpandDims)
Squeeze = shared("squeeze", common.Squeeze)
Permute = shared("permute", common.Transpose)
Expand = shared("expand", common.BroadcastTo)
Repeat = shared("repeat", common.Tile)
Flip = shared("flip", common.Reverse)

Slice = shared("slice", common.StridedSlice)
Narrow = shared("narrow", common.Slice)
Chunk = shared("chunk", tf.Split)
SplitWithSizes = shared("split_with_sizes", tf.SplitV)
Unbind = shared("unbind", common.Unpack)
Cat = shared("cat", tf.ConcatV2)
Stack = shared("stack", common.Pack)
Pad = shared("pad", common.Pad)
ConstantPadNd = shared("constant_pad_nd", common.PadV2)
ReflectionPad = shared("reflection_pad", common.MirrorPad)
IndexSelect = shared("index_select", tf.GatherV2)

Sum = shared("sum", common.Sum)
Mean = shared("mean", common.Mean)
Prod = shared("prod", common.Prod)
Amax = shared("amax", common.Max)
Amin = shared("amin", common.Min)
AllOf = shared("all", common.AllOf)
AnyOf = shared("any", common.AnyOf)
Argmax = shared("argmax", common.ArgMax)
Argmin = shared("argmin", common.ArgMin)
Cumsum = shared("cumsum", common.Cumsum)
Cumprod = shared("cumprod", tf.Cumprod)
Logcumsumexp = shared("logcumsumexp", tf.CumulativeLogsumexp)
Softmax = shared("softmax", common.Softmax)
LogSoftmax = shared("log_softmax", common.LogSoftmax)

Matmul = shared("matmul", common.BatchMatMul)
Einsum = shared("einsum", tf.Einsum)


class Linear(Op, name="aten.linear"):
    """`x @ weight.T`, plus a third operand, the bias, if there is one. `x` has two axes or more."""

    x = Operand(0)
    weight = Operand(1, rank=2)
    bias = OptionalOperand(2)

    def infer_shape(self) -> Shape:
        units, depth = self.weight.shape
        if self.x.rank < 2 or dims.differ(self.x.shape[-1], depth):
            raise self.invalid(f"cannot multiply {self.x.type} by the transpose of {self.weight.type}")
        return (*self.x.shape[:-1], units)

    def evaluate(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        product = matmul(x, weight.T)
        return product if bias is None else product + bias

    @property
    def work(self) -> Work:
        return Work("product", self.result, self.weight.shape[1])
