"""Changes how a model takes an input or gives an output, by ops at its edge."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from litesmith.dialects import tf, tfl
from litesmith.dialects.common.builder import TensorBuilder
from litesmith.errors import UsageError
from litesmith.importers.cutting import called_functions
from litesmith.importers.selection import tensor_name
from litesmith.ir import Array, Module, Type, Value


class Adapter(Protocol):
    """A step between the file's tensor and the source's, as ops and, for running the source, in NumPy."""

    def build(self, b: TensorBuilder, x: Value) -> Value: ...

    def apply(self, x: Array) -> Array: ...


class InputAdapter(Adapter, Protocol):
    def outer_type(self, inner: Type) -> Type:
        """The type that the file takes, where the source takes `inner`."""


class Adapters(NamedTuple):
    """The adapters of a model, by the names of its inputs and outputs in any signature."""

    inputs: Mapping[str, InputAdapter]
    outputs: Mapping[str, Adapter]

    def add_to(self, module: Module) -> None:
        called = called_functions(module)
        for entry in module.entries:
            body, names = entry.body, [*entry.input_names, *entry.output_names]
            if entry.sym_name in called and any(tensor_name(name) in {**self.inputs, **self.outputs} for name in names):
                raise UsageError(
                    f"the tensors of the signature '{entry.signature_key}' cannot change, because another one calls it",
                    hint="convert one of them, with --signature",
                )
            for name, x in zip(entry.input_names, entry.arguments, strict=True):
                if adapter := self.inputs.get(tensor_name(name)):
                    users, x.type = list(x.users), adapter.outer_type(x.type)
                    inner = adapter.build(_builder(x)(body, body.first), x)
                    for user in users:
                        user.set_operands(inner if operand is x else operand for operand in user.operands)
            results = list(body.results)
            for position, (name, y) in enumerate(zip(entry.output_names, results, strict=True)):
                if step := self.outputs.get(tensor_name(name)):
                    results[position] = step.build(_builder(y)(body, body.terminator), y)
            body.terminator.set_operands(results)


def _builder(value: Value) -> Callable[..., TensorBuilder]:
    """Only tfl ops take quantized tensors, and only tf ops can be written to every format."""
    return tfl.TflBuilder if value.type.quant else tf.TfBuilder
