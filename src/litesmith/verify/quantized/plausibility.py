"""Compares samples with what the model shows of its training data, to catch a wrong scaling.

Comparing outputs cannot show this mistake: the float model is as wrong on such samples as the quantized one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.errors import Problem
from litesmith.ir import Array, Function, Module
from litesmith.runtime.calls import Call, evenly, peak
from litesmith.samples.expectations import Drift, Expectations
from litesmith.samples.scalings import RAW, USUAL, Scaling, apparent_scaling, channel_axis

_SAMPLES = 8

_FITS, _SUSPECT, _WRONG = 1.0, 0.65, 2.3
"""The distances at which samples fit, are suspect, and are certainly wrong. The last is ten times the spread."""


class SampleProblem(NamedTuple):
    problem: Problem
    is_certain: bool


class _Remedy(NamedTuple):
    cause: str
    hint: str
    calls: list[Call]


def scaling_problems(calls: Sequence[Call], module: Module, expectations: Expectations) -> Iterator[SampleProblem]:
    """Signs that the samples are scaled wrongly: at most one for each signature."""
    for function in module.entries:
        own = _typical([call for call in calls if call.signature == function.signature_key])
        if not own or not any(value.dtype.kind == "float" for value in function.arguments):
            continue
        if problem := _scaled_twice(own, function, expectations) or _against_statistics(own, function, expectations):
            yield problem


def _typical(calls: list[Call]) -> list[Call]:
    """A few evenly spaced calls, without the one of the greatest magnitude, which may be an outlier."""
    return sorted(evenly(calls, _SAMPLES + 1), key=peak)[:_SAMPLES]


def _against_statistics(calls: list[Call], function: Function, expectations: Expectations) -> SampleProblem | None:
    drift = expectations.drift(calls)
    if drift is None or drift.distance < _SUSPECT:
        return None
    message = f"the samples are unlike the data that '{drift.layer}' was trained on: {_describe(drift)}"
    is_wrong = drift.distance >= _WRONG
    if not is_wrong and len(calls) < _SAMPLES:
        return None  # A few samples may be unusual ones.
    tried = [
        (other.distance, remedy)
        for remedy in _remedies(calls, function, expectations)
        if (other := expectations.drift(remedy.calls)) is not None
    ]
    distance, remedy = min(tried, key=lambda each: each[0], default=(np.inf, None))
    if remedy and distance <= min(drift.distance / 2, _FITS):
        return SampleProblem(Problem(f"{message}; {remedy.cause}", hint=remedy.hint), is_wrong)
    if not is_wrong:
        return None
    # Samples may well be narrower than the training data, and a batch norm's statistics may not have settled.
    is_certain = drift.is_at_input and max(drift.spread, drift.shift) >= np.exp(_WRONG)
    return SampleProblem(
        Problem(message, hint="prepare the samples as the inputs were prepared in training"), bool(is_certain)
    )


def _describe(drift: Drift) -> str:
    figures = []
    if not 2 / 3 < drift.spread < 3 / 2:
        figures.append(f"they spread {float(f'{drift.spread:.2g}'):g} times as widely")
    if drift.shift > 0.25 or not figures:
        figures.append(f"their mean is {drift.shift:.1f} deviations away")
    return ", and ".join(figures)


def _remedies(calls: list[Call], function: Function, expectations: Expectations) -> Iterator[_Remedy]:
    """The usual mistakes, each with the samples as they would have been without it."""
    for name, value in zip(function.input_names, function.arguments, strict=True):
        if value.dtype.kind != "float":
            continue
        arrays = [call.inputs[name] for call in calls]

        def replaced(others: Sequence[Array], name: str = name) -> list[Call]:
            return [call._replace(inputs=call.inputs | {name: x}) for call, x in zip(calls, others, strict=True)]

        if image := _as_image(calls, function, name):
            given, axis = image
            for wanted in USUAL:
                if wanted != given and wanted.fits(arrays[0].shape[axis]):
                    others = [wanted.apply(given.undo(array, axis), axis) for array in arrays]
                    yield _Remedy(*_wrong_pixels(name, given, wanted), replaced(others))
        elif (affine := expectations.standardization(function.signature_key, name)) and affine.suits(arrays[0]):
            cause = f"'{name}' seems to be standardized already, which the model does itself"
            yield _Remedy(cause, "give the raw values", replaced(list(map(affine.undo, arrays))))


def _scaled_twice(calls: list[Call], function: Function, expectations: Expectations) -> SampleProblem | None:
    for name, value in zip(function.input_names, function.arguments, strict=True):
        is_batch = value.dtype.kind == "float" and len(value.type.sizes or ()) == 4
        image = _as_image(calls, function, name) if is_batch else None
        if image and max(image[0].scale) < 0.01 and expectations.pixel_scaling(function.signature_key, name) == RAW:
            cause, hint = _wrong_pixels(name, image[0], RAW)
            return SampleProblem(
                Problem(f"the model begins by scaling its pixels, so {cause}", hint=hint), is_certain=True
            )
    return None


def _as_image(calls: list[Call], function: Function, name: str) -> tuple[Scaling, int] | None:
    """The usual scaling that an input's samples seem to have, and the axis of its channels."""
    axis = channel_axis(function.arguments[function.input_names.index(name)].type)
    arrays = [call.inputs[name] for call in calls if call.inputs[name].size]
    if axis is None or not arrays:
        return None
    given = apparent_scaling(min(map(np.min, arrays)), max(map(np.max, arrays)), arrays[0].shape[axis])
    return given and (given, axis)


def _wrong_pixels(name: str, given: Scaling, wanted: Scaling) -> tuple[str, str]:
    return (
        f"'{name}' seems to want pixels {wanted}, but they are {given}",
        f"scale the samples in that way; for photos, that is {wanted.flags}",
    )
