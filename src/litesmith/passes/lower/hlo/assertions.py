"""Removes JAX's assertions on dynamic sizes, which a .tflite file cannot hold, and keeps the equalities they state."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.ir import Dim, Function, Module, Sym, Value, define_pass
from litesmith.ir.inference import infer_block


@define_pass("drop-shape-assertions")
def drop_shape_assertions(module: Module) -> None:
    """Erases `custom_call @shape_assertion`, and unifies the input sizes that were asserted to be equal."""
    infer_block(module.body)
    for function in module.functions:
        equal: dict[Dim, Dim] = {}
        for op in function.walk():
            if isinstance(op, hlo.CustomCall) and op.target == "shape_assertion":
                if op.parent is function and (pair := _equal_sizes(op.operands[0])):
                    first, second = (equal.get(size, size) for size in pair)
                    equal = {old: second if new == first else new for old, new in equal.items()} | {first: second}
                op.erase()
        if equal:
            _substitute(function, equal)


def _equal_sizes(condition: Value) -> list[Dim] | None:
    compare = condition.made_by(hlo.Compare)
    if compare is None or compare.direction != "EQ" or any(value.content is None for value in compare.operands):
        return None
    sizes = [value.elements[0] for value in compare.operands]
    return sizes if all(isinstance(size, Sym) and size.atom and size.is_size for size in sizes) else None


def _substitute(function: Function, equal: dict[Dim, Dim]) -> None:
    for argument in function.arguments:
        if argument.type.dims is not None:
            argument.type = argument.type.with_shape(equal.get(size, size) for size in argument.shape)
    infer_block(function.body)
