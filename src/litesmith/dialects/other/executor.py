"""The tf_executor dialect: a TensorFlow graph as it is, with its control edges and TensorFlow 1's control flow.

A graph holds islands, each of which runs the ops in it once its operands and control tokens are there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.dialects.common.control import common_shape
from litesmith.ir import Attr, Block, Declared, Effect, Machine, Op, Operand, Operands, Shape, Terminator, Type, Value
from litesmith.ir.core import CONTENT_LIMIT
from litesmith.ir.inference import infer
from litesmith.ir.location import Location
from litesmith.ir.types import CONTROL, TOKEN


def data_of(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type != CONTROL and value.type != TOKEN]


def controls_of(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type == CONTROL]


class Fetch(Terminator, name="tf_executor.fetch"):
    """Ends a graph. Its operands are the results, and then the control tokens of the nodes that must run."""


class Yield(Terminator, name="tf_executor.yield"):
    pass


class _Node(Declared):
    is_foldable = False

    @property
    def is_dead(self) -> bool:
        """Always false: a GraphDef does not say which nodes will be fetched, so only pruning removes them."""
        return False


class _Holder(_Node):
    """A node with one region, whose terminator gives the node's data results."""

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def handed_on(self) -> list[Value]:
        return data_of(self.body.results)

    def verify(self) -> None:
        terminator = Fetch if isinstance(self, Graph) else Yield
        if len(self.regions) != 1 or not isinstance(self.body.last, terminator):
            raise self.invalid(f"expects one region, which ends in '{terminator.name}'")
        if len(self.handed_on) != len(data_of(self.results)):
            raise self.invalid(f"has {len(data_of(self.results))} results, but its region gives {len(self.handed_on)}")

    def infer_regions(self) -> bool:
        changed = any([infer(op) for op in self.body])  # noqa: C419 - every op has to be visited
        for result, value in zip(self.results, self.handed_on, strict=False):
            if value.dtype.subtypes and not result.dtype.subtypes:
                result.type, changed = Type(value.dtype, result.type.dims), True
            is_small = value.constant is None or value.constant.size <= CONTENT_LIMIT
            result.content = value.array if value.is_known and is_small else value.content
        return changed

    def infer_shape(self) -> list[Shape | None]:
        shapes = [value.type.dims for value in self.handed_on]
        return shapes + [None] * (len(self.results) - len(shapes))


class Graph(_Holder, name="tf_executor.graph"):
    def verify(self) -> None:
        super().verify()
        for op in self.body:
            if op.dialect != self.dialect or isinstance(op, Graph):
                raise op.invalid("is not allowed directly inside a tf_executor.graph")

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.run(self.body, ())[: len(self.results)]


class Island(_Holder, name="tf_executor.island"):
    """A group of ops that run together. Its operands and its last result are control tokens."""

    controls = Operands()

    @staticmethod
    def holding(ops: Sequence[Op], outputs: Sequence[Value], controls: Sequence[Value], location: Location) -> Island:
        """Returns a new island around detached ops. Uses of `outputs` are not updated."""
        body = Block()
        for op in (*ops, Yield(outputs, location=location)):
            body.insert(op)
        island = Island(dict.fromkeys(controls), None, [*(value.type for value in outputs), CONTROL], [body], location)
        for result, output in zip(island.results, outputs, strict=False):
            result.name = output.name
        return island

    @property
    def control(self) -> Value:
        return self.results[-1]

    @property
    def ops(self) -> list[Op]:
        return self.body.ops()[:-1]

    def verify(self) -> None:
        super().verify()
        if not isinstance(self.parent, Graph):
            raise self.invalid("expects parent op 'tf_executor.graph'")
        if data_of(self.operands) or controls_of(self.results) != self.results[-1:] or not self.results:
            raise self.invalid("takes control tokens only, and gives one as its last result")

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return [*machine.run(self.body, ()), None]


class V1ControlFlow(_Node):
    """An op that creates or forwards dead tensors and loop frames. Only TensorFlow's executor can run it."""

    own_effect = Effect.READS
    rest = Operands()


class _Forwarding(V1ControlFlow):
    data = Operand(0)

    def infer_shape(self) -> list[Shape | None]:
        return [None if result.type == CONTROL else self.data.type.dims for result in self.results]


class Switch(_Forwarding, name="tf_executor.Switch"):
    """Gives `data` as its second result if `predicate` is true, and else as its first. The other one is dead."""

    predicate = Operand(1)


class SwitchN(_Forwarding, name="tf_executor._SwitchN"):
    index = Operand(1)
    num_outs = Attr[int]()


class Merge(V1ControlFlow, name="tf_executor.Merge"):
    """Gives the operand that is not dead, and its index."""

    def infer_shape(self) -> list[Shape | None]:
        return [common_shape([value.type.dims for value in data_of(self.operands)]), (), None]


class Enter(_Forwarding, name="tf_executor.Enter"):
    frame_name = Attr[str]()


class Exit(_Forwarding, name="tf_executor.Exit"):
    pass


class LoopCond(_Forwarding, name="tf_executor.LoopCond"):
    pass


class ControlTrigger(V1ControlFlow, name="tf_executor.ControlTrigger"):
    pass


class NextIterationSource(V1ControlFlow, name="tf_executor.NextIteration.Source"):
    """The receiving half of a loop's back edge. It yields the operand of the Sink that its token leads to."""


class NextIterationSink(V1ControlFlow, name="tf_executor.NextIteration.Sink"):
    token = Operand(0)
    data = Operand(1)

    def verify(self) -> None:
        if not isinstance(self.token.producer, NextIterationSource):
            raise self.invalid("expects a token directly produced by a tf_executor.NextIteration.Source op")
