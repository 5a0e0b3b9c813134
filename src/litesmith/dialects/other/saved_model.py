"""The tf_saved_model dialect's variables: tensors of the module, which functions take as bound arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from litesmith.ir import Attr, Declared, Dense, Effect, Function, Module, Value

BOUND_INPUT = "tf_saved_model.bound_input"


class GlobalTensor(Declared, name="tf_saved_model.global_tensor"):
    own_effect = Effect.WRITES
    sym_name = Attr[str]()
    value = Attr[Dense | None](None)

    @property
    def is_mutable(self) -> bool:
        return "is_mutable" in self.attrs


def bound_inputs(module: Module) -> Iterator[tuple[Function, dict[Value, GlobalTensor]]]:
    """Each function, with the global tensors that its arguments are bound to."""
    tensors = {op.sym_name: op for op in module.body if isinstance(op, GlobalTensor)}
    for function in module.functions:
        pairs = zip(function.arguments if function.regions else (), function.attrs.get("arg_attrs", ()), strict=False)
        yield (
            function,
            {value: tensors[attrs[BOUND_INPUT]] for value, attrs in pairs if attrs.get(BOUND_INPUT) in tensors},
        )


def remove_arguments(function: Function, unused: Collection[Value]) -> None:
    if unused:
        kept = [
            pair for pair in zip(function.arguments, function.attrs["arg_attrs"], strict=True) if pair[0] not in unused
        ]
        function.body.arguments = [value for value, _ in kept]
        function.attrs["arg_attrs"] = tuple(attrs for _, attrs in kept)
