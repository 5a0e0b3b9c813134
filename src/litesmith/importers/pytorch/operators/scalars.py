"""Python's arithmetic on sizes and other run-time numbers, and the assertions about them."""

from __future__ import annotations

import math
import operator as python
from collections.abc import Callable
from typing import Any

from litesmith.dialects import aten
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    Int,
    Operand,
    Tensor,
    Unsupported,
    as_number,
    binary,
    maximum,
    minimum,
    product,
    where,
)
from litesmith.ir import dtypes

_MOST_EXPONENT = 64


def _of_two(function: Callable[[Any, Any], Any]) -> Callable[[Operand, Operand], Any]:
    return lambda a, b, /: function(a, b)


def _compared(name: str) -> Callable[[Any, Any], Any]:
    def compare(a: Any, b: Any, /) -> Any:
        a, b = (b, a) if isinstance(b, Tensor) else (a, b)
        return getattr(a, name)(b) if isinstance(a, Tensor) else getattr(python, name)(a, b)

    return compare


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "and_", "or_"):
    define([f"_operator::{_name}"], _of_two(getattr(python, _name)))
for _name in ("eq", "ne"):
    define([f"_operator::{_name}"], _compared(_name))
define(["torch::sym_max"], _of_two(maximum))
define(["torch::sym_min"], _of_two(minimum))
define(["_operator::neg"], lambda a, /: -a)
define(["_operator::pos"], lambda a, /: a)
define(["torch::sym_not"], lambda a, /: as_number(~a) if isinstance(a, Tensor) else not a)
define(["torch::sym_float"], lambda a, /: as_number(a.to(dtypes.F64)) if isinstance(a, Tensor) else float(a))


@operator("_operator::pow")
def power(a: Any, b: Any, /) -> Any:
    if isinstance(b, int) and 0 <= b <= _MOST_EXPONENT and not isinstance(a, float):
        return product([a] * b)
    return binary(aten.Pow, a, b) if isinstance(a, Tensor) or isinstance(b, Tensor) else math.pow(a, b)


define(["_operator::lshift"], lambda a, b, /: a * power(2, b))
define(["_operator::rshift"], lambda a, b, /: a // power(2, b))


@operator("torch::sym_sqrt", "torch::_sym_sqrt", "math::sqrt")
def square_root(a: Any, /) -> Any:
    return as_number(a.to(dtypes.F64).sqrt()) if isinstance(a, Tensor) else math.sqrt(a)


def _rounded(function: Callable[[float], int], kind: Any) -> Callable[[Any], Any]:
    def to_integer(a: Any, /) -> Any:
        if not isinstance(a, Tensor):
            return function(a)
        return as_number((a.apply(kind) if kind else a).to(dtypes.I64)) if a.dtype.is_float else a

    return to_integer


define(["math::trunc", "torch::sym_int"], _rounded(math.trunc, None))
define(["math::floor"], _rounded(math.floor, aten.Floor))
define(["math::ceil"], _rounded(math.ceil, aten.Ceil))
define(["builtins::round"], _rounded(round, aten.Round))


@operator("torch::sym_ite")
def choose(condition: Any, a: Operand, b: Operand, /) -> Operand:
    return as_number(where(condition, a, b)) if isinstance(condition, Tensor) else a if condition else b


@operator("sym_size.int")
def sym_size(x: Tensor, dim: int) -> Int:
    return x.size(dim)


@operator()
def sym_numel(x: Tensor) -> Int:
    return x.numel()


@operator("item", "_local_scalar_dense")
def item(x: Tensor) -> Tensor:
    if x.dtype.kind == "complex":
        raise Unsupported("the number is complex")
    return as_number(x.to(dtypes.I32) if x.dtype.is_integer and x.dtype.bits < 32 else x)


@operator()
def is_nonzero(x: Tensor) -> Tensor:
    return as_number(x.to(dtypes.BOOL))


@operator()
def _assert_scalar(x: Operand, assert_msg: str) -> None:
    """It can be decided here if --input has fixed the sizes."""
    if not isinstance(x, Tensor) and not x:
        raise Unsupported(f"the program does not take these sizes: {assert_msg}")


@operator(
    "_assert_async", "_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size",
    "_linalg_check_errors", "_print",
)  # fmt: skip
def assertion(first: Any, /, *others: Any) -> None:
    """A converted model leaves out assertions and prints."""
