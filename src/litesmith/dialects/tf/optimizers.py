"""The fused steps of optimizers, `ResourceApply*` and `ResourceSparseApply*`, and the scatters that scale rows.

Each step is one function. Its parameters are the op's operands in order, the variable and its slots first, and it
returns the new values of those. It does arithmetic alone, so it serves the interpreter and the lowering alike.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from litesmith.dialects.common import named, require_equal
from litesmith.dialects.common.scattering import scatter
from litesmith.dialects.common.state import Cell, Write
from litesmith.ir import Array, Attr, Machine, Operand, Operands

T: TypeAlias = Any
"""An array or an expression."""

Step: TypeAlias = Callable[..., Sequence[T]]


class Math(Protocol):
    """The functions that steps need beside Python's operators. NumPy is one such namespace."""

    def sqrt(self, x: T, /) -> T: ...
    def exp(self, x: T, /) -> T: ...
    def sign(self, x: T, /) -> T: ...
    def maximum(self, x: T, y: T, /) -> T: ...
    def where(self, condition: T, x: T, y: T, /) -> T: ...


class Apply(Write):
    """One step of an optimizer. A sparse one changes the rows that its indices name, one index after another."""

    step: ClassVar[Step]
    variable_count: ClassVar[int]
    gradient_index: ClassVar[int]
    is_sparse: ClassVar[bool]
    others = Operands(1)

    def split(self, operands: Sequence[T]) -> tuple[list[T], T, T, list[T]]:
        """The operands as handles, the gradient, the indices (None if it is dense) and the scalars."""
        handles, rest = list(operands[: self.variable_count]), list(operands[self.variable_count :])
        at = self.gradient_index - self.variable_count
        return handles, rest.pop(at), rest.pop(at) if self.is_sparse else None, rest

    def stepped(self, math: Math, values: Sequence[T], gradient: T, scalars: Sequence[T]) -> Sequence[T]:
        """The new values of the variables, or of rows of them."""
        arguments = [*values, *scalars]
        arguments.insert(self.gradient_index, gradient)
        flags = {name: getattr(self, name) for name in self.declared_attrs}
        return type(self).step(math, *arguments, **flags)

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        handles, gradient, indices, scalars = self.split(operands)
        cells: list[Cell] = [handle.item() for handle in handles]
        values, scalars = [np.array(cell.read()) for cell in cells], [each.astype(gradient.dtype) for each in scalars]
        if self.is_sparse and (indices < 0).any():
            raise IndexError("an index is negative")
        for place, part in zip(indices.tolist(), gradient, strict=True) if self.is_sparse else [(..., gradient)]:
            old = [value[place] for value in values]
            require_equal("the shapes of the variables and the gradient", part.shape, *(each.shape for each in old))
            for value, new in zip(values, self.stepped(np, [each.copy() for each in old], part, scalars), strict=True):
                value[place] = new
        for cell, value in zip(cells, values, strict=True):
            cell.value = value
        return []


def _defines(name: str, variables: int, *, sparse: bool = True) -> Callable[[Step], Step]:
    """Defines the ops of a step. Its keyword-only parameters are their attributes."""

    def define(step: Step) -> Step:
        spec = inspect.getfullargspec(step)
        members = {"step": step, "variable_count": variables, "gradient_index": spec.args.index("g") - 1}
        for infix in ("", "Sparse")[: 1 + sparse]:
            flags = {flag: Attr(default) for flag, default in (spec.kwonlydefaults or {}).items()}
            named(f"tf.Resource{infix}Apply{name}", Apply, is_sparse=bool(infix), **members, **flags)
        return step

    return define


def _shrunk(xp: Math, x: T, amount: T) -> T:
    """`x` moved towards zero by `amount`, but not past it."""
    return xp.sign(x) * xp.maximum(abs(x) - xp.maximum(amount, 0), 0)


