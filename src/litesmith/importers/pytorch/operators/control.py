"""The higher-order operators: branches, loops, and wrappers that switch a mode. A graph arrives as a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from litesmith.dialects import aten
from litesmith.importers.pytorch.registry import operator, view
from litesmith.importers.pytorch.tensor import GraphBuilder, Int, Operand, Tensor, Unsupported
from litesmith.ir import Block, DType, dims, dtypes, op_class

Subgraph: TypeAlias = Callable[..., Sequence[Any]]


@view("higher_order::wrap_with_set_grad_enabled")
def with_gradients(is_enabled: bool, graph: Subgraph, /, *operands: Any) -> Sequence[Any]:
    return graph(*operands)


@view("higher_order::wrap_with_autocast")
def with_autocast(
    device: str, dtype: DType | None, is_enabled: bool, caches: bool | None, graph: Subgraph, /, *operands: Any
) -> Sequence[Any]:
    if is_enabled and dtype is not dtypes.F32:
        raise Unsupported("autocast changes the types of its ops; export the model without it")
    return graph(*operands)


def _as_tensor(g: GraphBuilder, x: Operand) -> Tensor:
    if isinstance(x, Tensor):
        return Tensor(g, x.to(dtypes.I64).value, is_number=True) if x.is_number and x.dtype.is_integer else x
    return Tensor(g, g.tensor(x, dtypes.BOOL if isinstance(x, bool) else dtypes.I64).value, is_number=True)


def _region(g: GraphBuilder, graph: Subgraph, carried: Sequence[Tensor], others: Sequence[Any]) -> Block:
    """A region that runs `graph` on its own arguments, which are like `carried`, and on `others`."""
    outer, g.block = g.block, Block(x.value.type for x in carried)  # PyTorch requires each turn to keep the shapes.
    try:
        operands = [
            Tensor(g, value, is_number=x.is_number) for value, x in zip(g.block.arguments, carried, strict=True)
        ]
        operands += [x.copy() if isinstance(x, Tensor) else x for x in others]
        results = [_as_tensor(g, x).value for x in graph(*operands)]
        if any(isinstance(x, Tensor) and x.version for x in operands):
            raise Unsupported("a branch or a loop's body writes to its operands; have it return new tensors")
        g.create(op_class("tf.Yield"), results)
        return g.block
    finally:
        g.block = outer


def _truth(x: Operand) -> Operand:
    return x.reshape([]).to(dtypes.BOOL) if isinstance(x, Tensor) else bool(x)


def _results(g: GraphBuilder, values: Sequence[Any]) -> list[Tensor]:
    return [Tensor(g, value, is_number=meta is None) for value, meta in zip(values, g.result_metas, strict=True)]


@operator("higher_order::cond")
def cond(g: GraphBuilder, pred: Operand, if_true: Subgraph, if_false: Subgraph, operands: Sequence[Any], /) -> Any:
    if not isinstance(selector := _truth(pred), Tensor):
        return (if_true if selector else if_false)(*operands)
    regions = [_region(g, graph, (), operands) for graph in (if_true, if_false)]
    return _results(g, g.create(op_class("tf.IfRegion"), [selector.value], regions=regions).results)


def _loop(g: GraphBuilder, test: Subgraph, body: Subgraph, carried: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    tensors = [_as_tensor(g, x) for x in carried]
    regions = [_region(g, lambda *x: [_truth(test(*x)[0])], tensors, others), _region(g, body, tensors, others)]
    return g.create(op_class("tf.WhileRegion"), [x.value for x in tensors], regions=regions).results


@operator("higher_order::while_loop")
def while_loop(
    g: GraphBuilder, test: Subgraph, body: Subgraph, carried: Sequence[Any], others: Sequence[Any], /
) -> Any:
    return _results(g, _loop(g, test, body, carried, others))


@operator("higher_order::scan")
def scan(
    g: GraphBuilder, step: Subgraph, init: Sequence[Tensor], xs: Sequence[Tensor], others: Sequence[Any], /
) -> Any:
    """`step` takes the carried tensors and a row of each of `xs`, and gives the next ones and a row of each result."""
    length, count = xs[0].size(0), len(init)
    stacks = []
    for index, meta in enumerate(g.result_metas[count:], count):
        assert meta is not None
        sizes: list[Int] = [length, *map(dims.static, g.result_shape(index)[1:])]
        stacks.append(g.filled(sizes, 0, aten.ELEMENT_TYPES[meta.dtype.name]))

    def body(turn: Tensor, *operands: Any) -> list[Any]:
        carried, filled, rest = operands[:count], operands[count : count + len(stacks)], operands[count + len(stacks) :]
        results = step(*carried, *(x.index_select(0, turn) for x in xs), *rest)
        rows = zip(filled, results[count:], strict=True)
        return [turn + 1, *results[:count], *(x.with_part(0, turn, row.unsqueeze(0)) for x, row in rows)]

    start = [g.tensor(0, dtypes.I32), *init, *stacks]
    return _results(g, _loop(g, lambda turn, *_: [turn < length], body, start, others)[1:])


@operator("higher_order::map_impl")
def map_rows(g: GraphBuilder, function: Subgraph, xs: Sequence[Tensor], others: Sequence[Any], /) -> Any:
    return scan(g, function, [], xs, others)
