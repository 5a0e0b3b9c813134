"""The options and limits for reading samples."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from litesmith.errors import UsageError
from litesmith.option_schema import DATA, PHOTOS, Flag, check_choices, numbers

MOST_SAMPLES = 100
"""The check and the guard read `--sample` only this far."""

_MOST_HERTZ = 1_000_000

Resize: TypeAlias = Literal["crop", "stretch"]


class DataOptions(NamedTuple):
    """How to read the user's files. A pixel from 0 to 255 becomes `(pixel - image_mean) * image_scale`."""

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

    sample_rate: Annotated[int | None, Flag(DATA, "the rate of the audio that the model takes", metavar="HZ")] = None
    label_column: Annotated[
        str | None, Flag(DATA, "the column or array that holds the labels: a name, or a number from 1", metavar="NAME")
    ] = None
    labels: Annotated[
        Path | str | os.PathLike[str] | None, Flag(DATA, "the names of the classes: one on each line, or JSON")
    ] = None

    @property
    def has_image_flags(self) -> bool:
        return self._replace(sample_rate=None, label_column=None, labels=None) != DataOptions()

    def check(self) -> None:
        check_choices(self)
        if self.sample_rate is not None and not 0 < self.sample_rate <= _MOST_HERTZ:
            raise UsageError(f"--sample-rate is in hertz, from 1 to {_MOST_HERTZ:,}")
        if min(self.image_size or (1,)) < 1:
            raise UsageError("--image-size must be HEIGHT,WIDTH, both positive")
        means, scales = self.image_mean or (0,), self.image_scale or (1,)
        if not all(map(math.isfinite, means + scales)) or 0 in scales:
            raise UsageError("--image-mean and --image-scale must be finite, and a scale cannot be 0")


class SampleFile(NamedTuple):
    """A file or a folder of samples, and the signature that it is for, if the user named one."""

    signature: str | None
    path: Path

    @staticmethod
    def parse(text: str) -> SampleFile:
        """From `PATH` or `SIGNATURE=PATH`. A path that exists may hold a `=`."""
        key, equals, path = text.partition("=")
        return (
            SampleFile(key, Path(path)) if key and equals and not os.path.exists(text) else SampleFile(None, Path(text))
        )


def sample_files(source: Any) -> list[SampleFile]:
    """The files that a source of samples names: it may be a path, a list of `SampleFile`, or paths by signature."""
    if isinstance(source, (str, os.PathLike)):
        return [SampleFile(None, Path(source))]
    if isinstance(source, Mapping) and all(isinstance(path, os.PathLike) for path in source.values()):
        return [SampleFile(key, Path(path)) for key, path in source.items()]
    return source if isinstance(source, list) and all(isinstance(each, SampleFile) for each in source) else []
