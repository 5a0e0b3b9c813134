"""Finds dilated convolutions, which TensorFlow's Python API builds from SpaceToBatchND, Conv2D, BatchToSpaceND."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects import common, tf
from litesmith.dialects.common import TensorBuilder
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dim, Op, Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import inserted_axes, is_misdeclared, is_weight

DILATION = Patterns(TfBuilder)


def pad_or_crop(b: TensorBuilder, x: Value, pairs: Sequence[tuple[int, int]]) -> Value:
    """Pads with zeros; a negative amount cuts elements off."""
    x = b.pad(x, [(max(low, 0), max(high, 0)) for low, high in pairs])
    if min(map(min, pairs)) >= 0:
        return x
    return b.index(x, *(slice(-low if low < 0 else None, high if high < 0 else None) for low, high in pairs))


def _per_axis(op: common.BatchShuffle, rank: int) -> tuple[list[int], list[tuple[Dim, Dim]]]:
    """The block and the margins of each axis, the batch included."""
    block = op.block_shape.ints
    rest = rank - 1 - len(block)
    return [1, *block, *[1] * rest], [(0, 0), *op.pairs, *[(0, 0)] * rest]


@DILATION.on(tf.BatchToSpaceND)
def dilate_convolution(unshuffle: common.BatchShuffle, b: TfBuilder) -> Outcome:
    """batch_to_space([squeeze](conv([expand](space_to_batch(x))))) -> [squeeze](dilated conv([expand](x)))"""
    squeeze = unshuffle.x.made_only_for_this_by(common.Reshaping)
    conv = (squeeze or unshuffle).operands[0].made_by(tf.Convolution)
    if conv is None:
        return None
    expand = conv.x.made_by(common.Reshaping) if squeeze else None
    shuffle = (expand or conv).operands[0].made_by(common.SpaceToBatchND)
    if shuffle is None or bool(expand) != bool(squeeze):
        return None
    if len(conv.result.users) != 1:
        return Skip("the convolution's result is needed too")
    if is_misdeclared(unshuffle) or shuffle.x.type.dims is None:
        return Skip("the shapes before and after the blocks are not known to fit")
    window = conv.window
    if set(conv.strides) != {1} or shuffle.block_shape.ints != unshuffle.block_shape.ints:
        return Skip("the convolution has a stride, or the two blocks differ")
    rank = conv.rank - bool(squeeze)
    (block, paddings), (_, crops) = _per_axis(shuffle, rank), _per_axis(unshuffle, rank)
    # With dynamic sizes both depend on the size, but their difference does not.
    margins = [(dims.static(p0 - c0), dims.static(p1 - c1)) for (p0, p1), (c0, c1) in zip(paddings, crops, strict=True)]

    x, unit_axis = shuffle.x, None
    if expand and squeeze:
        places = set(_unit_axes(expand, expand.x, conv.x)) & set(_unit_axes(squeeze, squeeze.result, conv.result))
        places &= set(range(1, conv.rank))
        if not places:
            return Skip("the reshapes around the convolution do not add and remove the same axis")
        unit_axis = min(places)
        block.insert(unit_axis, 1)
        margins.insert(unit_axis, (0, 0))
        paddings.insert(unit_axis, (0, 0))
        x = b.expand_dims(x, unit_axis)
    if block[conv.channel_axis] != 1 or margins[conv.channel_axis] != (0, 0) or paddings[conv.channel_axis] != (0, 0):
        return Skip("the blocks cut across the channels")

    own_pads = window.static_pads(dims.unknown_shape(conv.rank - 2))
    for axis, (low, high) in zip(conv.spatial(range(conv.rank)), own_pads, strict=True):
        margins[axis] = (margins[axis][0] + low * block[axis], margins[axis][1] + high * block[axis])
    dilations = tuple(own * factor for own, factor in zip(conv.dilations, block, strict=True))
    same = (
        conv.window_of(window.size, dilations)._replace(padding="SAME").static_pads(dims.unknown_shape(conv.rank - 2))
    )
    is_same = conv.spatial(margins) == same and any(map(any, same))
    attrs = conv.attrs | {"dilations": dilations, "padding": "SAME" if is_same else "VALID"}
    attrs.pop("explicit_paddings", None)
    (y,) = b.rebuild(conv, [x if is_same else pad_or_crop(b, x, margins), conv.filter], attrs)
    return y if unit_axis is None else b.squeeze(y, unit_axis)


def _unit_axes(op: Op, short: Value, long: Value) -> list[int]:
    """The positions at which `op` may have added or removed an axis of size 1."""
    if isinstance(op, common.ExpandDims):
        return [op.axis.scalar_int % long.rank]
    if isinstance(op, common.Squeeze) and len(op.squeeze_dims) == 1:
        return [op.squeeze_dims[0] % long.rank]
    return inserted_axes(short.shape, long.shape)


def _follows_a_shuffle(value: Value) -> bool:
    for _ in range(16):
        op = value.producer
        if op is None or isinstance(op, common.BatchShuffle) or not op.operands:
            return isinstance(op, common.SpaceToBatchND)
        value = next((operand for operand in op.operands if not is_weight(operand)), op.operands[0])
    return False


@DILATION.on(tf.BatchToSpaceND)
def unshuffle_before_pointwise_op(unshuffle: common.BatchShuffle, b: TfBuilder) -> Outcome:
    """batch_to_space(f(y)) -> f(batch_to_space(y)) for a pointwise `f`, to bring it next to the convolution."""
    op = unshuffle.x.producer
    if op is None or len(unshuffle.x.users) != 1 or len(op.results) != 1 or not _follows_a_shuffle(unshuffle.x):
        return None
    block, crops = _per_axis(unshuffle, unshuffle.x.rank)
    moved = [axis - len(block) for axis in range(len(block)) if axis == 0 or block[axis] != 1 or crops[axis] != (0, 0)]
    if isinstance(op, tf.BiasAdd | tf.Conv2D):
        is_pointwise = isinstance(op, tf.BiasAdd) or (op.window[:2] == ((1, 1), (1, 1)) and op.padding != "EXPLICIT")
        images = [op.operands[0]] if is_pointwise and op.channel_axis % len(block) - len(block) not in moved else []
    elif op.is_elementwise:
        images = [v for v in op.operands if any(-axis <= v.rank and v.shape[axis] != 1 for axis in moved)]
        images = images if images and images[0].shape == unshuffle.x.shape else []
    else:
        return None
    if len(set(images)) != 1:
        return Skip("the op does not treat every pixel of one image alike")
    unshuffled = b.op(tf.BatchToSpaceND, images[0], *unshuffle.operands[1:])
    return b.rebuild(op, [unshuffled if value is images[0] else value for value in op.operands])


@DILATION.on(tf.BatchToSpaceND)
def unshuffle_before_pad(unshuffle: common.BatchShuffle, b: TfBuilder) -> Outcome:
    """batch_to_space(pad(y)) -> pad(batch_to_space(y)). Each padded zero becomes `block` zeros of the result."""
    pad = unshuffle.x.made_only_for_this_by(common.Pad)
    if pad is None or not _follows_a_shuffle(pad.x):
        return None
    block, crops = _per_axis(unshuffle, len(pad.pairs))
    if pad.pairs[0] != (0, 0):
        return Skip("the batch is padded")
    left = [
        [dims.static(crop - amount * factor) for crop, amount in zip(crop_pair, pad_pair, strict=True)]
        for crop_pair, pad_pair, factor in zip(crops, pad.pairs, block, strict=True)
    ]
    new_crops = [[max(amount, 0) for amount in pair] for pair in left[1 : 1 + len(unshuffle.pairs)]]
    sizes = zip(pad.x.shape[1:], block[1:], new_crops, strict=False)
    if any(isinstance(size, int) and size * factor < sum(pair) for size, factor, pair in sizes):
        return Skip("the crops reach from one padding into the other")
    unshuffled = b.op(tf.BatchToSpaceND, pad.x, unshuffle.block_shape, b.ints(new_crops))
    return b.pad(unshuffled, [[max(-amount, 0) for amount in pair] for pair in left])
