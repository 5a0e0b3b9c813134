"""The ONNX recurrent layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.products import matmul
from litesmith.dialects.onnx import activations, elementwise
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, DType, Op, Operand, OptionalOperand, Shape, Work, dims

_ACTIVATIONS = {
    kind.name.removeprefix("onnx.").lower(): kind
    for kind in (
        *(elementwise.Relu, elementwise.Tanh, elementwise.Sigmoid, activations.Affine, activations.LeakyRelu),
        *(activations.ThresholdedRelu, activations.ScaledTanh, activations.HardSigmoid, activations.Elu),
        *(activations.Softsign, activations.Softplus),
    )
}


class Activation(NamedTuple):
    kind: type[Op]
    attrs: dict[str, float]


class Cell(NamedTuple):
    """What the steps of one direction need, besides their input."""

    recurrence: Array
    recurrent_bias: Array
    peepholes: Array | None
    functions: list[Callable[[Array], Array]]


class Recurrent(OnnxOp):
    """A layer on `x` of shape [steps, batch, inputs], or with `layout` [batch, steps, inputs].

    The first axis of each parameter is the direction, and the next holds the gates one after another. The results are
    the outputs of all steps, and then each last state. Past a sequence's length the output is 0 and the states stay.
    """

    x = Operand(0, rank=3)
    weights = Operand(1, rank=3)
    recurrence = Operand(2, rank=3)
    bias = OptionalOperand(3)
    lengths = OptionalOperand(4)
    initial_h = OptionalOperand(5)
    hidden_size = Attr[int | None](None)
    direction = Attr("forward", choices=("forward", "reverse", "bidirectional"))
    layout = Attr(False)
    clip = Attr[float | None](None)
    activations = Attr[tuple[str, ...]](())
    activation_alpha = Attr[tuple[float, ...]](())
    activation_beta = Attr[tuple[float, ...]](())

    gates: ClassVar[int]
    states: ClassVar[int] = 1
    default_activations: ClassVar[tuple[str, ...]]

    def step(self, cell: Cell, projected: Array, *states: Array) -> list[Array]:
        """The next states, the output first. `projected` is the step's input times the weights, with their bias."""
        raise NotImplementedError

    @property
    def reversals(self) -> tuple[bool, ...]:
        """Whether each direction runs backwards."""
        return (False, True) if self.direction == "bidirectional" else (self.direction == "reverse",)

    @property
    def units(self) -> Dim:
        return self.hidden_size or shape_of_rank(self.recurrence, 3)[2]

    def activations_of(self, direction: int) -> list[Activation]:
        """Each function that has an alpha or a beta takes the next of those that are given."""
        given = {"alpha": list(self.activation_alpha), "beta": list(self.activation_beta)}
        found = []
        for name in self.activations or self.default_activations * 2:
            if (kind := _ACTIVATIONS.get(name.lower())) is None:
                raise self.invalid(f"has the unknown activation '{name}'")
            found.append(Activation(kind, {key: given[key].pop(0) for key in kind.declared_attrs if given[key]}))
        count = len(self.default_activations)
        return found[direction * count : (direction + 1) * count]

    def verify(self) -> None:
        count, units = len(self.reversals), self.units
        if len(self.activations_of(count - 1)) != len(self.default_activations):
            raise self.invalid(f"requires {len(self.default_activations)} activations for each direction")
        width, inputs = self.gates * units, shape_of_rank(self.x, 3)[2]
        wanted = ((self.weights, (width, inputs)), (self.recurrence, (width, units)), (self.bias, (2 * width,)))
        for value, shape in wanted:
            if value is not None and value.type.shape_conflicts((count, *shape)):
                raise self.invalid(f"has a parameter {value.type} that fits neither {self.x.type} nor {units} units")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] * (1 + self.states)

    def infer_shape(self) -> list[Shape | None]:
        (first, second, _), count, units = shape_of_rank(self.x, 3), len(self.reversals), self.units
        if self.layout:
            return [(first, second, count, units), *[(first, count, units)] * self.states]
        return [(first, count, second, units), *[(count, second, units)] * self.states]

    def evaluate(self, x: Array, weights: Array, recurrence: Array, *optional: Any) -> list[Array]:
        bias, lengths, *initial, peepholes = [*optional, *[None] * 5][:5]
        x = widened(x.swapaxes(0, 1) if self.layout else x)
        (steps, batch, _), (count, width, units) = x.shape, recurrence.shape
        lengths = np.full(batch, steps) if lengths is None else lengths
        if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
            raise ValueError(f"the lengths are not one number from 0 to {steps} for each sequence")
        biases = np.zeros((count, 2, width), x.dtype) if bias is None else bias.reshape(count, 2, width)
        outputs, last = np.zeros((steps, count, batch, units), x.dtype), np.zeros((2, count, batch, units), x.dtype)
        for state, given in zip(last, initial, strict=True):
            state[:] = 0 if given is None else given.swapaxes(0, 1) if self.layout else given
        for side, is_reversed in enumerate(self.reversals):
            functions = [kind((), attrs).evaluate for kind, attrs in self.activations_of(side)]
            holes = None if peepholes is None else peepholes[side]
            cell = Cell(widened(recurrence[side]).T, biases[side, 1], holes, functions)
            projected, states = matmul(x, weights[side].T) + biases[side, 0], last[: self.states, side]
            for time in range(steps)[:: -1 if is_reversed else 1]:
                is_running = (time < lengths)[:, None]
                states[:] = np.where(is_running, self.step(cell, projected[time], *states), states)
                outputs[time, side] = np.where(is_running, states[0], 0)
        finals: Sequence[Array] = np.where((lengths > 0)[:, None], last[: self.states], 0)  # type: ignore[assignment]
        if self.layout:
            return [outputs.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in finals)]
        return [outputs, *finals]

    def clipped(self, x: Array) -> Array:
        return x if self.clip is None else x.clip(-self.clip, self.clip)

    @property
    def work(self) -> Work:
        return Work("dense", self.result, self.gates * (self.x.shape[2] + dims.static(self.units)))


