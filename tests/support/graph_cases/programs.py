"""Random chains of steps on one tensor, in any framework."""

import contextlib
import itertools

import numpy as np

from support.graph_cases.case import Case, pick, tolerance_for

_DTYPES = ["float32"] * 7 + ["int32", "int32", "int64", "float64", "float16", "uint8", "int8", "bool"]


def program(random, steps):
    """`steps` is a module with a framework's tables of steps.

    A step in EXACT has one right result. One in ROUNDING may differ in its last digits, so none in DECIDING follows it.
    """
    dtype = np.dtype(pick(random, [name for name in _DTYPES if name not in steps.LACKS]))
    shape = [int(pick(random, [1, 2, 3, 4, 6])) for _ in range(pick(random, [1, 2, 2, 3, 3, 4]))]
    open_axes = {axis for axis in range(len(shape)) if random.random() < (0.3 if axis else 0.5)}
    sizes = [shape] + [
        [size if axis == varied else n for axis, n in enumerate(shape)]
        for varied, size in [(pick(random, sorted(open_axes)), size) for size in steps.SIZES if open_axes]
    ]
    if not open_axes and random.random() < 0.1:
        shape[random.integers(len(shape))] = 0
    calls = [[_numbers(random, dtype, size)] for size in sizes]
    chain, dtypes, is_exact = {}, [dtype], True
    value = steps.tensor(calls[0][0])
    length = random.integers(1, 6)
    for _ in range(40):
        table = pick(random, [steps.EXACT, steps.EXACT, steps.ROUNDING, *[steps.DECIDING] * is_exact])
        name = pick(random, list(table))
        if len(chain) < length and name not in chain:
            with contextlib.suppress(Exception):  # The framework does not take this type or rank here.
                result = table[name](value)
                if np.size(array := np.asarray(result)) <= 5000 and np.isfinite(array.astype("c16")).all():
                    chain[name], value = table[name], result
                    dtypes.append(array.dtype)
                    is_exact &= table is not steps.ROUNDING or array.dtype.kind in "iub"

    def function(x):
        for step in chain.values():
            x = step(x)
        return [x]

    def stages(x):
        return itertools.accumulate(chain.values(), lambda value, step: step(value), initial=steps.tensor(x))

    shapes = [tuple(None if axis in open_axes else size for axis, size in enumerate(shape))]
    return Case(" | ".join(chain), steps.FRAMEWORK, function, shapes, calls, tolerance_for(dtypes), stages)


def _numbers(random, dtype, shape):
    """Tenths, so that ties and the edges of steps occur; in int64, also numbers that no narrower type holds."""
    numbers = random.integers(-30, 31, shape)
    if dtype == np.int64 and random.random() < 0.5:
        numbers = numbers * (2**35 + 1) + random.integers(0, 3, shape)
    return (numbers / 10 if dtype.kind == "f" else numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)
