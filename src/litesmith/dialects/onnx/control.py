"""ONNX's branches and loops. Their subgraphs are regions, which may read the values around them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import normal_axis
from litesmith.dialects.common.control import Conditional, infer_by_induction, without_local_symbols
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.dialects.onnx.shapes import Identity
from litesmith.ir import (
    Array,
    Attr,
    Block,
    Dim,
    DType,
    Machine,
    Operands,
    OptionalOperand,
    Shape,
    Terminator,
    Value,
    dims,
    dtypes,
)


class Yield(Terminator, OnnxOp, name="onnx.Yield"):
    pass


class If(Conditional, OnnxOp, name="onnx.If"):
    """The two branches may yield different shapes, and even ranks."""

    @property
    def reachable_regions(self) -> list[Block]:
        return [self.regions[self.pick(self.selector.array)]] if self.selector.is_known else self.regions

    def verify(self) -> None:
        super().verify()
        if self.selector.dtype is not dtypes.BOOL or dims.differ(self.selector.type.size, 1):
            raise self.invalid(f"requires one boolean as its condition, but found {self.selector.type}")
        first, second = ([value.dtype for value in region.results] for region in self.regions)
        if first != second:
            raise self.invalid(f"requires its branches to yield the same element types, but found {first} and {second}")

    def infer_shape(self) -> list[Shape | None]:
        if not self.selector.is_known:
            return super().infer_shape()
        return [value.type.dims for value in self.reachable_regions[0].results]


class Iteration(OnnxOp):
    """A loop whose body updates variables, and yields rows that are stacked. Its results are those, in this order."""

    is_foldable = False

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def starts(self) -> list[Value]:
        """The variables' first values."""
        raise NotImplementedError

    @property
    def variables(self) -> list[Value]:
        raise NotImplementedError

    @property
    def yielded(self) -> list[Value]:
        """The variables' next values, and then the rows."""
        raise NotImplementedError

    @property
    def rows(self) -> list[Value]:
        return self.yielded[len(self.starts) :]

    def verify(self) -> None:
        if len(self.regions) != 1:
            raise self.invalid(f"expects 1 region, but found {len(self.regions)}")
        starts = [value.dtype for value in self.starts]
        if any([value.dtype for value in each] != starts for each in (self.variables, self.yielded[: len(starts)])):
            raise self.invalid("requires its body to take and to yield each variable, in its element type")
        if any(row.dtype.is_handle for row in self.rows):
            raise self.invalid("can stack only tensors")

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.yielded]

    def infer_regions(self) -> bool:
        return infer_by_induction(self.body, self.variables, self.starts, self.yielded)

    def shapes(self, count: Dim) -> list[Shape | None]:
        """The results' shapes after `count` turns. A size that the body finds may change with each turn."""
        shapes = [
            without_local_symbols(a.type.dims, b.type.dims) for a, b in zip(self.variables, self.starts, strict=True)
        ]
        outside = {size for value in (*self.operands, *self.captured()) for size in value.type.dims or ()}
        for row in self.rows:
            sizes = (
                size if isinstance(size, int) or size in outside else dims.unknown() for size in row.type.dims or ()
            )
            shapes.append(None if row.type.dims is None else (count, *sizes))
        return shapes

    def stacked(self, turns: Sequence[Sequence[Array]]) -> list[Array]:
        """The rows of each turn as one array for each row. Without a turn, a dynamic size counts as 0."""
        if turns:
            return [np.stack(rows) for rows in zip(*turns, strict=True)]
        return [np.zeros((0, *(max(size, 0) for size in row.type.sizes or ()))) for row in self.rows]


