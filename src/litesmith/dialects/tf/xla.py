"""tf.XlaCallModule, which embeds JAX code in a TensorFlow graph, and the (de)serialization of its functions."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.errors import ConversionError
from litesmith.ir import Attr, CallOp, Function, Module, Shape, Type
from litesmith.ir.attributes import UNIT, SymbolRef, string_bytes
from litesmith.ir.cloning import clone

FROM_CALL = "_from_xla_call_module"


class XlaCallModule(CallOp, name="tf.XlaCallModule"):
    """A call of StableHLO code: of its bytecode, or once deserialized, of the function `_entry_function`."""

    callee = Attr(SymbolRef(""), name="_entry_function")
    bytecode = Attr[str | bytes]("", name="module")
    platforms = Attr[tuple[str, ...]](())

    def infer_shape(self) -> list[Shape | None] | None:
        declared: list[Shape | None] = [
            Type.of(r.dtype, s.sizes).dims for r, s in zip(self.results, self.attrs.get("Sout", ()), strict=False)
        ]
        return declared if len(declared) == len(self.results) else super().infer_shape()


def deserialize_calls(module: Module) -> None:
    """Moves the functions of each call's bytecode into `module`."""
    entries: dict[str | bytes, SymbolRef] = {}
    for call in [op for op in module.walk() if isinstance(op, XlaCallModule) and op.bytecode]:
        if call.bytecode not in entries:
            entries[call.bytecode] = _adopt(module, _inner_module(call))
        call.attrs.update(_entry_function=entries[call.bytecode], module="")
        if len(call.platforms) > 1:
            call.attrs["platforms"] = (call.platforms[platform_index(call.platforms)],)


def serialize_calls(module: Module) -> None:
    """Moves each call's entry function, and those that it needs, into the call as bytecode."""
    from litesmith.dialects.stablehlo.bytecode import write_bytecode

    functions = {function.sym_name: function for function in module.functions}
    moved: dict[str, Function] = {}
    for call in [op for op in module.walk() if isinstance(op, XlaCallModule) and op.callee]:
        if call.callee not in functions:
            raise call.invalid(f"calls @{call.callee}, which the module lacks")
        needed = _reachable([functions[call.callee]], functions)
        inner = Module.create(map(clone, needed.values()))
        for function in inner.functions:
            function.attrs = {"sym_name": function.sym_name, "sym_visibility": "private"}
        inner.functions[0].attrs = {"sym_name": "main"}
        if not all(value.type.is_static for value in inner.functions[0].arguments):
            inner.attrs["jax.uses_shape_polymorphism"] = True
        call.attrs["module"] = write_bytecode(inner)
        del call.attrs["_entry_function"]
        moved |= needed
    kept = _reachable([f for name, f in functions.items() if name not in moved or f in module.entries], functions)
    for name in moved.keys() - kept.keys():
        moved[name].erase()


def platform_index(platforms: Sequence[str]) -> int:
    """Returns the index of the CPU, or else 0. All platforms compute the same, and it needs the fewest custom calls."""
    return next((index for index, platform in enumerate(platforms) if platform.lower() == "cpu"), 0)


def choose_platform(entry: Function, platforms: Sequence[str]) -> None:
    """Replaces the first argument of multi-platform code, the platform index, with a constant."""
    from litesmith.dialects.stablehlo import HloBuilder

    if len(platforms) > 1:
        index = entry.arguments.pop(0)
        index.replace_with(HloBuilder(entry.body, entry.body.first).constant(platform_index(platforms), index.dtype))
        if "arg_attrs" in entry.attrs:
            entry.attrs["arg_attrs"] = entry.attrs["arg_attrs"][1:]


def _inner_module(call: XlaCallModule) -> Module:
    from litesmith.dialects.stablehlo.bytecode import read_bytecode

    if any(call.attrs.get(key) for key in ("dim_args_spec", "function_list", "has_token_input_output")):
        raise ConversionError(
            "this XlaCallModule calls back into TensorFlow, has ordered effects or comes from a JAX before 0.4.7",
            at=call.location,
            hint="export the function again with jax.export, without callbacks or printing",
        )
    try:
        inner = read_bytecode(string_bytes(call.bytecode))
    except ConversionError as error:
        raise ConversionError([problem._replace(at=call.location) for problem in error.problems]) from None
    if (entry := inner.function("main")) is None:
        raise call.invalid("holds no function @main")
    choose_platform(entry, call.platforms)
    if len(entry.arguments) != len(call.operands):
        raise call.invalid(f"has {len(call.operands)} operands for a function of {len(entry.arguments)} arguments")
    return inner


def _adopt(module: Module, inner: Module) -> SymbolRef:
    names: dict[str, SymbolRef] = {}
    functions = inner.functions
    for function in functions:
        # `main` is renamed even if that name is free, because it would become a signature.
        name = names[function.sym_name] = SymbolRef(module.unused_name(function.sym_name.replace("main", "main_0")))
        function.detach()
        function.attrs.update({"sym_name": str(name), "sym_visibility": "private", FROM_CALL: UNIT})
        module.body.insert(function)
    for op in (op for function in functions for op in function.walk()):
        for key, value in op.attrs.items():
            if isinstance(value, SymbolRef):
                op.attrs[key] = names.get(value, value)
            elif key == "called_computations":
                op.attrs[key] = tuple(names.get(callee, callee) for callee in value)
    return names["main"]


def _reachable(roots: list[Function], functions: dict[str, Function]) -> dict[str, Function]:
    found = {function.sym_name: function for function in roots}
    pending = list(roots)
    while pending:
        for op in pending.pop().walk():
            for value in op.attrs.values():
                for name in value if type(value) is tuple else (value,):
                    if isinstance(name, SymbolRef) and name in functions and name not in found:
                        found[name] = functions[name]
                        pending.append(functions[name])
    return found
