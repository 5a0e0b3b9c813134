"""The tf ops that cut a window out of each image, at a place of its own."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common import named, requested_shape_of_rank, shape_of_rank
from litesmith.dialects.common.randomness import Random
from litesmith.ir import Array, Attr, Effect, Operand, Shape


class ExtractGlimpse(Random):
    """What lies outside the image is zero, or noise in the range of the image's values."""

    images = Operand(0, rank=4)
    size = Operand(1, rank=1)
    offsets = Operand(2, rank=2)
    centered = Attr(True)
    normalized = Attr(True)
    uniform_noise = Attr(True)
    noise = Attr("uniform", choices=("uniform", "gaussian", "zero", ""))
    version: ClassVar[int]

    @property
    def own_effect(self) -> Effect:  # type: ignore[override]
        return Effect.NONE if self.filling == "zero" else Effect.READS

    @property
    def filling(self) -> str:
        return self.noise or ("uniform" if self.uniform_noise else "gaussian")

    def infer_shape(self) -> Shape:
        batch, _, _, channels = shape_of_rank(self.images, 4)
        return (batch, *requested_shape_of_rank(self.size, 2), channels)

    def corners(self, offsets: Any, extent: Any, size: Any) -> Any:
        """The first row and column of each window, before they are truncated. It takes arrays or expressions."""
        is_middle = self.version == 1 or (self.normalized and self.centered)
        if self.normalized:
            offsets = offsets * extent
        if self.centered:
            offsets = (offsets * 0.5 if is_middle else offsets) + extent * 0.5
        return offsets - size * 0.5 if is_middle else offsets

    def evaluate(self, images: Array, size: Array, offsets: Array) -> Array:
        if offsets.shape != (len(images), 2):
            raise ValueError(f"offsets of shape {offsets.shape} do not fit {len(images)} images")
        extent = np.array(images.shape[1:3])
        corners = self.corners(offsets, extent.astype(offsets.dtype), size.astype(offsets.dtype)).astype(np.int64)
        rows = (corners[:, 0, None] + np.arange(size[0]))[:, :, None]
        columns = (corners[:, 1, None] + np.arange(size[1]))[:, None]
        inside = rows.clip(0, extent[0] - 1), columns.clip(0, extent[1] - 1)
        windows = images[(np.arange(len(images))[:, None, None], *inside)]
        is_inside = (inside[0] == rows) & (inside[1] == columns)
        return np.where(is_inside[..., None], windows, self._noise(images, windows.shape))

    def _noise(self, images: Array, shape: tuple[int, ...]) -> Array:
        if self.filling == "zero":
            return np.zeros((), images.dtype)
        axes = (1, 2, 3) if self.filling == "uniform" else (1, 2)
        low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
        if self.filling == "uniform":
            return np.asarray(low + (high - low) * self.generator.random(shape))
        drawn = self.generator.normal(images.mean(axes, keepdims=True), images.std(axes, keepdims=True), shape)
        return np.asarray(drawn.clip(low, high))


named("tf.ExtractGlimpse", ExtractGlimpse, version=1)
named("tf.ExtractGlimpseV2", ExtractGlimpse, version=2)
