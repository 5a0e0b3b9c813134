"""One model of the differential test, and the arrays to call it with."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_TOLERANCES = {"float16": 1e-2, "bfloat16": 8e-2}


class Case(NamedTuple):
    description: str
    framework: str  # "tensorflow", "jax" or "torch".
    function: Callable  # From the framework's tensors to a list of them.
    shapes: list[tuple[int | None, ...]]  # Of the inputs, with None for a size that is left open.
    calls: list[list[np.ndarray]]
    tolerance: float  # For floats, as a share of the result's peak. Integers and booleans have to be equal.
    stages: Callable = lambda *arrays: arrays  # The inputs, and the tensors between the steps.


def tolerance_for(dtypes, least=1e-4):
    return max([least, *(_TOLERANCES.get(np.dtype(dtype).name, 0) for dtype in dtypes)])


def is_float(dtype):
    return dtype.kind == "f" or dtype == BFLOAT16


def pick(random, choices):
    return choices[random.integers(len(choices))]
