"""Ops that cut images and volumes into patches, and put them together again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from litesmith.importers.keras.ops.elementwise import cast, maximum, round
from litesmith.importers.keras.ops.indexing import gather, slice
from litesmith.importers.keras.ops.numbers import as_floats
from litesmith.importers.keras.ops.shaping import (
    arange,
    expand_dims,
    moveaxis,
    ones,
    pad,
    per_axis,
    reshape,
    shape,
    squeeze,
    swapaxes,
    transpose,
)
from litesmith.importers.keras.ops.signals import overlap_and_add, pad_last
from litesmith.importers.keras.ops.windows import PerAxis, channels_last, image_patches
from litesmith.importers.keras.tensor import Size, Tensor


def _rank_of(size: PerAxis) -> int:
    return 2 if isinstance(size, int) else len(size)


def _on_batch(compute: Callable[[Tensor], Tensor], x: Tensor, rank: int, data_format: str | None) -> Tensor:
    """Runs `compute`, which wants a channels-last batch, on a batch or a single item with `rank` spatial axes."""
    if x.ndim == rank + 1:
        return squeeze(channels_last(compute, expand_dims(x, 0), data_format), 0)
    return channels_last(compute, x, data_format)


def extract_patches(
    images: Tensor,
    size: PerAxis,
    strides: PerAxis | None = None,
    dilation_rate: PerAxis = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    rank = _rank_of(size)
    extract = image_patches if rank == 2 else _volume_patches
    return _on_batch(lambda x: extract(x, size, strides or size, dilation_rate, padding), images, rank, data_format)


def _volume_patches(x: Tensor, size: PerAxis, strides: PerAxis, rates: PerAxis, padding: str) -> Tensor:
    """Gathers along the depth, and takes the patches of each slice."""
    (depth, *size), (stride, *strides), (rate, *rates) = (per_axis(each, 3) for each in (size, strides, rates))
    flat = image_patches(reshape(x, [-1, *shape(x)[2:]]), size, strides, rates, padding)
    slices, extent = reshape(flat, [*shape(x)[:2], *shape(flat)[1:]]), (depth - 1) * rate + 1
    if padding == "same":
        missing = maximum((x.size(1) - 1) // stride * stride + extent - x.size(1), 0)
        slices = pad(slices, [(0, 0), (missing // 2, missing - missing // 2), *[(0, 0)] * 3])
    places = expand_dims(arange(0, slices.size(1) - extent + 1, stride), 1) + arange(depth) * rate
    patches = moveaxis(gather(slices, places, 1), 2, -2)
    return reshape(patches, [*shape(patches)[:4], depth * flat.static_size(-1)])


def _summed_patches(patches: Tensor, strides: Sequence[int], rates: Sequence[int]) -> Tensor:
    """Sums [batch, *grid, *patch, channels] into [batch, *image, channels]."""
    for done, (stride, rate) in enumerate(zip(strides, rates, strict=True)):
        frames = moveaxis(patches, [1 + done, 1 + len(strides)], [-2, -1])
        if rate > 1:
            spread = pad_last(expand_dims(frames, -1), 0, rate - 1)
            frames = reshape(spread, [*shape(frames)[:-1], frames.size(-1) * rate])[..., : 1 - rate]
        patches = moveaxis(overlap_and_add(frames, stride), -1, 1 + done)
    return patches


def _in_size(x: Tensor, starts: Sequence[Size], sizes: Sequence[Size]) -> Tensor:
    """The part of a channels-last batch at `starts`, with zeros where it reaches past the end."""
    ends = [
        (0, maximum(start + size - have, 0)) for start, size, have in zip(starts, sizes, shape(x)[1:-1], strict=True)
    ]
    return slice(pad(x, [(0, 0), *ends, (0, 0)]), [0, *starts, 0], [-1, *sizes, -1])


def reconstruct_patches(
    patches: Tensor,
    size: PerAxis,
    output_size: Sequence[int] | None = None,
    strides: PerAxis | None = None,
    padding: str = "valid",
    data_format: str | None = None,
    reduction: str = "mean",
) -> Tensor:
    rank = _rank_of(size)
    sizes, steps = per_axis(size, rank), per_axis(strides or size, rank)

    def reconstructed(x: Tensor) -> Tensor:
        grid, (channels, rest) = shape(x)[1:-1], divmod(x.static_size(-1), math.prod(sizes))
        if rest:
            raise ValueError(f"{x.shape[-1]} numbers are no patch of the size {sizes}")
        if steps == sizes:
            order = [0, *(axis + side * rank for axis in range(1, rank + 1) for side in (0, 1)), -1]
            tiles = transpose(reshape(x, [x.size(0), *grid, *sizes, channels]), order)
            y = reshape(tiles, [x.size(0), *(count * each for count, each in zip(grid, sizes, strict=True)), channels])
        else:
            y = _summed_patches(reshape(as_floats(x)[0], [x.size(0), *grid, *sizes, channels]), steps, [1] * rank)
            if reduction == "mean":
                y = y / maximum(_summed_patches(ones([1, *grid, *sizes, 1]), steps, [1] * rank), 1)
            y = cast(round(y) if x.value.dtype.is_integer else y, x.dtype)
        if output_size is None:
            return y
        spare = [maximum(have - wanted, 0) for have, wanted in zip(shape(y)[1:-1], output_size, strict=True)]
        return _in_size(y, [each // 2 if padding == "same" else 0 for each in spare], output_size)

    return _on_batch(reconstructed, patches, rank, data_format)


def unfold(x: Tensor, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1) -> Tensor:
    """From [batch, channels, height, width] to [batch, channels * patch, places]."""
    images = pad(moveaxis(x, 1, -1), [(0, 0), *((each, each) for each in per_axis(padding, 2)), (0, 0)])
    patches = image_patches(images, kernel_size, stride, dilation, "valid")
    places, area, channels = patches.size(1) * patches.size(2), math.prod(per_axis(kernel_size, 2)), x.size(1)
    return reshape(swapaxes(reshape(patches, [-1, places, area, channels]), 1, 3), [-1, channels * area, places])


def fold(
    x: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Sums what `unfold` gives into images."""
    sizes, kernel, rates, margins, steps = (
        per_axis(each, 2) for each in (output_size, kernel_size, dilation, padding, stride)
    )
    grid = [(sizes[i] + 2 * margins[i] - rates[i] * (kernel[i] - 1) - 1) // steps[i] + 1 for i in range(2)]
    patches = reshape(x, [-1, x.static_size(1) // math.prod(kernel), *kernel, *grid])
    images = _summed_patches(transpose(patches, [0, 4, 5, 2, 3, 1]), steps, rates)
    return moveaxis(_in_size(images, margins, sizes), -1, 1)
