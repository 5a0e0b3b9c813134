"""Uniform quantized element types: `real = scale * (stored - zero_point)`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.ir.dtypes import F32, Array, DType


class Quantization(NamedTuple):
    """How a tensor's integers stand for real numbers.

    With no `axis` there is one scale, and with one a scale for each index of that axis. A `block_size` cuts the
    last axis into runs of that length, each with its own scale; the scales are then in row-major order.
    """

    storage: DType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    narrowed: tuple[int, int] | None = None
    expressed: DType = F32
    block_size: int | None = None

    @property
    def limits(self) -> tuple[int, int]:
        return self.narrowed or self.storage.limits

    @property
    def is_per_tensor(self) -> bool:
        return self.axis is None and self.block_size is None

    def quantize(self, real: Array) -> Array:
        """Rounds halves away from zero, as LiteRT does."""
        scale, zero_point = self._broadcast_to(real.shape)
        exact = np.float64 if self.storage.bits > 16 else np.float32
        half = np.nextafter(exact(0.5), exact(0))  # Adding exactly 0.5 would round up the float just below it.
        steps = np.asarray(np.asarray(real, exact) / scale.astype(exact))
        steps += np.copysign(half, steps)  # In place from here on, since weights are large.
        np.trunc(steps, out=steps)
        if zero_point.any():
            steps += zero_point.astype(exact)
        return np.asarray(steps.clip(*self.limits, out=steps).astype(self.storage.numpy))

    def dequantize(self, stored: Array) -> Array:
        scale, zero_point = self._broadcast_to(stored.shape)
        exact = np.float64 if self.storage.bits > 16 else np.float32
        real: Array = stored.astype(exact)
        if zero_point.any():
            real -= zero_point.astype(exact)
        real *= scale.astype(exact)
        return np.asarray(real, self.expressed.numpy)

    def _broadcast_to(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        def spread(values: Array) -> Array:
            if values.size == 1:
                return values.reshape(())
            if self.block_size:
                return np.repeat(values.reshape(*shape[:-1], -1), self.block_size, -1)[..., : shape[-1]]
            return values.reshape([-1 if axis == self.axis else 1 for axis in range(len(shape))])

        return spread(np.array(self.scales)), spread(np.array(self.zero_points))

    def __str__(self) -> str:
        storage = self.storage.name.replace("ui", "u")
        if self.limits != self.storage.limits:
            storage += "<{}:{}>".format(*self.limits)
        pairs = [
            np.format_float_scientific(scale, min_digits=6) + (f":{zero_point}" if zero_point else "")
            for scale, zero_point in zip(self.scales, self.zero_points, strict=True)
        ]
        if self.is_per_tensor:
            return f"!quant.uniform<{storage}:{self.expressed}, {pairs[0]}>"
        along = f"{{-1:{self.block_size}}}" if self.block_size else self.axis
        return f"!quant.uniform<{storage}:{self.expressed}:{along}, {{{','.join(pairs)}}}>"
