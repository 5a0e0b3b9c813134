"""Sound files as the samples of a model that takes a waveform."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError, UsageError
from litesmith.importers.tflite.metadata import metadata_of
from litesmith.ir import Array, Function, Module, Type, Value
from litesmith.runtime.calls import Call

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")

_MOST_CHANNELS = 2
_MOST_CLIPS = 16  # Of one recording, so that a long one does not outweigh the others.


class Waveform(NamedTuple):
    """How an input holds sound: along one long or open axis, with the channels on the last."""

    axis: int
    channels: int

    @staticmethod
    def of(type: Type) -> Waveform | None:
        sizes = list(type.sizes or ())
        if len(sizes) > 1 and sizes[0] < 0:
            sizes[0] = 1
        channels = sizes.pop() if len(sizes) > 1 and 0 < sizes[-1] <= _MOST_CHANNELS else 1
        axes = [axis for axis, size in enumerate(sizes) if size != 1]
        return Waveform(axes[0], channels) if len(axes) == 1 else None


class Recordings:
    """Each file gives clips of the input's length, or only its first. A short one is padded with silence."""

    def __init__(
        self, paths: list[Path], model: Module, functions: Sequence[Function], rate: int | None, first_clip_only: bool
    ) -> None:
        if not all(map(importlib.util.find_spec, ("soundfile", "soxr"))):
            raise UsageError("sound files need soundfile and soxr", hint="install litesmith[audio]")
        self._paths, self._most_clips = paths, 1 if first_clip_only else _MOST_CLIPS
        self._functions = [each for each in functions if len(each.arguments) == 1 and _takes_sound(each)]
        if not self._functions:
            inputs = ", ".join(f"'{name}', a {x.type}" for name, x in _inputs(functions[0]))
            raise ConversionError(
                f"sound files can feed one waveform, but the model takes {inputs}",
                hint="if it takes a spectrogram or other features, compute those and give them as an .npz",
            )
        metadata = metadata_of(model)
        self._rate = rate or (metadata and metadata.inputs and metadata.inputs[0].sample_rate) or self._common_rate()

    def __call__(self) -> Iterator[Call]:
        for path in self._paths:
            sound = self._read(path)
            for function in self._functions:
                [(name, x)] = _inputs(function)
                yield from (Call(function.signature_key, {name: clip}) for clip in self._clips(sound, x.type))

    def _common_rate(self) -> int:
        import soundfile

        first_of_rate: dict[int, Path] = {}
        for path in self._paths:
            with _reporting_damage(path):
                first_of_rate.setdefault(soundfile.info(path).samplerate, path)
        if len(first_of_rate) > 1:
            listed = ", ".join(f"{path.name} has {rate} Hz" for rate, path in first_of_rate.items())
            raise UsageError(f"the recordings differ in rate: {listed}", hint="give the model's with --sample-rate")
        return next(iter(first_of_rate))

    def _read(self, path: Path) -> Array:
        """The samples from -1 to 1, as [time, channels]."""
        import soundfile
        import soxr

        with _reporting_damage(path):
            sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
        if not len(sound):
            raise ConversionError("the recording is empty", file=str(path))
        return np.asarray(sound if rate == self._rate else soxr.resample(sound, rate, self._rate))

    def _clips(self, sound: Array, type: Type) -> Iterator[Array]:
        form = Waveform.of(type)
        assert form is not None and type.sizes is not None
        if sound.shape[1] != form.channels:
            sound = sound.mean(1, keepdims=True).repeat(form.channels, 1)
        if type.dtype.is_integer and not type.quant:
            sound = np.round(sound * 32768).clip(-32768, 32767)
        length = type.sizes[form.axis] if type.sizes[form.axis] > 0 else len(sound)
        sound = np.pad(sound, [(0, max(0, length - len(sound))), (0, 0)])
        shape = [length if axis == form.axis else abs(size) for axis, size in enumerate(type.sizes)]
        count = len(sound) // length
        for clip in range(0, count, -(-count // self._most_clips)):
            yield sound[clip * length : (clip + 1) * length].reshape(shape)


def _inputs(function: Function) -> list[tuple[str, Value]]:
    return list(zip(function.input_names, function.arguments, strict=True))


def _takes_sound(function: Function) -> bool:
    type = function.arguments[0].type
    is_numeric = type.dtype.kind == "float" or type.dtype.numpy_name == "int16" or type.quant is not None
    return is_numeric and Waveform.of(type) is not None


@contextlib.contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    import soundfile

    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ConversionError(f"cannot read the recording: {error.error_string}", file=str(path)) from error
