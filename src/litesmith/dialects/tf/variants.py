"""Variants of core tf ops, defined in terms of those."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import named, shape_of_rank
from litesmith.dialects.common.slicing import integers_of
from litesmith.dialects.tf import arrays
from litesmith.dialects.tf.convolution import Conv2D, Conv3D, Convolution, MaxPool
from litesmith.ir import Array, Attr, Op, Operand, Shape, dims


class MaxPoolV2(Op, name="tf.MaxPoolV2"):
    x = Operand(0)
    ksize = Operand(1, rank=1)
    strides = Operand(2, rank=1)

    def plain(self, ksize: Array, strides: Array) -> MaxPool:
        attrs = self.attrs | {"ksize": tuple(ksize.tolist()), "strides": tuple(strides.tolist())}
        return MaxPool(attrs=attrs, location=self.location)

    def infer_shape(self) -> Shape:
        plain, shape = self.plain(self.ksize.array, self.strides.array), shape_of_rank(self.x, 4)
        channels = shape[plain.channel_axis] // plain.ksize[plain.channel_axis]
        return plain.slid_shape(shape, plain.window, channels)

    def evaluate(self, x: Array, ksize: Array, strides: Array) -> Array:
        return self.plain(ksize, strides).evaluate(x)


class Conv(Op, name="tf.Conv"):
    """A convolution over two or three spatial axes, with one batch axis."""

    x = Operand(0)
    filter = Operand(1)
    batch_dims = Attr(1, choices=(1,))
    data_format = Attr("CHANNELS_LAST", choices=("CHANNELS_LAST", "CHANNELS_FIRST"))

    def plain(self, rank: int) -> Convolution:
        if rank not in (4, 5):
            raise self.invalid("requires two or three spatial axes")
        spatial = "DHW"[2 - rank :]
        attrs = {name: value for name, value in self.attrs.items() if name in Conv2D.declared_attrs}
        attrs["data_format"] = f"N{spatial}C" if self.data_format == "CHANNELS_LAST" else f"NC{spatial}"
        attrs["dilations"] = self.attrs.get("dilations") or (1,) * rank
        return (Conv2D if rank == 4 else Conv3D)(attrs=attrs, location=self.location)

    def infer_shape(self) -> Shape:
        *size, _, outputs = self.filter.shape
        plain = self.plain(self.filter.rank)
        return plain.slid_shape(shape_of_rank(self.x, plain.rank), plain.window_of(size, plain.dilations), outputs)

    def evaluate(self, x: Array, filter: Array) -> Array:
        return self.plain(filter.ndim).evaluate(x, filter)


class SquareBlocks(Op):
    x = Operand(0, rank=4)
    amounts = Operand(1, rank=2)
    block_size = Attr[int]()
    general: ClassVar[type[Op]]

    def infer_shape(self) -> Shape:
        batch, height, width, channels = shape_of_rank(self.x, 4)
        (top, bottom, left, right), block = integers_of(self.amounts), self.block_size
        if self.general is arrays.SpaceToBatchND:
            sizes = batch * block * block, (top + height + bottom) // block, (left + width + right) // block
        else:
            sizes = batch // (block * block), height * block - top - bottom, width * block - left - right
        return (*map(dims.as_size, sizes), channels)

    def evaluate(self, x: Array, amounts: Array) -> Array:
        return np.asarray(self.general().evaluate(x, np.array([self.block_size] * 2), amounts))


SpaceToBatch = named("tf.SpaceToBatch", SquareBlocks, general=arrays.SpaceToBatchND)
BatchToSpace = named("tf.BatchToSpace", SquareBlocks, general=arrays.BatchToSpaceND)
