"""Translates graphs to ops. Calls are inlined, and control flow becomes regions that use the values around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from litesmith.errors import ConversionError, UsageError
from litesmith.formats.limits import NESTING, NODES
from litesmith.importers.tensorflow import attributes
from litesmith.importers.tensorflow.boundary import Boundary
from litesmith.importers.tensorflow.debug_info import SourceStacks
from litesmith.importers.tensorflow.graph import Graph, Node, Tensor
from litesmith.importers.tensorflow.op_creation import (
    declared_attrs,
    declared_sizes,
    make_op,
    make_variable,
    result_dtypes,
)
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.schedule import BRANCHES, CALLS, LOOPS, callees, schedule
from litesmith.importers.tensorflow.v1_control_flow import raise_control_flow
from litesmith.ir import Block, Dense, Frame, Location, Op, Type, Value, dtypes, op_class
from litesmith.ir.builtin import UnknownOp
from litesmith.ir.inference import infer
from litesmith.ir.names import result_name
from litesmith.ir.verifier import MALFORMED_OP, verify_op

_PASS_THROUGH = frozenset(("Identity", "IdentityN", "RefIdentity", "PlaceholderWithDefault", "Print"))
_VARIABLES = frozenset(("VarHandleOp", "VariableV2", "Variable"))
_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_STRUCTURAL = frozenset((*_VARIABLES, *_PLACEHOLDERS, *CALLS, *BRANCHES, *LOOPS))  # Not translated to a single op.


class Source(NamedTuple):
    """A graph file, with its stored values and debug information."""

    file: GraphFile
    stacks: SourceStacks | None
    stored_value: Callable[[str], Dense | None]  # Looks up a variable of the main graph by its node name.


class Scope(NamedTuple):
    """The block that receives a graph's ops, and the calls that led to the graph."""

    block: Block
    prefix: str = ""
    callers: tuple[Frame, ...] = ()
    depth: int = 0