class Loop(Iteration, name="onnx.Loop"):
    """Runs at most `limit` times, for as long as a condition holds.

    The body takes the turn's number and the condition before the variables, and yields the next condition first.
    As in ONNX Runtime, that one ends the loop even if the op has no first condition.
    """

    limit = OptionalOperand(0)
    condition = OptionalOperand(1)
    initial = Operands(2)

    @property
    def starts(self) -> list[Value]:
        return self.initial

    @property
    def variables(self) -> list[Value]:
        return self.body.arguments[2:]

    @property
    def yielded(self) -> list[Value]:
        return self.body.results[1:]

    @property
    def is_counted(self) -> bool:
        """Whether its condition always holds, so that it runs `limit` times."""
        goes_on = self.body.results[0]
        while identity := goes_on.made_by(Identity):
            goes_on = identity.x
        conditions = [value for value in (self.condition, goes_on) if value not in (None, self.body.arguments[1])]
        return self.limit is not None and all(each and each.is_known and each.array.all() for each in conditions)

    def verify(self) -> None:
        super().verify()
        given = [self.limit, self.condition, *self.body.arguments[:2], *self.body.results[:1]]
        kinds = ["int", "bool", "int", "bool", "bool"]
        if len(given) != len(kinds) or any(x and x.dtype.kind != kind for x, kind in zip(given, kinds, strict=True)):
            raise self.invalid("requires an integer as its count, and booleans as its conditions")

    def infer_shape(self) -> list[Shape | None]:
        if self.limit is None or not self.is_counted or (self.limit.content is None and not self.limit.is_known):
            return self.shapes(dims.unknown())
        return self.shapes(dims.as_size(dims.maximum(self.limit.elements[0], 0)))

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        limit, goes_on, *variables = [*operands, None, None][: max(len(operands), 2)]
        shapes = [argument.type.static_shape for argument in self.body.arguments[:2]]
        turns: list[list[Array]] = []
        while (limit is None or len(turns) < limit.item()) and (goes_on is None or goes_on.item()):
            machine.count_step()
            controls = [np.full(shapes[0], len(turns), np.int64), np.full(shapes[1], True)]
            goes_on, *yielded = machine.run(self.body, [*controls, *variables])
            turns.append(yielded[len(variables) :])
            variables = yielded[: len(variables)]
        return [*variables, *self.stacked(turns)]


class Scan(Iteration, name="onnx.Scan"):
    """Runs once for each row of its last `num_scan_inputs` operands, which its body takes after the variables."""

    values = Operands()
    num_scan_inputs = Attr[int]()
    scan_input_axes = Attr[tuple[int, ...]](())
    scan_input_directions = Attr[tuple[int, ...]](())
    scan_output_axes = Attr[tuple[int, ...]](())
    scan_output_directions = Attr[tuple[int, ...]](())

    @property
    def starts(self) -> list[Value]:
        return self.values[: -self.num_scan_inputs]

    @property
    def variables(self) -> list[Value]:
        return self.body.arguments[: -self.num_scan_inputs]

    @property
    def yielded(self) -> list[Value]:
        return self.body.results

    @property
    def input_orders(self) -> list[tuple[int, int]]:
        """For each scanned operand, its axis and whether it is read from the end."""
        return self._orders(self.scan_input_axes, self.scan_input_directions, self.num_scan_inputs)

    @property
    def output_orders(self) -> list[tuple[int, int]]:
        return self._orders(self.scan_output_axes, self.scan_output_directions, len(self.rows))

    def _orders(self, axes: Sequence[int], directions: Sequence[int], count: int) -> list[tuple[int, int]]:
        if not {len(axes), len(directions)} <= {0, count}:
            raise self.invalid("requires an axis and a direction for each tensor that it scans or stacks, or for none")
        return list(zip(axes or [0] * count, directions or [0] * count, strict=True))

    def verify(self) -> None:
        if not 0 < self.num_scan_inputs <= len(self.values) or len(self.values) != len(self.body.arguments):
            raise self.invalid("requires at least one tensor to scan, and an argument of its body for each operand")
        super().verify()

    def infer_regions(self) -> bool:
        changed, first = False, len(self.starts)
        for row, x, (axis, _) in zip(self.body.arguments[first:], self.values[first:], self.input_orders, strict=True):
            if x.type.dims is not None:
                axis = normal_axis(self, axis, x.rank)
                changed |= row.type.dims != (shape := (*x.shape[:axis], *x.shape[axis + 1 :]))
                row.type = row.type.with_shape(shape)
        return super().infer_regions() or changed

    def infer_shape(self) -> list[Shape | None]:
        first = len(self.starts)
        scanned = self.values[first].type.dims
        shapes = self.shapes(dims.unknown() if scanned is None else scanned[self.input_orders[0][0]])
        for index, (axis, _) in enumerate(self.output_orders, first):
            if (shape := shapes[index]) is not None:
                axis = normal_axis(self, axis, len(shape))
                shapes[index] = (*shape[1 : axis + 1], shape[0], *shape[axis + 1 :])
        return shapes

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        variables, turns = list(operands[: -self.num_scan_inputs]), []
        scanned = zip(operands[len(variables) :], self.input_orders, strict=True)
        for rows in zip(*(np.moveaxis(x, axis, 0)[:: -1 if back else 1] for x, (axis, back) in scanned), strict=True):
            machine.count_step()
            yielded = machine.run(self.body, [*variables, *map(np.asarray, rows)])
            turns.append(yielded[len(variables) :])
            variables = yielded[: len(variables)]
        stacks = zip(self.stacked(turns), self.output_orders, strict=True)
        return [*variables, *(np.moveaxis(x[:: -1 if back else 1], 0, axis) for x, (axis, back) in stacks)]
