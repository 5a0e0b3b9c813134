"""Finds out how a model wants its pixels scaled, from the model itself or from its metadata."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.errors import UsageError
from litesmith.importers.tflite.metadata import metadata_of
from litesmith.ir import Array, Function, Module
from litesmith.runtime.calls import Call
from litesmith.samples.expectations import Expectations
from litesmith.samples.options import DataOptions
from litesmith.samples.scalings import CENTRED, IMAGENET, RAW, SYMMETRIC, UNIT, USUAL, Scaling, channel_axis

_PREPROCESSOR_FILE = "preprocessor_config.json"

_CLOSE, _CLEAR_LEAD = 0.35, 0.3
"""The statistics decide if one scaling's drift is within the first, and every other's is greater by the second."""

_LEAST_PHOTOS = 8  # One dull or harsh photo fits the wrong scaling.


def choose_scaling(
    source: Module, path: Path | None, function: Function, options: DataOptions, pixels: Callable[[], Sequence[Array]]
) -> tuple[Scaling, str]:
    """The scaling that the options give, or else the inferred one with a note on it."""
    if options.image_mean is None and options.image_scale is None:
        scaling, reason = infer_scaling(source, path, function, pixels)
        return scaling, f"pixels {scaling}: {reason}"
    scaling, type = Scaling(options.image_mean or (0.0,), options.image_scale or (1.0,)), function.arguments[0].type
    axis = channel_axis(type)
    assert axis is not None and type.sizes is not None
    if not scaling.fits(channels := type.sizes[axis]):
        raise UsageError(f"--image-mean and --image-scale take one number, or one for each of {channels} channels")
    return scaling, ""


def infer_scaling(
    source: Module, path: Path | None, function: Function, pixels: Callable[[], Sequence[Array]]
) -> tuple[Scaling, str]:
    """The scaling for a signature's one input, and the reason for it. Raises if the model gives no clue.

    `source` is the model as it was imported from `path`, and `pixels` gives a few of the photos.
    """
    type, key, name = function.arguments[0].type, function.signature_key, function.input_names[0]
    axis, expectations = channel_axis(type), Expectations(source)
    assert axis is not None and type.sizes is not None
    channels = type.sizes[axis]
    if type.dtype.is_integer and not type.quant and type.dtype.numpy_name != "int8":
        return RAW, f"the input is {type.dtype.numpy_name}"
    if (found := _from_metadata(source)) and found.fits(channels):
        return found, "the file's metadata says so"
    if type.quant and type.dtype.bits == 8:
        darkest = type.quant.zero_points[0] - np.iinfo(type.dtype.numpy).min
        return Scaling((float(darkest),), (type.quant.scales[0],)), "the input's 256 levels are taken for the pixels'"
    if found := expectations.pixel_scaling(key, name):
        return found, "the model begins by scaling such pixels"
    if (found := _from_preprocessor(path)) and found.fits(channels):
        return found, f"{_PREPROCESSOR_FILE} says so"

    photos = pixels()
    drifts = {
        scaling: drift
        for scaling in USUAL
        if photos
        and scaling.fits(channels)
        and (drift := expectations.drift([Call(key, {name: scaling.apply(each, axis)}) for each in photos]))
    }
    ranked = sorted(drifts, key=lambda scaling: drifts[scaling].distance)
    guess = ""
    if ranked:
        best, second = (drifts[scaling] for scaling in ranked[:2])
        is_clear = best.distance <= _CLOSE and second.distance >= best.distance + _CLEAR_LEAD
        # Models that subtract the mean alone also swap red and blue, which no scaling does.
        if is_clear and len(photos) >= _LEAST_PHOTOS and ranked[0] != CENTRED:
            return ranked[0], f"the statistics of '{best.layer}' fit no other usual scaling"
        guess = f"; the statistics of '{best.layer}' come closest to pixels {ranked[0]}"
    choices = [f"{each.flags}  ({each})" for each in (RAW, UNIT, SYMMETRIC, IMAGENET) if each.fits(channels)]
    raise UsageError(
        f"the model does not tell how the pixels of photos are scaled for its input '{name}'{guess}",
        hint="\n    ".join(["give the scaling that it was trained with, such as", *choices]),
    )


def _from_metadata(module: Module) -> Scaling | None:
    metadata = metadata_of(module)
    normalization = metadata.inputs[0].normalization if metadata and metadata.inputs else None
    return normalization and _standardizing(*normalization)


def _from_preprocessor(model: Path | None) -> Scaling | None:
    """From the settings of a Hugging Face image processor, in the model's folder or beside it."""
    folders = () if model is None else (model, model.absolute().parent)
    path = next((folder / _PREPROCESSOR_FILE for folder in folders if (folder / _PREPROCESSOR_FILE).is_file()), None)
    if path is None:
        return None
    try:
        return _from_settings(dict(json.loads(path.read_text("utf-8"))))
    except (OSError, ValueError, TypeError) as error:
        warnings.warn(f"{path} cannot be read, and is not used: {error}", stacklevel=2)
        return None


def _from_settings(settings: dict[str, Any]) -> Scaling | None:
    """The processor computes `(pixel * rescale_factor - image_mean) / image_std`."""
    if any(settings.get(key) for key in ("do_flip_channel_order", "rescale_offset", "include_top")):
        return None  # It does more than that.
    factor = float(settings.get("rescale_factor", 1 / 255)) if settings.get("do_rescale", True) else 1.0
    if "image_mean" in settings and "image_std" in settings and settings.get("do_normalize", True):
        mean, deviation = (np.array(settings[key], float).ravel() for key in ("image_mean", "image_std"))
        return _standardizing(mean / factor, deviation / factor) if factor else None
    is_stated = settings.get("do_normalize") is False and settings.get("do_rescale") and factor
    return _standardizing([0], [1 / factor]) if is_stated else None


def _standardizing(mean: Sequence[float] | Array, deviation: Sequence[float] | Array) -> Scaling | None:
    if not (len(mean) and len(deviation) and np.all(np.isfinite([*mean, *deviation])) and np.all(deviation)):
        return None
    return Scaling(tuple(map(float, mean)), tuple(1 / float(each) for each in deviation))
