"""Raises clusters of ops that share a device into functions, and gives those their constants."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable

from litesmith.ir import Block, Call, Function, Module, Op, Return, define_pass, dtypes
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone
from litesmith.ir.core import replace_uses
from litesmith.ir.ordering import dependencies, topological_order
from litesmith.ir.types import NONE
from litesmith.passes.partition.marks import CPU, INTERFACE, View, is_constant

_VENDOR_ATTRS = ("tac.custom_options_fingerprint", "tac.delegate_compiler_version")
"""Attributes that a vendor may set. The ops of a subgraph must agree on them, and its function inherits them."""


@define_pass("tfl-raise-target-subgraphs")
def raise_subgraphs(
    module: Module, *, skip_raise_cpu_ops: bool = False, ignore_inference_type: bool = False, single_ops: bool = False
) -> None:
    """Turns each cluster of ops with one device and inference type into a function and its call."""
    raiser = _Raiser(module, ignore_inference_type, single_ops)
    for function in module.functions:
        if function.regions and INTERFACE not in function.attrs:
            raiser.raise_in(function.body, skip_cpu=skip_raise_cpu_ops)


@define_pass("tfl-fold-constants-to-subgraph")
def fold_constants(module: Module, *, fold_all_constants: bool = False) -> None:
    """Copies the i32 and i64 constants that a function is called with, or all of them, into it."""
    calls: dict[str, list[Call]] = defaultdict(list)
    for op in module.walk():
        if isinstance(op, Call):
            calls[op.callee].append(op)
    for function in module.functions:
        callers = calls[function.sym_name]
        for argument, *passed in zip(
            function.arguments if function.regions else (), *(c.operands for c in callers), strict=False
        ):
            if len(set(passed)) != 1 or (constant := passed[0].producer) is None or not is_constant(constant):
                continue
            if argument.users and (fold_all_constants or argument.dtype in (dtypes.I32, dtypes.I64, NONE.dtype)):
                function.body.insert(copy := clone(constant), function.body.first)
                argument.replace_with(copy.result)


class _Cluster:
    """The ops that will become one function, or a single op that stays where it is."""

    __slots__ = ("downstream", "followers", "ops", "waits")

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.waits: dict[_Cluster, None] = {}
        self.followers: list[_Cluster] = []
        self.downstream: set[_Cluster] = set()  # All that wait for it, however indirectly, while it can still grow.

    def reach(self, cluster: _Cluster) -> None:
        pending = [cluster]
        while pending:
            if (reached := pending.pop()) not in self.downstream:
                self.downstream.add(reached)
                pending += reached.followers


class _Raiser:
    def __init__(self, module: Module, ignore_inference_type: bool, single_ops: bool) -> None:
        self._module = module
        self._ignores_type = ignore_inference_type
        self._single_ops = single_ops
        taken = {function.attrs.get(INTERFACE) for function in module.functions}
        self._names = (name for number in itertools.count() if (name := f"func_{number}") not in taken)

    def raise_in(self, block: Block, *, skip_cpu: bool) -> None:
        if block.last is None:
            return
        holders = [op for op in block if op.regions and (view := View.of(op)) and view.device == CPU]
        clusters, raised = self._cluster(block, skip_cpu)
        for cluster in topological_order({cluster: cluster.waits for cluster in clusters}):
            for op in cluster.ops:
                op.detach()
                block.insert(op, block.last)
        # Upstream numbers the accelerators' subgraphs first.
        for view, group in sorted(raised, key=lambda each: each[0].device == CPU):
            for cluster in group:
                self._outline(cluster.ops, View.of(cluster.ops[0]) or view)
        for op in holders:
            for region in op.regions:
                self.raise_in(region, skip_cpu=True)

    def _key(self, op: Op, skip_cpu: bool) -> Hashable | None:
        view = View.of(op)
        if view is None or isinstance(op, Call) or (skip_cpu and view.device == CPU):
            return None
        return view.device if self._ignores_type else view, *map(op.attrs.get, _VENDOR_ATTRS)

    def _cluster(self, block: Block, skip_cpu: bool) -> tuple[list[_Cluster], list[tuple[View, list[_Cluster]]]]:
        """Clusters the ops. Each joins the latest cluster of its kind, unless that would make a cycle."""
        by_key: dict[Hashable, tuple[View, list[_Cluster]]] = {}
        homes: dict[Op, _Cluster] = {}
        for op, earlier in dependencies(block).items():
            waits = dict.fromkeys(homes[each] for each in earlier)
            home = _Cluster()
            if (key := self._key(op, skip_cpu)) is not None and (view := View.of(op)):
                group = by_key.setdefault(key, (view, []))[1]
                if not group or self._single_ops or not group[-1].downstream.isdisjoint(waits):
                    group.append(home)
                home = group[-1]
            homes[op] = home
            home.ops.append(op)
            for source in waits:
                if source is not home and source not in home.waits:
                    home.waits[source] = None
                    source.followers.append(home)
                    for growing in (group[-1] for _, group in by_key.values()):
                        if source is growing or source in growing.downstream:
                            growing.reach(home)
        return [home for op, home in homes.items() if op is home.ops[-1]], list(by_key.values())

    def _outline(self, ops: list[Op], view: View) -> None:
        block, anchor = ops[-1].block, ops[-1].next
        assert block is not None
        body = Block()
        for op in ops:
            op.detach()
            body.insert(op)
        inside = set(body.walk())
        inputs = body.captured()
        outputs = [result for op in ops for result in op.results if not inside.issuperset(result.users)]
        interface = next(self._names)
        function = Function.create(f"{interface}_{view}", body, private=True)
        function.attrs |= {key: ops[0].attrs[key] for key in _VENDOR_ATTRS if key in ops[0].attrs}
        call = Call(inputs, {"callee": SymbolRef(function.sym_name)}, [v.type for v in outputs], (), ops[-1].location)
        for op in (function, call):
            view.mark(op)
            op.attrs[INTERFACE] = interface
        arguments = {value: body.add_argument(value.type, value.name) for value in inputs}
        for op in body.walk():
            op.set_operands([arguments.get(value, value) for value in op.operands])
        for old, new in zip(outputs, call.results, strict=True):
            new.name = old.name
            replace_uses(old, new, [user for user in old.users if user not in inside])
        body.insert(Return(outputs))
        block.insert(call, anchor)
        self._module.body.insert(function)
