"""Interprocedural shape inference. Each op has its own rule; this pass carries shapes into called functions."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

from litesmith.dialects.common.control import common_shape
from litesmith.dialects.tf import control as tf
from litesmith.errors import ConversionError
from litesmith.ir import CallOp, Function, Module, Op, Type, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.builtin import EXPORTED_NAMES
from litesmith.ir.cloning import clone
from litesmith.ir.inference import infer
from litesmith.passes.canonicalize.control.calls import references


@define_pass("tf-shape-inference")
def infer_shapes(module: Module, *, max_iterations: int = 10) -> None:
    """Refines types through ops, islands, calls, branches and loops. A function is cloned for callers that differ."""
    inference = _Inference(module, max_iterations)
    for function in module.functions:
        inference.infer_function(function)
    inference.erase_unused()


class _Inference:
    def __init__(self, module: Module, max_iterations: int) -> None:
        self._module = module
        self._max_iterations = max(max_iterations, 1)
        self._functions = {function.sym_name: function for function in module.functions if function.regions}
        self._origins: dict[Function, Function] = {}  # Maps each clone to the function that it copies.
        self._clones: dict[Hashable, Function] = {}
        self._started: set[Function] = set()
        self._active: list[Function] = []

    def infer_function(self, function: Function) -> None:
        if function in self._started:
            return
        self._started.add(function)
        self._active.append(self._origins.get(function, function))
        try:
            for _ in range(self._max_iterations):
                if not any([self._infer_op(op) for op in function.walk()]):  # noqa: C419 - every op is visited
                    break
        finally:
            self._active.pop()

    def _infer_op(self, op: Op) -> bool:
        names = _callees(op)
        if not names or not all(name in self._functions for name in names):
            return infer(op)
        callees = [self._functions[name] for name in names]
        try:
            if isinstance(op, tf.While):
                specialized = self._for_loop(*callees, types=[value.type for value in op.operands])
            else:
                passed = op.operands if isinstance(op, CallOp) else op.operands[1:]
                specialized = [self._specialized(callee, [value.type for value in passed]) for callee in callees]
        except ConversionError:
            if isinstance(op, CallOp):
                raise
            specialized = callees  # A branch that does not fit these shapes may be one that never runs on them.
        _set_callees(op, [SymbolRef(function.sym_name) for function in specialized])
        changed = False
        if isinstance(op, tf.Functional):
            sources = (
                [specialized[1].arguments] if isinstance(op, tf.While) else [each.body.results for each in specialized]
            )
            for result, *values in zip(op.results, *sources, strict=False):
                refined = _refined(result.type, functools.reduce(_common, (value.type for value in values)))
                changed |= refined.sizes != result.type.sizes
                result.type = refined
        return infer(op) or changed or specialized != callees

    def _for_loop(self, condition: Function, body: Function, *, types: list[Type]) -> list[Function]:
        """Specializes a loop's functions. A carried value keeps a size only if the body yields that size again."""
        while True:
            specialized = self._specialized(body, types)
            kept = [_common(type, value.type) for type, value in zip(types, specialized.body.results, strict=False)]
            if [type.sizes for type in kept] == [type.sizes for type in types] or len(kept) != len(types):
                return [self._specialized(condition, types), specialized]
            types = kept

    def _specialized(self, function: Function, types: Sequence[Type]) -> Function:
        """A function like this one whose arguments have these types."""
        origin = self._origins.get(function, function)
        if origin in self._active or len(types) != len(origin.arguments):
            return function
        refined = [_refined(argument.type, type) for argument, type in zip(origin.arguments, types, strict=True)]
        key = origin, tuple(map(str, refined))
        if key[1] == tuple(str(argument.type) for argument in origin.arguments):
            self.infer_function(origin)
            return origin
        if key not in self._clones:
            copy = clone(origin, same_run=False)
            copy.attrs |= {"sym_name": self._module.unused_name(origin.sym_name), "sym_visibility": "private"}
            copy.attrs.pop(EXPORTED_NAMES, None)
            for argument, type in zip(copy.arguments, refined, strict=True):
                argument.type = type
            self._module.body.insert(copy, origin.next)
            self._functions[copy.sym_name], self._origins[copy] = copy, origin
            self.infer_function(copy)
            self._clones[key] = copy
        return self._clones[key]

    def erase_unused(self) -> None:
        """Erases unused clones and replaced originals. The first clone of an erased function takes its name."""
        replaceable = set(self._origins) | {
            origin for origin in self._origins.values() if origin.sym_visibility != "public"
        }
        live = [op for op in self._module.body if op not in replaceable]
        reached = set(live)
        for holder in live:
            for name in references(holder):
                if (function := self._functions.get(name)) is not None and function not in reached:
                    reached.add(function)
                    live.append(function)
        renamed: dict[str, str] = {}
        for copy, origin in self._origins.items():
            if copy in reached and origin not in reached and origin.sym_name not in renamed.values():
                renamed[copy.sym_name] = origin.sym_name
                copy.attrs["sym_name"] = origin.sym_name
        for function in replaceable - reached:
            function.erase()
        for op in self._module.walk():
            if not renamed.keys().isdisjoint(names := _callees(op)):
                _set_callees(op, [SymbolRef(renamed.get(name, name)) for name in names])


def _callees(op: Op) -> list[str]:
    return [op.callee] if isinstance(op, CallOp) else list(op.callees) if isinstance(op, tf.Functional) else []


def _set_callees(op: Op, names: list[SymbolRef]) -> None:
    if isinstance(op, CallOp):
        op.attrs[op.declared_attrs["callee"].name] = names[0]
    elif isinstance(op, tf.Case):
        op.attrs["branches"] = tuple(names)
    else:
        op.attrs.update(
            zip(("cond", "body") if isinstance(op, tf.While) else ("then_branch", "else_branch"), names, strict=True)
        )


def _refined(declared: Type, given: Type) -> Type:
    if declared.shape_conflicts(given.dims) or declared.dtype.name != given.dtype.name:
        return declared
    sizes = declared.sizes
    if given.sizes is not None:
        sizes = given.sizes if sizes is None else tuple(map(max, sizes, given.sizes))
    if declared.dtype.kind == "resource" and not declared.dtype.subtypes:
        return Type.of(given.dtype, sizes)
    return declared if sizes == declared.sizes else Type.of(declared.dtype, sizes, declared.quant)


def _common(a: Type, b: Type) -> Type:
    return a.with_shape(common_shape([a.dims, b.dims]))
