"""One call of one TensorFlow op, and the data to make such calls with."""

from typing import Any, Literal, NamedTuple

import numpy as np

_random = np.random.default_rng(0)


class Fixed(NamedTuple):
    """An array that is a constant of the model."""

    array: np.ndarray


class Sample(NamedTuple):
    """In `operands` an array is an input of the model, a tuple is a list of operands, and the rest are constants."""

    op: str
    operands: tuple[Any, ...]
    attrs: dict[str, Any]
    dynamic: Literal["all", "batch", "none"]  # Which sizes of the inputs may be left open in a conversion.
    tolerance: float  # As a share of the result's peak.
    results: int | None  # How many of the results are defined, if not all.


def call(op, *operands, dynamic="all", tolerance=2e-6, results=None, **attrs):
    return Sample(op, operands, attrs, dynamic, tolerance, results)


def floats(*shape, low=-2.0, high=2.0, dtype=np.float32):
    return np.asarray(_random.uniform(low, high, shape)).astype(dtype)


def positive(*shape):
    return floats(*shape, low=0.1, high=4)


def ints(*shape, low=-9, high=10, dtype=np.int32):
    return np.asarray(_random.integers(low, high, shape, dtype))


def bools(*shape):
    return np.asarray(_random.random(shape) < 0.5)


def complexes(*shape):
    return (floats(*shape) + 1j * floats(*shape)).astype(np.complex64)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)
