"""The options and limits for reading samples."""

from __future__ import annotations

import math
from typing import Annotated, Literal, NamedTuple, TypeAlias

from litesmith.errors import UsageError
from litesmith.option_schema import PHOTOS, Flag, check_choices, numbers

MOST_SAMPLES = 100
"""The check and the guard read `--sample` only this far."""

Resize: TypeAlias = Literal["crop", "stretch"]


class PhotoOptions(NamedTuple):
    """A pixel from 0 to 255 becomes `(pixel - image_mean) * image_scale`."""

    image_resize: Annotated[Resize, Flag(PHOTOS, "how a photo gets the input's shape")] = "crop"
    image_size: Annotated[
        tuple[int, int] | None,
        Flag(PHOTOS, "the size of photos, where the model leaves it open", metavar="H,W", parse=numbers(int, 2)),
    ] = None
    # If both are None, the model has to tell. If one is given, the other leaves the pixels as they are.
    image_mean: Annotated[
        tuple[float, ...] | None,
        Flag(
            PHOTOS,
            "subtracted from pixels of 0 to 255, if the model does not tell",
            metavar="M[,M,M]",
            parse=numbers(float),
        ),
    ] = None
    image_scale: Annotated[
        tuple[float, ...] | None,
        Flag(PHOTOS, "then multiplies them; 1/127.5 is allowed", metavar="S[,S,S]", parse=numbers(float)),
    ] = None

    def check(self) -> None:
        check_choices(self)
        if min(self.image_size or (1,)) < 1:
            raise UsageError("--image-size must be HEIGHT,WIDTH, both positive")
        means, scales = self.image_mean or (0,), self.image_scale or (1,)
        if not all(map(math.isfinite, means + scales)) or 0 in scales:
            raise UsageError("--image-mean and --image-scale must be finite, and a scale cannot be 0")
