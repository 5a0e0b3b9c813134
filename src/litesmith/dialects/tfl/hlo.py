"""The STABLEHLO_* builtins that LiteRT has kernels for. Their regions are functions, which options name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import binary
from litesmith.dialects.common.control import case_index
from litesmith.dialects.stablehlo import indexing, reductions, shapes
from litesmith.ir import Array, Attr, Declared, Dense, Effect, Machine, Module, Op, Operands
from litesmith.ir.attributes import Struct, SymbolRef

binary(np.add, "tfl.stablehlo_add")
binary(np.multiply, "tfl.stablehlo_multiply")
binary(np.maximum, "tfl.stablehlo_maximum")
binary(np.minimum, "tfl.stablehlo_minimum")
binary(np.bitwise_and, "tfl.stablehlo_and")
binary(np.left_shift, "tfl.stablehlo_shift_left")


class Calling(Declared):
    values = Operands()
    own_effect = Effect.READS
    is_foldable = False


class Composite(Calling, name="tfl.stablehlo_composite"):
    decomposition = Attr[SymbolRef](name="decomposition_subgraph_index")

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.call(self.decomposition, operands)


class Case(Calling, name="tfl.stablehlo_case"):
    branches = Attr[tuple[SymbolRef, ...]](name="branch_subgraph_indices")

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.call(self.branches[case_index(operands[0], len(self.branches))], operands[1:])


class HloBuiltin(Declared):
    """A builtin that is evaluated as the StableHLO op of the same name."""

    values = Operands()
    is_foldable = False

    def namesake(self) -> Op:
        raise NotImplementedError

    def with_region(self, op: Op, option: str) -> Op:
        module = self.enclosing(Module)
        function = module.function(self.attrs[option]) if module else None
        if function is None:
            raise self.invalid(f"requires a function in '{option}'")
        op.regions = [function.body]  # The function remains the region's parent.
        return op

    def evaluate(self, *operands: Array) -> Any:
        return self.namesake().evaluate(*operands)


class Pad(HloBuiltin, name="tfl.stablehlo_pad"):
    def namesake(self) -> Op:
        return shapes.Pad(attrs=self.attrs)


class Gather(HloBuiltin, name="tfl.stablehlo_gather"):
    def namesake(self) -> Op:
        return indexing.Gather(attrs=self.attrs | {"dimension_numbers": Struct("stablehlo.gather", self.attrs)})


class Scatter(HloBuiltin, name="tfl.stablehlo_scatter"):
    def namesake(self) -> Op:
        op = indexing.Scatter(attrs={"scatter_dimension_numbers": Struct("stablehlo.scatter", self.attrs)})
        return self.with_region(op, "update_computation_subgraph_index")


class ReduceWindow(HloBuiltin, name="tfl.stablehlo_reduce_window"):
    def namesake(self) -> Op:
        edges = self.attrs.get("padding")
        padding = Dense.of(np.reshape(edges, (-1, 2))) if edges else None
        return self.with_region(reductions.ReduceWindow(attrs=self.attrs | {"padding": padding}), "body_subgraph_index")
