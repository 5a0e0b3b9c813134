"""Spectrograms."""

from __future__ import annotations

import numpy as np

from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import Config
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor
from litesmith.ir import Array


@lowering("MelSpectrogram")
def mel_spectrogram(layer: Layer, x: Tensor) -> Tensor:
    config = layer.config
    length = config["fft_length"]
    TABLE_ELEMENTS.check(abs((length // 2 + 1) * config["num_mel_bins"]))
    size, stride = config["sequence_length"] or length, config["sequence_stride"]
    magnitude = ops.abs(ops.complex_stft(ops.cast(x, "float32"), size, stride, length, config["window"], center=True))
    mel = magnitude ** config["mag_exp"] @ _mel_matrix(config)
    if config["power_to_db"]:
        floor = config["min_power"]
        mel = 10 * ops.log10(ops.maximum(mel, floor)) - 10 * np.log10(max(abs(config["ref_power"]), floor))
        mel = ops.maximum(mel, ops.amax(mel) - config["top_db"])
    return ops.swapaxes(mel, -1, -2)


def _mel_matrix(config: Config) -> Array:
    """Triangles that are evenly spaced on the mel scale. The bin of frequency 0 belongs to none."""
    nyquist = config["sampling_rate"] / 2
    low, high = np.log1p(np.array([config["min_freq"], config["max_freq"] or nyquist]) / 700)
    bins = np.log1p(np.linspace(0, nyquist, config["fft_length"] // 2 + 1) / 700)[1:, None]
    peaks, spacing = np.linspace(low, high, config["num_mel_bins"] + 2, retstep=True)
    return np.pad(np.maximum(0, 1 - np.abs(bins - peaks[1:-1]) / spacing), [(1, 0), (0, 0)])


@lowering("STFTSpectrogram")
def stft_spectrogram(layer: Layer, x: Tensor) -> Tensor:
    """Converts an STFTSpectrogram, whose weights are filters for the real and the imaginary part."""
    config, mode, is_first = layer.config, layer.config["mode"], layer.config.get("data_format") == "channels_first"
    signals = x if is_first else ops.swapaxes(x, 1, 2)
    channels, stride = signals.static_size(1), config.get("frame_step") or config["frame_length"] // 2 or 1
    signals = ops.reshape(signals, [-1, signals.size(2), 1])
    parts = [ops.conv(signals, kernel, stride, config["padding"]) for kernel in layer.weights]
    if mode in ("real", "imag", "stft"):
        y = ops.concatenate(parts, -1)
    elif mode == "angle":
        y = ops.arctan2(parts[1], parts[0])
    else:
        y = ops.square(parts[0]) + ops.square(parts[1])
    if mode == "psd":  # A one-sided spectrum doubles all frequencies but the two ends.
        TABLE_ELEMENTS.check(y.static_size(-1))
        y = y * np.pad(np.full(y.static_size(-1) - 2, 2.0), 1, constant_values=1)
    elif mode in ("magnitude", "log"):
        y = ops.sqrt(ops.maximum(y, ops.EPSILON))
        y = ops.log(y) if mode == "log" else y
    steps, bins = y.size(1), y.static_size(2)
    y = ops.reshape(y, [-1, channels, steps, bins])
    if config.get("expand_dims"):
        return y if is_first else ops.moveaxis(y, 1, -1)
    y = ops.reshape(ops.swapaxes(y, 1, 2), [-1, steps, channels * bins])
    return ops.swapaxes(y, 1, 2) if is_first else y
