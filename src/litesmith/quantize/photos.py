"""Photos as calibration samples."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from litesmith.errors import ConversionError, UsageError
from litesmith.ir import Array, Function
from litesmith.quantize.options import QuantizeOptions

_COLOUR_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def is_photo(path: Path) -> bool:
    """By its content."""
    try:
        with Image.open(path):
            return True
    except Image.DecompressionBombError:
        return True  # So that reading it says what is wrong.
    except (OSError, ValueError):
        return False


class PhotoReader:
    """Turns photos into the one input of a signature, channels last or first."""

    def __init__(self, function: Function, options: QuantizeOptions) -> None:
        if len(function.arguments) != 1:
            raise ConversionError(
                f"photos can feed a model of one input, but this one has {len(function.arguments)}",
                hint="give --calibration an .npz with an array for each input",
            )
        type = function.arguments[0].type
        sizes = type.sizes or ()
        if len(sizes) not in (3, 4) or not {sizes[-1], sizes[-3]} & _COLOUR_MODES.keys():
            raise ConversionError(
                f"the input '{function.input_names[0]}' is {type}, which is no image of 1, 3 or 4 channels",
                hint="give --calibration an .npz or .npy of tensors",
            )
        self._is_channels_last = sizes[-1] in _COLOUR_MODES
        self._channels, *size = (sizes[-1], *sizes[-3:-1]) if self._is_channels_last else sizes[-3:]
        self._size = [own if own > 0 else given for own, given in zip(size, options.image_size or (0, 0), strict=True)]
        self._batch = (max(sizes[0], 1),) if len(sizes) == 4 else ()
        self._options = options
        if not {len(options.image_mean), len(options.image_scale)} <= {1, self._channels}:
            raise UsageError(
                f"--image-mean and --image-scale take one number, or one for each of {self._channels} channels"
            )

    def read(self, path: Path) -> Array:
        try:
            with Image.open(path) as stored:
                photo = self._resized(self._coloured(ImageOps.exif_transpose(stored)))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise ConversionError(f"cannot read the photo: {error}", file=str(path)) from error
        pixels = (np.atleast_3d(np.asarray(photo)) - np.array(self._options.image_mean)) * self._options.image_scale
        pixels = pixels if self._is_channels_last else pixels.transpose(2, 0, 1)
        return np.broadcast_to(pixels.astype(np.float32), self._batch + pixels.shape)

    def _coloured(self, photo: Image.Image) -> Image.Image:
        if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling.
            photo = Image.fromarray((np.asarray(photo).clip(0, 65535) >> 8).astype(np.uint8))
        if photo.has_transparency_data and self._channels != 4:
            photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
        return photo.convert(_COLOUR_MODES[self._channels])

    def _resized(self, photo: Image.Image) -> Image.Image:
        size = (self._size[1] or photo.width, self._size[0] or photo.height)
        if self._options.image_resize == "crop":
            return ImageOps.fit(photo, size, Image.Resampling.BILINEAR)
        return photo.resize(size, Image.Resampling.BILINEAR)