class RNN(Recurrent, name="onnx.RNN"):
    gates, default_activations = 1, ("Tanh",)

    def step(self, cell: Cell, projected: Array, *states: Array) -> list[Array]:
        return [cell.functions[0](self.clipped(projected + states[0] @ cell.recurrence + cell.recurrent_bias))]


class GRU(Recurrent, name="onnx.GRU"):
    """The gates are update, reset and candidate."""

    linear_before_reset = Attr(False)
    gates, default_activations = 3, ("Sigmoid", "Tanh")

    def step(self, cell: Cell, projected: Array, *states: Array) -> list[Array]:
        (h,), (f, g), cut = states, cell.functions, 2 * len(cell.recurrence)
        remembered = h @ cell.recurrence + cell.recurrent_bias
        update, reset = np.hsplit(f(self.clipped(projected[:, :cut] + remembered[:, :cut])), 2)
        if self.linear_before_reset:
            kept = reset * remembered[:, cut:]
        else:
            kept = (reset * h) @ cell.recurrence[:, cut:] + cell.recurrent_bias[cut:]
        return [(1 - update) * g(self.clipped(projected[:, cut:] + kept)) + update * h]


class LSTM(Recurrent, name="onnx.LSTM"):
    """The gates are input, output, forget and candidate. The first three may look at the cell through `peepholes`."""

    initial_c = OptionalOperand(6)
    peepholes = OptionalOperand(7)
    input_forget = Attr(False)
    gates, states, default_activations = 4, 2, ("Sigmoid", "Tanh", "Tanh")

    def step(self, cell: Cell, projected: Array, *states: Array) -> list[Array]:
        (h, c), (f, g, squash) = states, cell.functions
        inward, outward, forget, candidate = np.hsplit(projected + h @ cell.recurrence + cell.recurrent_bias, 4)
        holes = np.zeros(3, c.dtype) if cell.peepholes is None else cell.peepholes.reshape(3, -1)
        inward = f(self.clipped(inward + holes[0] * c))
        forget = 1 - inward if self.input_forget else f(self.clipped(forget + holes[2] * c))
        c = forget * c + inward * g(self.clipped(candidate))
        return [f(self.clipped(outward + holes[1] * c)) * squash(c), c]
