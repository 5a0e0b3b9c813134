"""The ways in which image models want their pixels scaled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.ir import Array, Type


class Scaling(NamedTuple):
    """`(pixel - mean) * scale`, for pixels from 0 to 255. Each is one number, or one for each channel."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    def fits(self, channels: int) -> bool:
        return {len(self.mean), len(self.scale)} <= {1, channels}

    def apply(self, pixels: Array, axis: int) -> Array:
        mean, scale = self._along(axis)
        return np.asarray((pixels - mean) * scale, np.float32)

    def undo(self, values: Array, axis: int) -> Array:
        mean, scale = self._along(axis)
        return np.asarray(values / scale + mean, np.float32)

    def _along(self, axis: int) -> list[Array]:
        return [np.reshape(each, (-1,) + (1,) * (-1 - axis)) for each in self]

    @property
    def flags(self) -> str:
        means = ",".join(f"{mean:g}" for mean in self.mean)
        scales = ",".join(f"1/{1 / scale:g}" if scale < 1 else f"{scale:g}" for scale in self.scale)
        return f"--image-mean {means} --image-scale {scales}"

    def __str__(self) -> str:
        return USUAL.get(self, f"as with {self.flags}")


RAW = Scaling((0,), (1,))
UNIT = Scaling((0,), (1 / 255,))
SYMMETRIC = Scaling((127.5,), (1 / 127.5,))
IMAGENET = Scaling((123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375))
CENTRED = Scaling((123.68, 116.779, 103.939), (1,))

USUAL = {
    RAW: "from 0 to 255",
    UNIT: "from 0 to 1",
    SYMMETRIC: "from -1 to 1",
    IMAGENET: "standardized by ImageNet's mean and deviation",
    CENTRED: "from 0 to 255, less ImageNet's mean",
}


def channel_axis(type: Type) -> int | None:
    """-1 or -3 for an image of 1, 3 or 4 channels, with or without a batch axis; else None."""
    sizes = type.sizes or ()
    return next((axis for axis in (-1, -3) if len(sizes) in (3, 4) and sizes[axis] in (1, 3, 4)), None)


def apparent_scaling(low: float, high: float, channels: int) -> Scaling | None:
    """The usual scaling that gives images such extremes, if there is one."""
    for scaling in USUAL:
        if scaling.fits(channels):
            ends = scaling.apply(np.array([[0.0], [255.0]]), -1)
            least, most = ends.min(), ends.max()
            slack = (most - least) / 100
            if least - slack <= low and most / 4 < high <= most + slack:
                return scaling
    return None
