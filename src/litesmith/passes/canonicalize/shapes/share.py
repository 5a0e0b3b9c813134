"""Rebuilds the computation of run-time sizes from the symbolic shapes that inference found.

Models take the shape of almost every tensor, which attaches small integer ops to each layer. Those ops block fusions,
because they are a second user of the tensor, and they split a delegate's partition. This pass reads each size once,
from an input or from a tensor that has several users anyway, and builds each distinct vector of sizes once.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, Dim, Module, Op, Sym, Value, define_pass, dims, erase_dead_ops
from litesmith.passes.canonicalize.shapes.sources import is_readable, sizes_of


@define_pass("tf-share-dynamic-sizes")
def share_dynamic_sizes(module: Module) -> None:
    """Computes each run-time size, and each shape made of them, only once."""
    for function in module.functions:
        for body in function.regions:
            _Scope({}, {}).share_in(body)


class _Scope:
    def __init__(self, sources: dict[Dim, Value], made: dict[Hashable, Value]) -> None:
        self.sources = sources
        self.made = made

    def share_in(self, block: Block) -> None:
        self.record_sources(block.arguments)
        for op in block.ops():
            if op.dialect in ("tf", "func") and not (op.results and all(map(_holds_sizes, op.results))):
                for index, operand in enumerate(op.operands):
                    if _holds_sizes(operand):
                        op.set_operand(index, self.shared(operand, op, index))
            for region in op.regions:
                _Scope(dict(self.sources), dict(self.made)).share_in(region)
            self.record_sources(op.results)
        erase_dead_ops(block.ops())

    def record_sources(self, values: list[Value]) -> None:
        for size, value in sizes_of(values).items():
            if size not in self.sources or _may_fuse(self.sources[size]):
                self.sources[size] = value

    def shared(self, value: Value, user: Op, index: int) -> Value:
        b, elements = TfBuilder.before(user), value.elements
        symbols = [size for size in elements if isinstance(size, Sym)]
        if isinstance(user, tf.Reshape) and index == 1 and len(symbols) == 1 and not {0, -1} & set(elements):
            return b.constant([-1 if isinstance(size, Sym) else size for size in elements], value.dtype)
        key = (value.type, elements)
        if key not in self.made:
            if all(is_readable(size, self.sources) for size in symbols):
                flat = self.vector(b, elements) if value.rank else self.scalar(b, elements[0])
                name, value = value.name, b.cast(b.reshape(flat, value.shape), value.dtype)
                value.name = value.name or name
                value.content = np.array(elements, object).reshape(value.type.static_shape)
            self.made[key] = value
        return self.made[key]

    def vector(self, b: TfBuilder, elements: tuple[Dim, ...]) -> Value:
        for size in elements:
            if size in self.sources and self.sources[size].shape == elements:
                return self.shape(b, self.sources[size])
        count = 1 + max(axis for axis, size in enumerate(elements) if isinstance(size, Sym))
        source = self.sources.get(elements[0])
        if 1 < count < len(elements) and source is not None and source.shape[:count] == elements[:count]:
            if (source, count) not in self.made:
                self.made[source, count] = b.index(self.shape(b, source), slice(None, count))
            return b.concat([self.made[source, count], b.sizes(elements[count:])], 0)
        return b.pack([self.scalar(b, size) for size in elements])

    def shape(self, b: TfBuilder, tensor: Value) -> Value:
        if tensor not in self.made:
            self.made[tensor] = b.shape(tensor)
        return self.made[tensor]

    def scalar(self, b: TfBuilder, size: Dim) -> Value:
        if size not in self.made:
            self.made[size] = self.compute(b, size) if isinstance(size, Sym) else b.ints(size)
        return self.made[size]

    def compute(self, b: TfBuilder, size: Sym) -> Value:
        atom, factors = size.atom, [Sym({(atom,): 1}) for atom in size.atoms()]
        # Multiply out a product such as batch * length: reading it inside a layer would block a fusion.
        is_product = atom is None and len(size.terms) == 1 and all(factor in self.sources for factor in factors)
        if size in self.sources and not is_product:
            return b.index(self.shape(b, self.sources[size]), self.sources[size].shape.index(size))
        if atom is not None:
            combine = {"floordiv": b.floor_div, "max": b.maximum, "min": b.minimum}[atom.kind]
            return combine(*(self.scalar(b, argument) for argument in atom.args))
        terms = []
        for monomial, coefficient in size.terms.items():
            parts: list[Dim] = [Sym({(atom,): 1}) for atom in monomial]
            parts += [coefficient] * (coefficient != 1 or not monomial)
            terms.append(functools.reduce(b.mul, (self.scalar(b, part) for part in parts)))
        return functools.reduce(b.add, terms)


def _may_fuse(value: Value) -> bool:
    """Whether a rewrite could remove this tensor, provided that no op reads its shape."""
    return value.producer is not None and sum(not isinstance(user, tf.ShapeOf) for user in value.users) < 2


def _holds_sizes(value: Value) -> bool:
    if value.content is None or not value.content.dtype.hasobject:
        return False
    if value.dtype.bits > 32 and not all(map(dims.fits_int32, value.elements)):
        return False  # Sizes are rebuilt in int32.
    return all(not isinstance(size, Sym) or size.is_size for size in value.elements)
