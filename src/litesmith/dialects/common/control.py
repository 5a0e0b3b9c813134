"""Branches and loops in region form, which every dialect shares."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from litesmith.errors import ConversionError
from litesmith.ir import Array, Block, Declared, DType, Machine, Op, Operand, Operands, Shape, Type, Value, dims
from litesmith.ir.inference import infer


class Branching(Op):
    """Runs the one of its regions that `selector` picks. The regions take no arguments."""

    selector = Operand(0)
    is_foldable = False

    def pick(self, selector: Array) -> int:
        """The index of the region that runs."""
        raise NotImplementedError

    def verify(self) -> None:
        if not self.regions:
            raise self.invalid("expects at least one region")
        counts = {len(region.results) for region in self.regions} | ({len(self.results)} if self.results else set())
        if len(counts) > 1:
            raise self.invalid("requires each region to yield one value for each result")
        for index, result in enumerate(self.results):
            if any(region.results[index].dtype.name != result.dtype.name for region in self.regions):
                raise self.invalid(f"requires each region to yield the element type of result #{index}")

    def infer_regions(self) -> bool:
        return any([_infer_ops(region) for region in self.regions])  # noqa: C419 - every region has to be visited

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.regions[0].results]

    def infer_shape(self) -> list[Shape | None]:
        yielded = zip(*(region.results for region in self.regions), strict=False)
        return [common_shape([value.type.dims for value in values]) for values in yielded]

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.run(self.regions[self.pick(operands[0])], ())


class Conditional(Branching):
    """Runs its first region if `selector` is true, and else its second."""

    def verify(self) -> None:
        if len(self.regions) != 2:
            raise self.invalid(f"expects 2 regions, but found {len(self.regions)}")
        super().verify()

    def pick(self, selector: Array) -> int:
        return 0 if selector.item() else 1


class Loop(Declared):
    """Feeds its operands through `body` for as long as `condition` yields true. Both take the loop's variables.

    The types of the regions' arguments hold on every turn, so they are often less exact than the operands'.
    """

    initial = Operands()
    is_foldable = False

    @property
    def condition(self) -> Block:
        return self.regions[0]

    @property
    def body(self) -> Block:
        return self.regions[1]

    def verify(self) -> None:
        if len(self.regions) != 2:
            raise self.invalid(f"expects 2 regions, but found {len(self.regions)}")
        if not self.condition.results or self.condition.results[0].dtype.kind != "bool":
            raise self.invalid("requires the condition region to yield a boolean")
        for what, values in (
            ("condition region's arguments", self.condition.arguments),
            ("body region's arguments", self.body.arguments),
            ("body region's results", self.body.results),
        ):
            if [value.dtype.name for value in values] != [value.dtype.name for value in self.operands]:
                raise self.invalid(f"requires the {what} to match its operands in number and element type")

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.body.arguments]

    def infer_shape(self) -> list[Shape | None]:
        # A symbol that is local to the body changes with each iteration, and must not escape it.
        return [
            without_local_symbols(argument.type.dims, start.type.dims)
            for argument, start in zip(self.body.arguments, self.operands, strict=False)
        ]

    def infer_regions(self) -> bool:
        changed = infer_by_induction(self.body, self.body.arguments, self.operands, self.body.results)
        for argument, type in zip(self.condition.arguments, (each.type for each in self.body.arguments), strict=True):
            argument.type = argument.type.with_shape(type.dims) if type.dims is not None else argument.type
        return _infer_ops(self.condition) or changed

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        variables = list(operands)
        while machine.run(self.condition, variables)[0].item():
            machine.count_step()
            variables = machine.run(self.body, variables)
        return variables


def infer_by_induction(
    body: Block, arguments: Sequence[Value], starts: Sequence[Value], returned: Sequence[Value]
) -> bool:
    """Finds the sizes that a loop's variables have on every turn. Returns whether any type changed.

    It assumes that each variable keeps its first shape, infers the body, and starts over without the
    assumptions that the body did not give back. What was inferred under a false assumption is undone.
    """
    known = [argument.type for argument in arguments]
    assumed = [_narrowed(type, start.type) for type, start in zip(known, starts, strict=True)]
    vague = [old.dims or dims.unknown_shape(len(new.dims or ())) for old, new in zip(known, assumed, strict=True)]
    before = [(value, value.type, value.content) for value in _values_in(body)]
    while True:
        for argument, type in zip(arguments, assumed, strict=True):
            argument.type = type
        changed = _infer_ops(body)
        kept = list(map(_kept, known, assumed, (value.type for value in returned), vague))
        if kept == assumed:
            return changed or assumed != known
        assumed = kept
        for value, type, content in before:
            value.type, value.content = type, content


def case_index(selector: Array, count: int) -> int:
    """Which of `count` cases runs. An index that is out of range picks the last."""
    index = int(selector.item())
    return index if 0 <= index < count else count - 1


def common_shape(shapes: Sequence[Shape | None]) -> Shape | None:
    """Returns the most precise shape that is compatible with all of `shapes`."""
    ranked = [shape for shape in shapes if shape is not None]
    if len(ranked) < len(shapes) or len(set(map(len, ranked))) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else dims.unknown() for sizes in zip(*ranked, strict=True))


def _infer_ops(block: Block) -> bool:
    changed = False
    for op in block:
        # The region may never run, or only on other shapes than the assumed ones, so a conflict is no error.
        with contextlib.suppress(ConversionError):
            changed |= infer(op)
    return changed


def _values_in(block: Block) -> list[Value]:
    values = []
    for op in block.walk():
        values += op.results
        values += (argument for region in op.regions for argument in region.arguments)
    return values


def _narrowed(known: Type, start: Type) -> Type:
    if start.dims is None or known.shape_conflicts(start.dims):
        return known
    return known.with_shape(start.dims if known.dims is None else map(dims.merge, start.dims, known.dims))


def _kept(known: Type, assumed: Type, returned: Type, vague: Shape) -> Type:
    """Returns the part of an assumed type that one iteration preserves. Other sizes come from `vague`."""
    if assumed.dims is None or returned.dims is None or returned.rank != assumed.rank:
        return known
    sizes = zip(assumed.dims, returned.dims, vague, strict=True)
    return known.with_shape(size if size == back else fallback for size, back, fallback in sizes)


def without_local_symbols(inside: Shape | None, start: Shape | None) -> Shape | None:
    if inside is None:
        return None
    outside = start if start is not None and len(start) == len(inside) else (None,) * len(inside)
    return tuple(a if isinstance(a, int) or a == b else dims.unknown() for a, b in zip(inside, outside, strict=True))