@_defines("GradientDescent", 1, sparse=False)
def gradient_descent(xp: Math, var: T, lr: T, g: T) -> Sequence[T]:
    return [var - g * lr]


@_defines("ProximalGradientDescent", 1)
def proximal_gradient_descent(xp: Math, var: T, lr: T, l1: T, l2: T, g: T) -> Sequence[T]:
    return [_shrunk(xp, var - g * lr, lr * l1) / (1 + l2 * lr)]


@_defines("Momentum", 2)
def momentum(xp: Math, var: T, total: T, lr: T, g: T, decay: T, *, use_nesterov: bool = False) -> Sequence[T]:
    total = total * decay + g
    return [var - (g + total * decay if use_nesterov else total) * lr, total]


@_defines("KerasMomentum", 2)
def keras_momentum(xp: Math, var: T, speed: T, lr: T, g: T, decay: T, *, use_nesterov: bool = False) -> Sequence[T]:
    descent = g * lr
    speed = speed * decay - descent
    return [var + (speed * decay - descent if use_nesterov else speed), speed]


@_defines("Adagrad", 2)
def adagrad(xp: Math, var: T, squares: T, lr: T, g: T, *, update_slots: bool = True) -> Sequence[T]:
    return adagrad_v2(xp, var, squares, lr, 0, g, update_slots=update_slots)


@_defines("AdagradV2", 2)
def adagrad_v2(xp: Math, var: T, squares: T, lr: T, epsilon: T, g: T, *, update_slots: bool = True) -> Sequence[T]:
    squares = squares + g * g if update_slots else squares
    return [var - g * lr / (xp.sqrt(squares) + epsilon), squares]


@_defines("ProximalAdagrad", 2)
def proximal_adagrad(xp: Math, var: T, squares: T, lr: T, l1: T, l2: T, g: T) -> Sequence[T]:
    squares = squares + g * g
    return [*proximal_gradient_descent(xp, var, lr / xp.sqrt(squares), l1, l2, g), squares]


@_defines("AdagradDA", 3)
def adagrad_dual_averaging(xp: Math, var: T, total: T, squares: T, g: T, lr: T, l1: T, l2: T, steps: T) -> Sequence[T]:
    total, squares = total + g, squares + g * g
    return [_shrunk(xp, total, steps * l1) * -lr / (l2 * steps * lr + xp.sqrt(squares)), total, squares]


@_defines("Adadelta", 3)
def adadelta(xp: Math, var: T, squares: T, moves: T, lr: T, rho: T, epsilon: T, g: T) -> Sequence[T]:
    squares = squares * rho + g * g * (1 - rho)
    move = xp.sqrt(moves + epsilon) / xp.sqrt(squares + epsilon) * g
    return [var - move * lr, squares, moves * rho + move * move * (1 - rho)]


@_defines("RMSProp", 3)
def rms_prop(xp: Math, var: T, squares: T, speed: T, lr: T, rho: T, decay: T, epsilon: T, g: T) -> Sequence[T]:
    squares = squares + (g * g - squares) * (1 - rho)
    speed = speed * decay + g * lr / xp.sqrt(squares + epsilon)
    return [var - speed, squares, speed]


@_defines("CenteredRMSProp", 4)
def centered_rms_prop(
    xp: Math, var: T, mean: T, squares: T, speed: T, lr: T, rho: T, decay: T, epsilon: T, g: T
) -> Sequence[T]:
    mean, squares = mean + (g - mean) * (1 - rho), squares + (g * g - squares) * (1 - rho)
    speed = speed * decay + g * lr / xp.sqrt(squares - mean * mean + epsilon)
    return [var - speed, mean, squares, speed]


