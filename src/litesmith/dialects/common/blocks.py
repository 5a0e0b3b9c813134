"""Ops that move blocks of an image between its spatial axes and its batch or channels."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.common.base import Rearranges, shape_of_rank
from litesmith.dialects.common.slicing import pairs_of
from litesmith.dialects.kernels.window import pad_with
from litesmith.ir import Array, Attr, Dim, Op, Operand, Shape, dims


class BatchShuffle(Op):
    moves_data = True
    x = Operand(0)
    block_shape = Operand(1, rank=1)
    margins = Operand(2, rank=2)  # The paddings or the crops.

    @property
    def pairs(self) -> list[tuple[Dim, Dim]]:
        return pairs_of(self.margins)

    def shuffled(self, batch: Dim, axes: list[tuple[Dim, int, Dim]], blocks: int) -> Shape:
        """The new batch and spatial sizes, from each axis's size, block and total margin."""
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        shape = self.x.shape
        if not self.block_shape.is_known:
            return dims.unknown_shape(len(shape))
        block = self.block_shape.ints
        if min(block, default=1) < 1 or len(block) >= len(shape) or len(block) != len(self.pairs):
            raise self.invalid(f"cannot take blocks of {list(block)} with {self.margins.type} from {self.x.type}")
        axes = [(n, b, low + high) for n, b, (low, high) in zip(shape[1:], block, self.pairs, strict=False)]
        return (*map(dims.as_size, self.shuffled(shape[0], axes, math.prod(block))), *shape[len(block) + 1 :])


class SpaceToBatchND(BatchShuffle):
    def shuffled(self, batch: Dim, axes: list[tuple[Dim, int, Dim]], blocks: int) -> Shape:
        return (batch * blocks, *((size + padding) // block for size, block, padding in axes))

    def evaluate(self, x: Array, block_shape: Array, paddings: Array) -> Array:
        block, count = block_shape.tolist(), len(block_shape)
        rest = x.shape[count + 1 :]
        x = pad_with(x, [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)], 0)
        outer = [size // b for size, b in zip(x.shape[1:], block, strict=False)]
        x = x.reshape(len(x), *(size for pair in zip(outer, block, strict=True) for size in pair), *rest)
        x = np.moveaxis(x, range(2, 2 * count + 1, 2), range(count))
        return x.reshape(math.prod(x.shape[: count + 1]), *outer, *rest)


class BatchToSpaceND(BatchShuffle):
    def shuffled(self, batch: Dim, axes: list[tuple[Dim, int, Dim]], blocks: int) -> Shape:
        return (batch // blocks, *(size * block - crop for size, block, crop in axes))

    def evaluate(self, x: Array, block_shape: Array, crops: Array) -> Array:
        block, count = block_shape.tolist(), len(block_shape)
        batch, rest = len(x) // math.prod(block), x.shape[count + 1 :]
        spatial = [size * b for size, b in zip(x.shape[1:], block, strict=False)]
        x = np.moveaxis(x.reshape(*block, batch, *x.shape[1:]), range(count), range(2, 2 * count + 1, 2))
        kept = (slice(low, size - high) for size, (low, high) in zip(spatial, crops.tolist(), strict=True))
        return x.reshape(batch, *spatial, *rest)[(slice(None), *kept)]


class DepthShuffle(Rearranges):
    x = Operand(0, rank=4)
    block_size = Attr[int]()
    data_format = Attr("NHWC", choices=("NHWC", "NCHW"))

    def shuffled(self, height: Dim, width: Dim, depth: Dim) -> Shape:
        raise NotImplementedError

    def shuffle(self, x: Array) -> Array:
        raise NotImplementedError

    def verify(self) -> None:
        if self.block_size < 1:
            raise self.invalid("requires a positive block_size")

    def infer_shape(self) -> Shape:
        sizes = dict(zip(self.data_format, shape_of_rank(self.x, 4), strict=True))
        sizes.update(zip("HWC", self.shuffled(sizes["H"], sizes["W"], sizes["C"]), strict=True))
        return tuple(sizes[axis] for axis in self.data_format)

    def evaluate(self, x: Array) -> Array:
        return (
            self.shuffle(x) if self.data_format == "NHWC" else np.moveaxis(self.shuffle(np.moveaxis(x, 1, -1)), -1, 1)
        )


class SpaceToDepth(DepthShuffle):
    def shuffled(self, height: Dim, width: Dim, depth: Dim) -> Shape:
        return height // self.block_size, width // self.block_size, depth * self.block_size**2

    def shuffle(self, x: Array) -> Array:
        (n, h, w, c), b = x.shape, self.block_size
        return x.reshape(n, h // b, b, w // b, b, c).swapaxes(2, 3).reshape(n, h // b, w // b, b * b * c)


class DepthToSpace(DepthShuffle):
    def shuffled(self, height: Dim, width: Dim, depth: Dim) -> Shape:
        return height * self.block_size, width * self.block_size, depth // self.block_size**2

    def shuffle(self, x: Array) -> Array:
        (n, h, w, c), b = x.shape, self.block_size
        return x.reshape(n, h, w, b, b, c // (b * b)).swapaxes(2, 3).reshape(n, h * b, w * b, c // (b * b))
