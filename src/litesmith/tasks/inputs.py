"""The one input that MediaPipe feeds, and the steps from it to the one that the model takes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.dialects.common.builder import TensorBuilder
from litesmith.errors import ConversionError, UsageError
from litesmith.formats.tflite import model_metadata as metadata
from litesmith.formats.tflite.flatbuffer import Row
from litesmith.importers.channels_last import TO_CHANNELS_FIRST, TO_CHANNELS_LAST
from litesmith.ir import Array, Function, Type, Value, dtypes, op_class
from litesmith.ir.inference import infer_block
from litesmith.samples.recordings import Waveform
from litesmith.samples.scalings import RAW, UNIT, Scaling, channel_axis

_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R 601, by which Pillow makes photos grey too.


class ImageInput(NamedTuple):
    """From RGB pixels with the channels last. MediaPipe scales all channels alike, and a uint8 input not at all."""

    scaling: Scaling
    """How the model wants its pixels."""

    is_grey: bool
    is_channels_first: bool
    is_uint8: bool
    """Whether quantization will make the input uint8, whose levels must then be the pixels'."""

    @staticmethod
    def of(name: str, type: Type, scaling: Scaling, *, is_uint8: bool) -> ImageInput:
        axis = channel_axis(type)
        assert axis is not None
        image = ImageInput(scaling, type.shape[axis] == 1, axis != -1, is_uint8 and type.dtype is dtypes.F32)
        if type.dtype is dtypes.F32:
            return image
        if type.dtype.numpy_name != "uint8" or image.is_grey:
            raise ConversionError(
                f"MediaPipe feeds float32 images or uint8 RGB ones, but the input '{name}' is {type}",
                hint="convert the float model",
            )
        return image._replace(scaling=RAW)

    @property
    def outer_scaling(self) -> Scaling:
        """How the file wants its pixels."""
        is_uniform = len(set(self.scaling.mean)) == len(set(self.scaling.scale)) == 1
        return Scaling(self.scaling.mean[:1], self.scaling.scale[:1]) if is_uniform and not self.is_uint8 else UNIT

    def outer_type(self, inner: Type) -> Type:
        outer = TO_CHANNELS_FIRST.outer_type(inner) if self.is_channels_first else inner
        return outer.with_shape((*outer.shape[:-1], 3))

    def build(self, b: TensorBuilder, x: Value) -> Value:
        if self.is_uint8:
            x = b.create(op_class("tf.FakeQuantWithMinMaxArgs"), [x], {"min": 0.0, "max": 1.0}).result
        if self.is_grey:
            x = b.matmul(x, _LUMA)
        factor, offset = self._rescaling
        x = b.mul(x, factor) if np.any(factor != 1) else x
        x = b.add(x, offset) if np.any(offset) else x
        return TO_CHANNELS_FIRST.build(b, x) if self.is_channels_first else x

    def apply(self, x: Array) -> Array:
        inner = np.floor(x.clip(0, 1) * 255 + 0.5) / 255 if self.is_uint8 else x
        factor, offset = self._rescaling
        inner = ((inner @ _LUMA if self.is_grey else inner) * factor + offset).astype(x.dtype)
        return TO_CHANNELS_FIRST.apply(inner) if self.is_channels_first else inner

    def undo(self, inner: Array) -> Array:
        """An input of the file from which the model gets `inner`."""
        factor, offset = self._rescaling
        x = ((TO_CHANNELS_LAST.apply(inner) if self.is_channels_first else inner) - offset) / factor
        return np.asarray(x.repeat(3, -1) if self.is_grey else x, inner.dtype)

    def row(self, name: str) -> Row:
        (mean,), (scale,) = self.outer_scaling
        image = metadata.tensor_row(name, metadata.IMAGE, color_space="RGB")
        return {**image, **metadata.normalization_fields(mean, 1 / scale)}

    @property
    def _rescaling(self) -> tuple[Array, Array]:
        """The factor and the offset from the file's scaling to the model's."""
        (outer_mean,), (outer_scale,) = self.outer_scaling
        mean, scale = map(np.array, self.scaling)
        return (scale / outer_scale).astype(np.float32), ((outer_mean - mean) * scale).astype(np.float32)


class AudioInput(NamedTuple):
    """From one row of samples, in which the channels take turns."""

    shape: tuple[int, ...]
    """The model's own."""

    channels: int
    sample_rate: int

    @staticmethod
    def of(name: str, type: Type, sample_rate: int) -> AudioInput:
        if type.dtype is not dtypes.F32 or (waveform := Waveform.of(type)) is None:
            raise ConversionError(
                f"MediaPipe feeds a waveform in float32, but the input '{name}' is {type}",
                hint="if the model takes a spectrogram, put the layers that compute it into the model",
            )
        return AudioInput(type.static_shape, waveform.channels, sample_rate)

    def outer_type(self, inner: Type) -> Type:
        return inner.with_shape((1, inner.size))

    def build(self, b: TensorBuilder, x: Value) -> Value:
        return b.reshape(x, self.shape)

    def apply(self, x: Array) -> Array:
        return x.reshape(self.shape)

    def undo(self, inner: Array) -> Array:
        return inner.reshape(1, -1)

    def row(self, name: str) -> Row:
        return metadata.tensor_row(name, metadata.AUDIO, sample_rate=self.sample_rate, channels=self.channels)


def fix_sizes(entry: Function, *, is_image: bool, image_size: tuple[int, int] | None) -> None:
    """Gives the one input a batch of 1, and an image the size that the model leaves open."""
    if len(entry.arguments) != 1:
        raise ConversionError(
            f"MediaPipe feeds one input, but the model takes {', '.join(entry.input_names) or 'none'}"
        )
    [name], [x] = entry.input_names, entry.arguments
    sizes = list(x.type.sizes or ())
    if len(sizes) > 1 and sizes[0] < 0:
        sizes[0] = 1
    if is_image:
        axis = channel_axis(x.type)
        if axis is None or len(sizes) != 4 or sizes[0] != 1 or sizes[axis] not in (1, 3):
            raise ConversionError(
                f"MediaPipe feeds one image, but the input '{name}' is {x.type}",
                hint="it needs a batch axis of 1, a height, a width, and 1 or 3 channels; --input sets open sizes",
            )
        for position, given in zip((1, 2) if axis == -1 else (2, 3), image_size or (), strict=False):
            sizes[position] = given if sizes[position] < 0 else sizes[position]
    if min(sizes, default=-1) < 0:
        hint = "give them with --image-size H,W" if is_image else "give them with --input"
        raise UsageError(f"MediaPipe needs fixed sizes, but the input '{name}' is {x.type}", hint=hint)
    x.type = x.type.with_shape(sizes)
    infer_block(entry.body)