class Translator:
    """Translates one function. Invalid ops are collected in `problems` and not raised, since they may be unused."""

    def __init__(self, source: Source, boundary: Boundary) -> None:
        self.source = source
        self.boundary = boundary
        self.problems: dict[Op, ConversionError] = {}
        self.references: set[Value] = set()  # TensorFlow 1's variables, and the results that alias them.
        self._node_count = 0

    def translate(self, graph: Graph, arguments: Sequence[Value], scope: Scope) -> list[Value]:
        values = dict(zip(graph.arguments, arguments, strict=True))
        fetched = self.boundary.fetches_in(graph, scope.prefix)
        if fetched and scope.block is not self.boundary.body:
            raise UsageError(f"'{next(iter(fetched))}' lies inside a loop or a branch, so it cannot be an output")
        for name, tensor in self.boundary.cuts_in(graph, scope.prefix).items():
            values[tensor] = self._cut(name, tensor, graph._replace(arguments=list(values)), values, scope)
        wanted = [*graph.results, *fetched.values()]
        results = self._run(graph._replace(arguments=list(values), results=wanted), values, scope)
        self.boundary.fetched.update(zip(fetched, results[len(graph.results) :], strict=True))
        return results[: len(graph.results)]

    def _run(self, graph: Graph, values: dict[Tensor, Value], scope: Scope) -> list[Value]:
        graph = raise_control_flow(graph)
        nodes = schedule(graph, self.source.file)
        self._node_count += len(nodes) + 1
        NODES.check(self._node_count)
        for node in nodes:
            operands = _look_up(node.inputs, values, node)
            for index, value in enumerate(self._translate_node(node, operands, graph, scope)):
                if value is not None:
                    values.setdefault((node.name, index), value)
        return _look_up(graph.results, values, Node(graph.name, ""))

    def _cut(self, name: str, tensor: Tensor, graph: Graph, values: dict[Tensor, Value], scope: Scope) -> Value:
        """Adds an input in place of `tensor`. Its shape is the user's, or else the tensor's."""
        node, index = graph.nodes[tensor[0]], tensor[1]
        if node.op in _PLACEHOLDERS:
            return self.boundary.input(name, self._placeholder_type(node))
        elements = result_dtypes(node, self.source.file.signature(node.op), graph._replace(results=[tensor]), [])
        if index >= len(elements):
            raise UsageError(f"the node '{node.name}' has no output {index}")
        declared = Type.of(elements[index], declared_sizes(node, index) or declared_sizes(node, index, "output_shapes"))
        if self.boundary.selection.input(name).shape is None:
            scratch = Block()
            (probed,) = self._run(
                graph._replace(results=[tensor], targets=()), dict(values), scope._replace(block=scratch)
            )
            declared = declared if probed.type.dims is None else probed.type.with_fresh_symbols()
            for op in scratch:
                op.erase()
        elif declared.dims is None:
            self.boundary.keeps_shapes = False
        return self.boundary.input(name, declared)

    def _translate_node(self, node: Node, operands: list[Value], graph: Graph, scope: Scope) -> Sequence[Value | None]:
        kind = node.op
        # An Identity of a reference reads the variable at this point.
        if kind in _PASS_THROUGH and not (kind == "Identity" and operands and operands[0] in self.references):
            return operands if kind == "IdentityN" else operands[:1]
        location = Location(scope.prefix + node.name, self._frames(node, graph, scope), kind)
        if kind in _STRUCTURAL and (error := self._attribute_error(node)):
            raise error
        if kind in _VARIABLES:
            return self._variable(node, graph, scope, location)
        if kind in _PLACEHOLDERS:
            return [self.boundary.input(location.name, self._placeholder_type(node))]
        if kind in CALLS or (self.source.file.is_function(kind) and kind not in BRANCHES + LOOPS):
            prefix = scope.prefix + _scope_of(node, is_outermost=not scope.depth)
            (function,) = callees(node, self.source.file)
            inner = Scope(scope.block, prefix, location.frames, scope.depth)
            return self._call(node, function, operands, inner)
        if kind in BRANCHES and operands:
            return self._branch(node, operands, scope, location)
        if kind in LOOPS:
            return self._loop(node, operands, scope, location)
        if kind == "Switch" and len(operands) == 2 and operands[1].is_known:
            return [None, operands[0]] if operands[1].array.all() else [operands[0], None]
        if kind == "Merge" and len(operands) == 1:
            return operands
        signature = self.source.file.signature(kind)
        op = make_op(node, signature, operands, graph, location)
        if kind == "XlaScatter" and operands:
            op = self._with_combiner(op, node, scope)
        if signature and signature.outputs and signature.outputs[0].is_reference:
            self.references.add(op.result)
        self._add(op, scope.block)
        # An unregistered op keeps all its attributes, for a custom or Flex kernel.
        if not isinstance(op, UnknownOp) and (error := self._attribute_error(node)):
            self.problems[op] = error
        for index, result in enumerate(op.results):
            result.name = result_name(location.name, index)
            if result.type.dims is None and (not index or not op.declared_operands):
                self._take_declared_shape(result, node, index)
        return op.results

    def _attribute_error(self, node: Node) -> ConversionError | None:
        signature = self.source.file.signature(node.op)
        return attributes.refusal(node, declared_attrs(node.op, signature.derived_attrs if signature else frozenset()))

    def _add(self, op: Op, block: Block) -> Op:
        block.insert(op)
        try:
            verify_op(op)
            infer(op)
        except ConversionError as error:
            self.problems[op] = error
        except MALFORMED_OP as error:
            self.problems[op] = op.invalid(f"has operands or attributes that make no sense ({error})")
        return op

    def _take_declared_shape(self, result: Value, node: Node, index: int) -> None:
        if self.boundary.keeps_shapes:
            sizes = declared_sizes(node, index)
            result.type = Type.of(
                result.dtype, declared_sizes(node, index, "output_shapes") if sizes is None else sizes
            )

    def _placeholder_type(self, node: Node) -> Type:
        (dtype,) = result_dtypes(node, self.source.file.signature("Placeholder"), self.source.file.main, [])
        return Type.of(dtype, declared_sizes(node, 0, "shape"))

    def _variable(self, node: Node, graph: Graph, scope: Scope, location: Location) -> list[Value]:
        op = make_variable(node, None if graph.name else self.source.stored_value(node.name), location)
        scope.block.insert(op)
        op.result.name = location.name
        if node.op != "VarHandleOp":
            self.references.add(op.result)
        return op.results

    def _frames(self, node: Node, graph: Graph, scope: Scope) -> tuple[Frame, ...]:
        stacks = self.source.stacks
        if stacks is None:
            return ()
        own = stacks.frames(f"{node.name}@{graph.name}") or stacks.frames(node.origin)
        return own + tuple(frame for frame in scope.callers if frame not in own)

    def _call(self, node: Node, function: Graph, arguments: Sequence[Value], scope: Scope) -> list[Value]:
        if len(arguments) != len(function.arguments):
            raise node.error(f"'{function.name}' takes {len(function.arguments)} arguments, not {len(arguments)}")
        if scope.depth >= NESTING.most:
            raise node.error(
                f"'{function.name}' calls itself, or lies over {NESTING.most} calls deep", "write it as a loop"
            )
        scope = scope._replace(depth=scope.depth + 1)
        if function.stands_for is None:
            return self.translate(function, arguments, scope)
        scratch = Block()
        traced = [
            value.type.with_fresh_symbols()
            for value in self.translate(function, arguments, scope._replace(block=scratch))
        ]
        for op in scratch:
            op.erase()
        location = Location(scope.prefix + function.stands_for.op, scope.callers, function.stands_for.op)
        op = self._add(function.stands_for.create(arguments, traced, location), scope.block)
        if len(op.results) != len(traced):
            raise node.error(
                f"'{function.name}' gives {len(traced)} results, but {op.source_name} has {len(op.results)}"
            )
        for index, result in enumerate(op.results):
            result.name = result_name(location.name, index)
        return op.results

    def _branch(self, node: Node, operands: list[Value], scope: Scope, location: Location) -> list[Value]:
        selector, *arguments = operands
        branches = callees(node, self.source.file)
        is_case = node.op.endswith("Case")
        selector = selector if is_case else self._as_bool(selector, scope.block, location)
        if is_case and not selector.dtype.is_integer:
            raise node.error(f"the index of the branch is a {selector.type}, and no integer")
        if selector.is_known and selector.array.size == 1:  # The other branches often hold ops that only training has.
            index = int(selector.array.item()) if is_case else 1 - selector.array.item()
            return self._call(node, branches[index if 0 <= index < len(branches) else -1], arguments, scope)
        regions = [Block() for _ in branches]
        for region, branch in zip(regions, branches, strict=True):
            _end(region, self._call(node, branch, arguments, scope._replace(block=region)), location)
        types = [Type(value.dtype, None) for value in regions[0].results]
        op = op_class("tf.CaseRegion" if is_case else "tf.IfRegion")([selector], None, types, regions, location)
        return self._named_results(self._add(op, scope.block), node, range(len(types)))

    def _loop(self, node: Node, operands: list[Value], scope: Scope, location: Location) -> list[Value]:
        """Translates a loop. Only values that the body changes are carried; others, such as weights, are captured."""
        condition, body = callees(node, self.source.file)
        if not len(body.results) == len(body.arguments) == len(operands) or len(condition.results) != 1:
            raise node.error("the loop's functions do not fit its operands")
        carried = [
            index
            for index, (argument, result) in enumerate(zip(body.arguments, body.results, strict=True))
            if body.source_of(result) != argument and operands[index].dtype.kind != "resource"
        ]

        def with_carried(values: Sequence[Value]) -> list[Value]:
            replacements = dict(zip(carried, values, strict=True))
            return [replacements.get(index, operand) for index, operand in enumerate(operands)]

        invariants = [declared_sizes(node, i, "output_shapes") if self.boundary.keeps_shapes else None for i in carried]
        declared = [Type.of(operands[i].dtype, sizes) for i, sizes in zip(carried, invariants, strict=True)]
        test, step = regions = [Block(declared), Block(type.with_fresh_symbols() for type in declared)]
        (goes_on,) = self._call(node, condition, with_carried(test.arguments), scope._replace(block=test))
        _end(test, [self._as_bool(goes_on, test, location)], location)
        returned = self._call(node, body, with_carried(step.arguments), scope._replace(block=step))
        if any(old is not new and old.dtype.kind == "resource" for old, new in zip(operands, returned, strict=True)):
            raise node.error("the loop hands on another variable on each turn", "pass its value, not its handle")
        _end(step, [returned[index] for index in carried], location)
        initial = [operands[index] for index in carried]
        types = [Type(value.dtype, None) for value in initial]
        op = self._add(op_class("tf.WhileRegion")(initial, None, types, regions, location), scope.block)
        return with_carried(self._named_results(op, node, carried))

    def _with_combiner(self, op: Op, node: Node, scope: Scope) -> Op:
        """The op with the function that it applies to two scalars as its region."""
        region = Block([Type(op.operands[0].dtype, ())] * 2)
        (function,) = callees(node, self.source.file)
        _end(region, self._call(node, function, region.arguments, scope._replace(block=region)), op.location)
        attrs = {name: value for name, value in op.attrs.items() if name != "update_computation"}
        complete = type(op)(op.operands, attrs, [result.type for result in op.results], [region], op.location)
        op.set_operands([])
        return complete

    def _named_results(self, op: Op, node: Node, indices: Sequence[int]) -> list[Value]:
        for index, result in zip(indices, op.results, strict=True):
            result.name = result_name(op.location.name, index)
            if result.type.dims is None:
                self._take_declared_shape(result, node, index)
        return op.results

    def _as_bool(self, value: Value, block: Block, location: Location) -> Value:
        if value.dtype is dtypes.BOOL and not value.type.dims:
            return value
        return self._add(op_class("tf.ToBool")([value], None, [Type(dtypes.BOOL, ())], (), location), block).result


def _scope_of(call: Node, *, is_outermost: bool) -> str:
    """Returns the name prefix for a callee's nodes: under `dense/StatefulPartitionedCall`, `dense/MatMul`."""
    scope, slash, own = call.name.rpartition("/")
    is_anonymous = own in CALLS or (is_outermost and not scope and own.startswith(CALLS))
    return scope + slash if is_anonymous else f"{call.name}/"


def _end(region: Block, values: Sequence[Value], location: Location) -> None:
    region.insert(op_class("tf.Yield")(values, None, (), (), location))


def _look_up(tensors: Sequence[Tensor], values: dict[Tensor, Value], user: Node) -> list[Value]:
    try:
        return [values[tensor] for tensor in tensors]
    except KeyError as error:
        name, index = error.args[0]
        raise user.error(
            f"output {index} of the node '{name}' is used, but it has no such output, or never a value"
        ) from None
