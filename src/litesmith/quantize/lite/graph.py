"""Queries on a tfl graph that is being quantized. A "real" value is a float32 one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from litesmith.dialects import tfl
from litesmith.dialects.tfl import control
from litesmith.dialects.tfl.quantization import Dequantize
from litesmith.ir import Array, Dense, Module, Op, Value, dtypes
from litesmith.ir.work import typical_size
from litesmith.quantize.recipe import Precision
from litesmith.targets.quantized import SAME_SCALE, Kernels, weight_axes

Use: TypeAlias = tuple[Op, int]
"""An op, and the position of one of its operands."""

PrecisionOf: TypeAlias = Callable[[Op], Precision]

_LEAST_TIED = 1024  # A copy of fewer weights costs less than what each reader's own repairs gain.


def is_real(value: Value) -> bool:
    return value.dtype is dtypes.F32


def real_operands(op: Op) -> list[tuple[int, Value]]:
    return [(index, value) for index, value in enumerate(op.operands) if is_real(value)]


def real_results(op: Op) -> list[Value]:
    return [value for value in op.results if is_real(value)]


def definitions(module: Module) -> Iterator[Value]:
    """Every result and every region's argument, in order."""
    for op in module.walk():
        for region in op.regions:
            yield from region.arguments
        yield from op.results


def quantized_source(value: Value) -> Value | None:
    """The quantized value that `value` was dequantized from, if any."""
    cast = value.made_by(Dequantize)
    return cast.x if cast is not None and cast.x.type.quant else None


def real_constant(value: Value) -> Array | None:
    """The numbers of a constant, even if it is stored as integers."""
    source = quantized_source(value) or value
    if source.constant is None or source.constant.is_elided:
        return None
    return source.type.quant.dequantize(source.array) if source.type.quant else source.array


def is_constant(value: Value) -> bool:
    data = (quantized_source(value) or value).constant
    return data is not None and not data.is_elided


def propagates_type(op: Op) -> bool:
    """Whether its results have the type of its one real operand."""
    return op.name in SAME_SCALE and len(real_operands(op)) == 1


def readers_through_copies(value: Value) -> Iterator[Op]:
    """The ops that read the value, or a later value that shares its type."""
    pending = [value]
    while pending:
        for user in pending.pop().users:
            yield user
            if propagates_type(user):
                pending += real_results(user)


def is_tabulable(op: Op) -> bool:
    """Whether it is a function of one real number, so that a table of 256 entries can stand for it."""
    varying = {value for value in op.operands if not is_constant(value)}
    return (
        op.is_elementwise
        and len(varying) == 1
        and all(map(is_real, op.operands))
        and op.result.dtype in (dtypes.F32, dtypes.BOOL)
        and all(value in varying or value.type.size == 1 for value in op.operands)
        and op.result.type.dims == next(iter(varying)).type.dims
    )


def can_quantize(op: Op, bits: int, kernels: Kernels) -> bool:
    """Whether the op can run on integers of this width, by a kernel or by a lookup table."""
    storage = kernels.storage(bits)
    return kernels.has_integer(op, storage) or (kernels.has_lookup_tables(storage) and is_tabulable(op))


def weight_count(module: Module) -> int:
    return sum(typical_size(op.operands[index]) for op in module.walk() for index in weight_axes(op))


class CarriedValue(NamedTuple):
    """A loop variable, a branch result or a model variable: the `uses` that write it, and the `values` that read it."""

    owner: Op
    uses: list[Use]
    values: list[Value]


def carried_values(root: Op) -> Iterator[CarriedValue]:
    """The real values that loops, branches and variables carry."""
    variables: dict[object, CarriedValue] = {}
    escaped = set()
    for op in root.walk():
        if isinstance(op, control.While):
            for index, _ in real_operands(op):
                values = [op.body.arguments[index], op.condition.arguments[index], op.results[index]]
                yield CarriedValue(op, [(op, index), (op.body.terminator, index)], values)
        elif isinstance(op, control.If):
            for index, result in enumerate(op.results):
                if is_real(result):
                    yield CarriedValue(op, [(region.terminator, index) for region in op.regions], [result])
        elif isinstance(op, control.VarHandle):
            carried = variables.setdefault(op.key, CarriedValue(op, [], []))
            for user in op.result.users:
                if isinstance(user, control.AssignVariable) and is_real(user.value):
                    carried.uses.append((user, 1))
                elif isinstance(user, control.ReadVariable) and is_real(user.result):
                    carried.values.append(user.result)
                else:
                    escaped.add(op.key)
            if op.initial_value is not None:
                escaped.add(op.key)
    yield from (carried for key, carried in variables.items() if key not in escaped and carried.values)


def tied_weights(root: Op) -> dict[Dense, list[Use]]:
    """All uses of each float matrix or filter that has more than one. They must round alike, to be stored once."""
    uses = defaultdict(list)
    for op in root.walk():
        for index, value in real_operands(op):
            data = value.constant
            if data is not None and data.size >= _LEAST_TIED and len(data.shape) > 1 and not data.is_splat:
                uses[data].append((op, index))
    return {data: each for data, each in uses.items() if len(each) > 1}


def tied_embeddings(root: Op) -> set[Op]:
    """The lookups and the dense layers that read the rows of one table."""
    found: set[Op] = set()
    for uses in tied_weights(root).values():
        lookups = [op for op, _ in uses if isinstance(op, tfl.Gather) and op.axis == 0 and not op.batch_dims]
        layers = [op for op, index in uses if isinstance(op, tfl.FullyConnected) and index == 1]
        if lookups and layers:
            found.update(lookups, layers)
    return found
