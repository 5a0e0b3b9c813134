"""What a user can say about turning photos into tensors."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias, get_args

from litesmith.errors import UsageError

Resize: TypeAlias = Literal["crop", "stretch"]
RESIZES: tuple[Resize, ...] = get_args(Resize)


class PhotoOptions(NamedTuple):
    """Each field is a flag and a keyword. A pixel from 0 to 255 becomes `(pixel - image_mean) * image_scale`."""

    image_resize: Resize = "crop"
    image_size: tuple[int, int] | None = None
    # If both are None, the model has to tell. If one is given, the other leaves the pixels as they are.
    image_mean: float | tuple[float, ...] | None = None
    image_scale: float | tuple[float, ...] | None = None

    def check(self) -> None:
        if self.image_resize not in RESIZES:
            raise UsageError(
                f"--image-resize cannot be {self.image_resize!r}", hint=f"choose from {', '.join(RESIZES)}"
            )
        if min(self.image_size or (1,)) < 1:
            raise UsageError("--image-size must be HEIGHT,WIDTH, both positive")
        means, scales = numbers(self.image_mean, 0), numbers(self.image_scale, 1)
        if not all(map(math.isfinite, means + scales)) or 0 in scales:
            raise UsageError("--image-mean and --image-scale must be finite, and a scale cannot be 0")


def numbers(given: float | tuple[float, ...] | None, default: float) -> tuple[float, ...]:
    """One number, or one for each channel, as a tuple."""
    if given is None:
        return (default,)
    return (given,) if isinstance(given, (int, float)) else tuple(map(float, given))
