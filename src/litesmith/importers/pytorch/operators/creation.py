"""Operators that make a tensor from sizes, numbers or another tensor's type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from litesmith.dialects import aten
from litesmith.formats import limits
from litesmith.importers.pytorch.operators.elementwise import scaled
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import GraphBuilder, Int, Operand, Tensor, maximum, unwrapped, where
from litesmith.ir import DType, dtypes

# Each factory takes its type from the file, which also records the effect of `torch.set_default_dtype`.


def _define_filled(name: str, value: int) -> None:
    define([name], lambda g, size, dtype=None: g.filled(size, value, g.result_dtype))
    define([f"{name}_like"], lambda g, x, dtype=None: g.filled(x.sizes(), value, g.result_dtype))
    define([f"new_{name}"], lambda g, x, size, dtype=None: g.filled(size, value, g.result_dtype))


_define_filled("zeros", 0)
_define_filled("ones", 1)
_define_filled("empty", 0)
define(["empty_strided"], lambda g, size, stride, dtype=None: g.filled(size, 0, g.result_dtype))
define(["empty_permuted"], lambda g, size, physical_layout, dtype=None: g.filled(size, 0, g.result_dtype))
define(["full"], lambda g, size, fill_value, dtype=None: g.filled(size, fill_value, g.result_dtype))
define(["full_like"], lambda g, x, fill_value, dtype=None: g.filled(x.sizes(), fill_value, g.result_dtype))
define(["new_full"], lambda g, x, size, fill_value, dtype=None: g.filled(size, fill_value, g.result_dtype))
define(["scalar_tensor"], lambda g, s, dtype=None: g.tensor(s, g.result_dtype))
define(["fill"], lambda x, value: x.b.filled(x.sizes(), value, x.dtype))
define(["zero"], lambda x: x.b.filled(x.sizes(), 0, x.dtype))
define(["copy"], lambda x, src: src.to(x.dtype).expand_as(x))
define(["clone"], lambda x: x)
define(
    ["_to_copy", "prims::convert_element_type"], lambda g, x=None, a=None, dtype=None: (x if a is None else a).to(dtype)
)


@operator()
def arange(g: GraphBuilder, end: Operand, start: Operand = 0, step: Operand = 1, dtype: DType | None = None) -> Tensor:
    dtype, [size] = g.result_dtype, g.result_shape()
    if isinstance(size, int) and not isinstance(start, Tensor) and not isinstance(step, Tensor):
        limits.TABLE_ELEMENTS.check(size)
        return g.tensor(start + np.arange(size) * step, dtype)  # PyTorch too computes floats in double precision.
    bounds = (start, end, step)
    if all(x.dtype is dtypes.I32 if isinstance(x, Tensor) else isinstance(x, int) and abs(x) < 1 << 31 for x in bounds):
        return Tensor(g, g.range(*(g.tensor(x, dtypes.I32).value for x in bounds))).to(dtype)
    start, end, step = (g.tensor(x, dtypes.F64 if dtype.is_float else dtypes.I64) for x in bounds)
    count = ((end - start) / step).apply(aten.Ceil) if dtype.is_float else -((start - end) // step)
    return (g.count(size if isinstance(size, int) else count, step.dtype) * step + start).to(dtype)


@operator()
def linspace(g: GraphBuilder, start: Operand, end: Operand, steps: Int, dtype: DType | None = None) -> Tensor:
    if not (isinstance(start, Tensor) or isinstance(end, Tensor) or isinstance(steps, Tensor)):
        limits.TABLE_ELEMENTS.check(steps)
        ends = (start, end) if g.result_dtype.kind in ("float", "complex") else (int(start.real), int(end.real))
        return g.tensor(np.linspace(*ends, steps), g.result_dtype)
    real = g.result_dtype if g.result_dtype.is_float else dtypes.F32
    first, last = (g.tensor(g.tensor(x, g.result_dtype), real) for x in (start, end))
    places, most = g.count(steps, real), g.tensor(maximum(steps - 1, 1), real)
    step = (last - first) / most
    return where(places * 2 < most, first + step * places, last - step * (most - places)).to(g.result_dtype)


@operator("logspace.default")
def logspace(
    g: GraphBuilder, start: float, end: float, steps: int, base: float = 10.0, dtype: DType | None = None
) -> Tensor:
    limits.TABLE_ELEMENTS.check(steps)
    return g.tensor(np.logspace(start, end, steps, base=base), g.result_dtype)


@operator()
def eye(g: GraphBuilder, n: Int, m: Int | None = None, dtype: DType | None = None) -> Tensor:
    return g.count(n).unsqueeze(1).eq(g.count(n if m is None else m)).to(g.result_dtype)


def _window(shape: Callable[[Tensor], Tensor], g: GraphBuilder, length: int, periodic: bool) -> Tensor:
    """`shape` at each position's fraction of the period."""
    if length == 1:
        return g.filled([1], 1, g.result_dtype)
    limits.TABLE_ELEMENTS.check(length)
    return shape(g.tensor(np.arange(length) / (length - (not periodic)), dtypes.F64)).to(g.result_dtype)