@_defines("Adam", 3, sparse=False)
def adam(
    xp: Math, var: T, m: T, v: T, power1: T, power2: T, lr: T, beta1: T, beta2: T, epsilon: T, g: T,
    *, use_nesterov: bool = False,
) -> Sequence[T]:  # fmt: skip
    m, v = m + (g - m) * (1 - beta1), v + (g * g - v) * (1 - beta2)
    direction = g * (1 - beta1) + m * beta1 if use_nesterov else m
    return [var - direction * (lr * xp.sqrt(1 - power2) / (1 - power1)) / (xp.sqrt(v) + epsilon), m, v]


@_defines("AdamWithAmsgrad", 4, sparse=False)
def amsgrad(
    xp: Math, var: T, m: T, v: T, peak: T, power1: T, power2: T, lr: T, beta1: T, beta2: T, epsilon: T, g: T
) -> Sequence[T]:
    m, v = m + (g - m) * (1 - beta1), v + (g * g - v) * (1 - beta2)
    peak = xp.maximum(peak, v)
    return [var - m * (lr * xp.sqrt(1 - power2) / (1 - power1)) / (xp.sqrt(peak) + epsilon), m, v, peak]


@_defines("AdaMax", 3, sparse=False)
def adamax(xp: Math, var: T, m: T, peak: T, power1: T, lr: T, beta1: T, beta2: T, epsilon: T, g: T) -> Sequence[T]:
    m, peak = m + (g - m) * (1 - beta1), xp.maximum(peak * beta2, abs(g))
    return [var - m / (peak + epsilon) * (lr / (1 - power1)), m, peak]


@_defines("AddSign", 2, sparse=False)
def add_sign(xp: Math, var: T, m: T, lr: T, alpha: T, sign_decay: T, beta: T, g: T) -> Sequence[T]:
    m = m * beta + g * (1 - beta)
    return [var - (xp.sign(g) * xp.sign(m) * sign_decay + alpha) * g * lr, m]


@_defines("PowerSign", 2, sparse=False)
def power_sign(xp: Math, var: T, m: T, lr: T, log_base: T, sign_decay: T, beta: T, g: T) -> Sequence[T]:
    m = m * beta + g * (1 - beta)
    return [var - xp.exp(xp.sign(g) * xp.sign(m) * (log_base * sign_decay)) * g * lr, m]


@_defines("Ftrl", 3)
def ftrl(
    xp: Math, var: T, squares: T, linear: T, g: T, lr: T, l1: T, l2: T, power: T, *, multiply_linear_by_lr: bool = False
) -> Sequence[T]:
    return ftrl_v2(xp, var, squares, linear, g, lr, l1, l2, 0, power, multiply_linear_by_lr=multiply_linear_by_lr)


@_defines("FtrlV2", 3)
def ftrl_v2(
    xp: Math, var: T, squares: T, linear: T, g: T, lr: T, l1: T, l2: T, shrinkage: T, power: T,
    *, multiply_linear_by_lr: bool = False,
) -> Sequence[T]:  # fmt: skip
    old, squares = squares**-power, squares + g * g
    new, g = squares**-power, g + var * (2 * shrinkage)
    if multiply_linear_by_lr:
        g, l1, l2 = g * lr, l1 * lr, l2 * lr
    else:
        old, new = old / lr, new / lr
    linear = linear + g - (new - old) * var
    return [xp.where(abs(linear) > l1, (xp.sign(linear) * l1 - linear) / (new + 2 * l2), 0), squares, linear]


class ScaleRows(Write):
    """Multiplies or divides the rows that `indices` names by `updates`."""

    divides: ClassVar[bool]
    indices = Operand(1)
    updates = Operand(2)

    def evaluate(self, resource: Array, indices: Array, updates: Array) -> list[Array]:
        cell: Cell = resource.item()
        old = cell.read()
        factors = scatter(np.ones_like(old), indices[..., None], updates, "product")
        cell.value = np.asarray(old / factors if self.divides else old * factors).astype(old.dtype)
        return []


named("tf.ResourceScatterMul", ScaleRows, divides=False)
named("tf.ResourceScatterDiv", ScaleRows, divides=True)
