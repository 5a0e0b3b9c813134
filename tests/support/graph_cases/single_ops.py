"""Each sample of a TensorFlow op, in other element types and at other sizes."""

import numpy as np

from support.graph_cases.case import Case, pick, tolerance_for
from support.op_samples import SAMPLES
from support.op_samples.sample import Fixed
from support.oracle import ONLY_IN_XLA, apply

_SAMPLES = [sample for sample in SAMPLES if sample.op not in ONLY_IN_XLA]
_OPS = sorted({sample.op for sample in _SAMPLES})
_INSTEAD_OF = {
    "float32": ["float32"] * 6 + ["float16", "float64", "int32", "int64", "int8", "uint8", "int16", "bool"],
    "int32": ["int32"] * 3 + ["int64", "int64", "int16", "int8", "uint8"],
}


def single_op(random):
    op = pick(random, _OPS)
    sample = pick(random, [sample for sample in _SAMPLES if sample.op == op])
    types = {old: pick(random, new) for old, new in _INSTEAD_OF.items()}
    sample = sample._replace(operands=_retyped(sample.operands, types))
    arrays = list(_inputs(sample.operands))
    sizes = sorted({size for array in arrays for size in array.shape}) or [1]
    varied, dynamic = pick(random, sizes), pick(random, ["none", "one", "one", "all"])
    calls = [[_resized(array, varied, size) for array in arrays] for size in (varied, 1, 0, varied + 3)]
    if dynamic == "none":
        calls = [pick(random, calls)]
    shapes = [
        tuple(None if dynamic == "all" or (dynamic, size) == ("one", varied) else size for size in array.shape)
        for array in calls[0]
    ]

    def function(*tensors):
        remaining = iter(tensors)
        return apply(sample, lambda _: next(remaining))

    tolerance = tolerance_for([array.dtype for array in arrays], max(1e-4, sample.tolerance))
    return Case(f"{op} {sample.attrs}", "tensorflow", function, shapes, calls, tolerance)


def _retyped(operand, types):
    if isinstance(operand, Fixed):
        return Fixed(_retyped(operand.array, types))
    if isinstance(operand, tuple):
        return tuple(_retyped(each, types) for each in operand)
    if not isinstance(operand, np.ndarray):
        return operand
    dtype = np.dtype(types.get(operand.dtype.name, operand.dtype))
    with np.errstate(all="ignore"):
        if operand.dtype.kind == "f" and dtype.kind != "f":
            operand = np.nan_to_num(operand * 3).clip(-100, 100).astype(np.int64)
        return np.asarray(operand).astype(dtype)


def _inputs(operand):
    if isinstance(operand, np.ndarray):
        yield operand
    elif isinstance(operand, tuple) and not isinstance(operand, Fixed):
        for each in operand:
            yield from _inputs(each)


def _resized(array, old, new):
    """The array with `new` elements along each axis that had `old`. What was sorted stays so."""
    for axis in [axis for axis, size in enumerate(array.shape) if size == old != 0]:
        array = array.take(np.arange(new) * old // max(new, 1), axis)
    return array