def _cosines(*weights: float) -> Callable[[Tensor], Tensor]:
    def shape(x: Tensor) -> Tensor:
        terms = [(x * (2 * math.pi * k)).apply(aten.REAL_FUNCTIONS["cos"]) * w for k, w in enumerate(weights)]
        return sum(terms[1:], terms[0])

    return shape


def _define_window(name: str, shape: Callable[[Tensor], Tensor]) -> None:
    define([name], lambda g, window_length, periodic=True, dtype=None: _window(shape, g, window_length, periodic))


_define_window("hann_window", _cosines(0.5, -0.5))
_define_window("blackman_window", _cosines(0.42, -0.5, 0.08))
_define_window("bartlett_window", lambda x: 1 - abs(x * 2 - 1))


@operator()
def hamming_window(
    g: GraphBuilder,
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    dtype: DType | None = None,
) -> Tensor:
    return _window(_cosines(alpha, -beta), g, window_length, periodic)


def _random(g: GraphBuilder, size: Sequence[Int], *, is_normal: bool) -> Tensor:
    from litesmith.dialects.tf import randomness

    kind = randomness.RandomStandardNormal if is_normal else randomness.RandomUniform
    return Tensor(g, g.op(kind, g.sizes(unwrapped(size)), dtype=dtypes.F32))


def _uniform(g: GraphBuilder, size: Sequence[Int], low: Operand = 0, high: Operand = 1) -> Tensor:
    return scaled(_random(g, size, is_normal=False), high - low) + low


def _normal(g: GraphBuilder, size: Sequence[Int]) -> Tensor:
    return _random(g, size, is_normal=True).to(g.result_dtype)


def _integers(g: GraphBuilder, size: Sequence[Int], low: Int, high: Int) -> Tensor:
    return (_uniform(g, size, 0, high - low).to(dtypes.I64) + low).to(g.result_dtype)


define(["rand"], lambda g, size, dtype=None: _uniform(g, size).to(g.result_dtype))
define(["rand_like"], lambda g, x, dtype=None: _uniform(g, x.sizes()).to(g.result_dtype))
define(["uniform"], lambda g, x, start=0, to=1: _uniform(g, x.sizes(), start, to).to(x.dtype))
define(["randn"], lambda g, size, dtype=None: _normal(g, size))
define(["randn_like"], lambda g, x, dtype=None: _normal(g, x.sizes()))
define(["normal.default", "normal_functional"], lambda g, x, mean=0, std=1: _normal(g, x.sizes()) * std + mean)
define(["randint"], lambda g, high, size, low=0, dtype=dtypes.I64: _integers(g, size, low, high))
