"""Reads photos as the pixels of a model's input."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from litesmith.errors import ConversionError
from litesmith.ir import Array, Function
from litesmith.samples.options import DataOptions
from litesmith.samples.scalings import channel_axis

_COLOUR_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def is_photo(path: Path) -> bool:
    """Whether the file's content is an image."""
    try:
        with Image.open(path):
            return True
    except Image.DecompressionBombError:
        return True  # So that reading it says what is wrong.
    except (OSError, ValueError):
        return False


class PhotoReader:
    """Turns photos into the one input of a signature, channels last or first."""

    def __init__(self, function: Function, options: DataOptions) -> None:
        if len(function.arguments) != 1:
            raise ConversionError(
                f"photos can feed a model of one input, but this one has {len(function.arguments)}",
                hint="give an .npz with an array for each input",
            )
        type = function.arguments[0].type
        sizes, axis = type.sizes or (), channel_axis(type)
        if axis is None:
            raise ConversionError(
                f"the input '{function.input_names[0]}' is {type}, which is no image of 1, 3 or 4 channels",
                hint="give an .npz or .npy of tensors",
            )
        self.axis, self.channels = axis, sizes[axis]
        size = sizes[-3:-1] if axis == -1 else sizes[-2:]
        self._size = [own if own > 0 else given for own, given in zip(size, options.image_size or (0, 0), strict=True)]
        self._batch = (max(sizes[0], 1),) if len(sizes) == 4 else ()
        self._resize = options.image_resize

    def read(self, path: Path) -> Array:
        """The pixels from 0 to 255, in the input's shape."""
        try:
            with Image.open(path) as stored:
                photo = self._resized(self._coloured(ImageOps.exif_transpose(stored)))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ConversionError(f"cannot read the photo: {error}", file=str(path)) from error
        pixels = np.moveaxis(np.atleast_3d(np.asarray(photo)), -1, self.axis)
        return np.broadcast_to(pixels, self._batch + pixels.shape)

    def _coloured(self, photo: Image.Image) -> Image.Image:
        if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling.
            photo = Image.fromarray((np.asarray(photo).clip(0, 65535) >> 8).astype(np.uint8))
        if photo.has_transparency_data and self.channels != 4:
            photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
        return photo.convert(_COLOUR_MODES[self.channels])

    def _resized(self, photo: Image.Image) -> Image.Image:
        size = (self._size[1] or photo.width, self._size[0] or photo.height)
        if self._resize == "crop":
            return ImageOps.fit(photo, size, Image.Resampling.BILINEAR)
        return photo.resize(size, Image.Resampling.BILINEAR)
