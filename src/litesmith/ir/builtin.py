"""The ops that give the IR its structure: modules, functions, calls, constants, and ops that we do not know."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from litesmith.ir import registry
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.core import Block, Effect, Machine, Op, Value
from litesmith.ir.declarations import Attr, Operands
from litesmith.ir.dense import Dense
from litesmith.ir.dims import Shape
from litesmith.ir.dtypes import Array, DType
from litesmith.ir.location import NOWHERE, Location
from litesmith.ir.names import UniqueNames
from litesmith.ir.types import Type

DEFAULT_SIGNATURE = "serving_default"
EXPORTED_NAMES = "tf_saved_model.exported_names"
INDEX_PATH = "tf_saved_model.index_path"
INITIALIZER_TYPE = "tf_saved_model.initializer_type"
REFUSAL = "litesmith.refusal"
"""The attribute that says why an op was not imported or lowered."""


class Declared(Op):
    """An op whose result types are declared when it is created, because its operands do not determine them."""

    def infer_dtype(self) -> DType | list[DType]:
        return [result.dtype for result in self.results] if self.result_dtype is None else super().infer_dtype()


class Terminator(Declared):
    """Ends a block, and hands its operands to the op that holds the block."""

    is_terminator = True
    values = Operands()


class Return(Terminator, name="func.return"):
    pass


class Function(Declared, name="func.func"):
    """A named region that uses nothing from outside. Its result types are those of the values that it returns.

    `arg_attrs` and `res_attrs`, where present, hold a dict for each argument and result.
    """

    own_effect = Effect.WRITES
    sym_name = Attr[str]()
    sym_visibility = Attr("public")

    @staticmethod
    def create(name: str, body: Block, *, private: bool = False) -> Function:
        return Function(attrs={"sym_name": name} | ({"sym_visibility": "private"} if private else {}), regions=[body])

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def arguments(self) -> list[Value]:
        return self.body.arguments

    @property
    def is_defined(self) -> bool:
        """Whether it has a body, and is not just declared."""
        return bool(self.regions) and self.body.last is not None

    @property
    def is_initializer(self) -> bool:
        """Whether it runs once, before any signature, to fill variables and tables."""
        return INITIALIZER_TYPE in self.attrs

    def export_as(self, key: str, input_names: Iterable[str], output_names: Iterable[str]) -> None:
        """Makes this function a signature of the model."""
        self.attrs[EXPORTED_NAMES] = (key,)
        self.attrs["arg_attrs"] = tuple({INDEX_PATH: (name,)} for name in input_names)
        self.attrs["res_attrs"] = tuple({INDEX_PATH: (name,)} for name in output_names)

    @property
    def signature_key(self) -> str:
        default = DEFAULT_SIGNATURE if self.sym_name == "main" else self.sym_name
        return str((self.attrs.get(EXPORTED_NAMES) or (default,))[0])

    @property
    def input_names(self) -> list[str]:
        return self._names("arg_attrs", "input", len(self.arguments))

    @property
    def output_names(self) -> list[str]:
        return self._names("res_attrs", "output", len(self.body.results))

    def _names(self, table: str, side: str, count: int) -> list[str]:
        paths = [attrs.get(INDEX_PATH) for attrs in self.attrs.get(table, ())]
        if len(paths) == count and all(paths):
            return ["/".join(map(str, path)) for path in paths]
        listed = str(self.attrs.get("tf.entry_function", {}).get(f"{side}s", "")).split(",")
        if len(set(listed)) == len(listed) == count and all(listed):
            return [name.strip().removesuffix(":0") for name in listed]
        return [f"{side}_{index}" for index in range(count)]


class Module(Declared, name="builtin.module"):
    """A whole model."""

    own_effect = Effect.WRITES
    trusts_declared_shapes = False  # Set for MLIR text whose declared shapes contradict inference, and override it.

    @staticmethod
    def create(functions: Iterable[Function] = ()) -> Module:
        module = Module(regions=[Block()])
        for function in functions:
            module.body.insert(function)
        return module

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def functions(self) -> list[Function]:
        return [op for op in self.body if isinstance(op, Function)]

    @property
    def entries(self) -> list[Function]:
        """Returns the signatures: the exported functions, or else `main`, or else the public functions."""
        functions = [f for f in self.functions if f.is_defined and not f.is_initializer]
        return (
            [function for function in functions if function.attrs.get(EXPORTED_NAMES)]
            or [function for function in functions if function.sym_name == "main"]
            or [function for function in functions if function.sym_visibility == "public"]
        )

    def function(self, name: str) -> Function | None:
        return next((function for function in self.functions if function.sym_name == name), None)

    def unused_name(self, wanted: str) -> str:
        return UniqueNames(reserved=(op.attrs.get("sym_name", "") for op in self.body)).take(wanted)


def trusts_declared_shapes(op: Op) -> bool:
    module = op.enclosing(Module)
    return module is not None and module.trusts_declared_shapes


class CallOp(Declared):
    """Calls the function that `callee` names."""

    arguments = Operands()
    callee = Attr[SymbolRef]()
    is_foldable = False

    @property
    def function(self) -> Function | None:
        module = self.enclosing(Module)
        return module.function(self.callee) if module else None

    @property
    def effect(self) -> Effect:
        return _effect_of_calling(self, set())

    def infer_shape(self) -> list[Shape | None] | None:
        function = self.function
        if function is None or not function.is_defined:
            return None
        shapes = [value.type.with_fresh_symbols().dims for value in function.body.results]
        return shapes if len(shapes) == len(self.results) else None

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return machine.call(self.callee, operands)


def _effect_of_calling(call: CallOp, entered: set[Function]) -> Effect:
    function = call.function
    if function is None or not function.is_defined:
        return Effect.WRITES
    if function in entered:
        return Effect.NONE
    entered.add(function)
    return max(
        _effect_of_calling(op, entered) if isinstance(op, CallOp) else op.own_effect if op.regions else op.effect
        for op in function.walk()
    )


class Call(CallOp, name="func.call"):
    pass


class ConstantOp(Op):
    """A constant in any dialect. Its result's `constant` is its data."""

    value = Attr[Dense]()
    takes_quantized = True

    def __init__(
        self,
        operands: Iterable[Value] = (),
        attrs: dict[str, Any] | None = None,
        types: Iterable[Type] = (),
        regions: Iterable[Block] = (),
        location: Location = NOWHERE,
    ) -> None:
        super().__init__(operands, attrs, types, regions, location)
        value = self.attrs.get("value")
        if isinstance(value, Dense):
            if not self.results:
                self.results = [Value(value.type, self)]
            self.result.constant = value

    def infer_dtype(self) -> DType:
        return self.result.dtype

    def infer_shape(self) -> Shape | None:
        return self.value.shape if self.result.constant else None

    def evaluate(self) -> Array:
        return self.value.array() if self.result.constant else self.attrs["value"]


class Constant(ConstantOp, name="arith.constant"):
    pass


class NoValue(Declared, name="tfl.no_value"):
    """Stands for an optional operand that is absent."""

    is_foldable = False

    def evaluate(self) -> None:
        return None


class UnknownOp(Declared):
    """An unregistered op. Passes leave it alone, with its attributes and regions."""

    is_foldable = False

    @property
    def effect(self) -> Effect:
        may_write = not self.results or self.regions or any(value.dtype.is_handle for value in self.operands)
        return Effect.WRITES if may_write else Effect.READS


def op_class(name: str) -> type[Op]:
    """The definition of an op, or else a subclass of `UnknownOp` with that name."""
    return registry.find(name) or unknown_class(name)


@functools.cache
def unknown_class(name: str) -> type[Op]:
    """A subclass of `UnknownOp` with that name, even if an op of that name is defined."""
    return type("UnknownOp", (UnknownOp,), {"name": name, "dialect": name.partition(".")[0]})
