"""Trades the stride of a model's first convolution for channels.

An image has too few channels to fill a matrix unit. With stride b, each b x b block of pixels can become one pixel
with b * b times the channels, under a smaller filter with stride 1. The filter gains zeros, so it is more arithmetic.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.window_gradients import Conv2DBackpropFilter
from litesmith.ir import Function, Module, Op, Patterns, Unknown, Value, define_pass, dims, erase_dead_ops, rewrite
from litesmith.passes.canonicalize.control.regions import replace_op

_MAX_CHANNELS = 8


@define_pass("tf-space-to-depth")
def space_to_depth(module: Module) -> None:
    """Rewrites each signature's first convolution, if it is strided, as SpaceToDepth and one with stride 1."""
    for function in module.entries:
        if stem := find_stem(function):
            stem.rewrite()
    rewrite(module, Patterns(), folding=False)


class _Axis(NamedTuple):
    """One spatial axis: the filter is padded by `front` and `back` to `taps` blocks, the image by `low` and `high`."""

    front: int
    back: int
    taps: int
    low: int
    high: int

    @staticmethod
    def of(size: int, kernel: int, low: int, output: int, block: int) -> _Axis:
        front = -low % block
        back = -(kernel + front) % block
        taps, blocks_before = (front + kernel + back) // block, (low + front) // block
        return _Axis(front, back, taps, blocks_before, output + taps - 1 - size // block - blocks_before)


class _Stem(NamedTuple):
    """A model's first convolution, `conv`, which reads `image` through the pads and casts of `chain`."""

    image: Value
    chain: list[Op]
    conv: tf.Conv2D
    axes: list[_Axis]

    @property
    def block(self) -> int:
        return self.conv.strides[1]

    @property
    def gradients(self) -> list[Conv2DBackpropFilter]:
        conv = self.conv
        return [
            user
            for user in conv.x.users
            if isinstance(user, Conv2DBackpropFilter)
            and (user.x, user.data_format, user.result.type.dims) == (conv.x, conv.data_format, conv.filter.shape)
            and user.window_of(conv.window.size, user.dilations) == conv.window
        ]

    @property
    def is_self_contained(self) -> bool:
        """Whether nothing else needs the image as it is."""
        links = [self.image, *(op.result for op in self.chain)]
        return all(link.has_one_use for link in links[:-1]) and len(links[-1].users) == 1 + len(self.gradients)

    def rewrite(self) -> Value:
        """Rewrites the convolution and its filter gradients, and returns the result of the SpaceToDepth."""
        gradients, source = self.gradients, self.conv.x
        first_user = next(op for op in self.conv.block or () if op in source.users)
        b = TfBuilder.before(self.chain[0] if self.chain else first_user)
        x = blocks = b.op(tf.SpaceToDepth, self.image, block_size=self.block, data_format="NHWC")
        for cast in self.chain:
            x = b.cast(x, cast.result.dtype)
        x = b.pad(x, [(0, 0), *((axis.low, max(axis.high, 0)) for axis in self.axes), (0, 0)])
        if any(axis.high < 0 for axis in self.axes):
            x = b.index(x, slice(None), *(slice(None, min(axis.high, 0) or None) for axis in self.axes))
        plain: dict[str, Any] = {"strides": (1, 1, 1, 1), "padding": "VALID", "explicit_paddings": ()}
        for gradient in gradients:
            b = TfBuilder.before(gradient)
            in_blocks = b.op(type(gradient), x, b.ints(self._filter_shape), gradient.gradient, **gradient.attrs | plain)
            replace_op(gradient, [self._filter_from_blocks(b, in_blocks)])
        b = TfBuilder.before(self.conv)
        replace_op(self.conv, [b.op(tf.Conv2D, x, self._filter_in_blocks(b), **self.conv.attrs | plain)])
        erase_dead_ops(self.chain)
        return blocks

    @property
    def _filter_shape(self) -> tuple[int, ...]:
        channels, outputs = self.conv.filter.type.static_shape[2:]
        return self.axes[0].taps, self.axes[1].taps, self.block**2 * channels, outputs

    def _filter_in_blocks(self, b: TfBuilder) -> Value:
        (rows, columns), filter = self.axes, self.conv.filter
        padded = b.pad(filter, [(rows.front, rows.back), (columns.front, columns.back), (0, 0), (0, 0)])
        split = b.reshape(padded, [rows.taps, self.block, columns.taps, self.block, *filter.shape[2:]])
        return b.reshape(b.transpose(split, (0, 2, 1, 3, 4, 5)), self._filter_shape)

    def _filter_from_blocks(self, b: TfBuilder, in_blocks: Value) -> Value:
        (rows, columns), shape = self.axes, self.conv.filter.shape
        split = b.reshape(in_blocks, [rows.taps, columns.taps, self.block, self.block, *shape[2:]])
        sizes = [rows.taps * self.block, columns.taps * self.block, *shape[2:]]
        return b.slice(
            b.reshape(b.transpose(split, (0, 2, 1, 3, 4, 5)), sizes), [rows.front, columns.front, 0, 0], shape
        )


def find_stem(function: Function) -> _Stem | None:
    conv = next((op for op in function.body if isinstance(op, tf.Conv2D)), None)
    try:
        return _stem_of(conv) if conv else None
    except Unknown:
        return None


def _stem_of(conv: tf.Conv2D) -> _Stem | None:
    block, window = conv.strides[1], conv.window
    if conv.channels_first or block < 2 or conv.strides != (1, block, block, 1) or set(conv.dilations) != {1}:
        return None
    *kernel, channels, _ = conv.filter.type.static_shape
    if conv.x.shape[3] != channels or channels > _MAX_CHANNELS:
        return None
    lows = [low for low, _ in window.static_pads(conv.spatial(conv.x.shape))]
    outputs = map(dims.static, window.output(conv.spatial(conv.x.shape)))
    image = conv.x
    chain: list[Op] = []
    while (op := image.producer) is not None and (isinstance(op, tf.Cast) or _pads_spatially(op)):
        if isinstance(op, tf.Pad):
            lows = [low + dims.static(pair[0]) for low, pair in zip(lows, op.pairs[1:3], strict=True)]
        image, chain = op.operands[0], [op, *chain]
    sizes = [dims.static(size) for size in image.shape[1:3]]
    if any(size % block for size in sizes):
        return None
    return _Stem(
        image, chain, conv, [_Axis.of(*each, block) for each in zip(sizes, kernel, lows, outputs, strict=True)]
    )


def _pads_spatially(op: Op) -> bool:
    return isinstance(op, tf.Pad) and op.paddings.is_known and op.pairs[0] == op.pairs[3] == (0, 0)
