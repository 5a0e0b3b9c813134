"""StableHLO's control flow, calls and tuples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common.control import Branching, Conditional, Loop, case_index
from litesmith.dialects.common.searching import top_k
from litesmith.dialects.kernels import functions
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.stablehlo.base import HloOp
from litesmith.dialects.stablehlo.reductions import slide
from litesmith.ir import Array, Attr, Block, CallOp, Declared, DType, Effect, Machine, Module, Operand, Operands, Shape
from litesmith.ir.attributes import SymbolRef


class While(Loop, HloOp, name="stablehlo.while"):
    pass


class If(Conditional, HloOp, name="stablehlo.if"):
    pass


class Case(Branching, HloOp, name="stablehlo.case"):
    def pick(self, selector: Array) -> int:
        return case_index(selector, len(self.regions))


class Composite(CallOp, HloOp, name="stablehlo.composite"):
    """A named op that means what its decomposition computes."""

    callee = Attr[SymbolRef](name="decomposition")
    label = Attr[str](name="name")
    options = Attr[dict[str, Any]]({}, name="composite_attributes")


class OptimizationBarrier(HloOp, name="stablehlo.optimization_barrier"):
    values = Operands()

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.values]

    def infer_shape(self) -> list[Shape | None]:
        return [value.type.dims for value in self.values]

    def evaluate(self, *values: Array) -> list[Array]:
        return list(values)


class Tuple(Declared, HloOp, name="stablehlo.tuple"):
    values = Operands()
    is_foldable = False

    def evaluate(self, *values: Any) -> dict[int, Any]:
        return dict(enumerate(values))  # The interpreter would take a Python tuple for several results.


class GetTupleElement(Declared, HloOp, name="stablehlo.get_tuple_element"):
    tuple = Operand(0)
    index = Attr[int](spelling="i32")

    def evaluate(self, values: dict[int, Any]) -> Any:
        return values[self.index]


BOUNDARY_MARK = "mark_tensor"
PLACEMENT_HINTS = ("Sharding", "annotate_device_placement", "LayoutConstraint", BOUNDARY_MARK)
"""The custom calls that return their operand unchanged."""


class CustomCall(Declared, HloOp, name="stablehlo.custom_call"):
    """Portable StableHLO spells a few ordinary ops as custom calls. Those have a meaning here."""

    values = Operands()
    target = Attr[str](name="call_target_name")
    has_side_effect = Attr(False)
    is_foldable = False

    @property
    def source_name(self) -> str:
        return f"custom_call @{self.target}"

    @property
    def effect(self) -> Effect:
        return Effect.WRITES if self.has_side_effect else Effect.READS

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.attrs.get("mhlo.attributes", ()))

    def infer_shape(self) -> list[Shape | None] | None:
        keeps_shape = self.target in (*PLACEMENT_HINTS, "mhlo.erf", "mhlo.tan")
        return [self.values[0].type.dims] if keeps_shape else None

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        match self.target:
            case "shape_assertion":
                if not operands[0]:
                    raise ValueError(str(self.attrs.get("error_message", "a size is not what the model was made for")))
                return []
            case "mhlo.erf":
                return functions.erf(operands[0])
            case "mhlo.tan":
                return np.tan(operands[0])
            case "mhlo.topk":
                return top_k(operands[0], self.options["k"])
            case "stablehlo.dynamic_top_k":
                return top_k(operands[0], operands[1].item())
            case "stablehlo.dynamic_reduce_window":
                *data, size, strides, spacing, dilations, edges = operands
                window = Window(tuple(size.tolist()), tuple(strides.tolist()), tuple(dilations.tolist()), "VALID")
                count = len(data) // 2
                return slide(self.reducer, data[:count], data[count:], window, edges.tolist(), (spacing - 1).tolist())
        if self.target in PLACEMENT_HINTS:
            return operands[0]
        raise NotImplementedError("only its own runtime knows what it computes")

    @property
    def reducer(self) -> Block:
        module = self.enclosing(Module)
        function = module and module.function(self.attrs["called_computations"][0])
        if function is None:
            raise self.invalid("calls a function that the module lacks")
        return function.body


class CreateToken(Declared, HloOp, name="stablehlo.create_token"):
    is_foldable = False


class Feed(Declared, HloOp):
    """Exchanges tensors with the host. Its last operand and its last result are the tokens that order it."""

    values = Operands()
    own_effect = Effect.WRITES


class Infeed(Feed, name="stablehlo.infeed"):
    config = Attr("", name="infeed_config")


class Outfeed(Feed, name="stablehlo.outfeed"):
    config = Attr("", name="outfeed_config")
