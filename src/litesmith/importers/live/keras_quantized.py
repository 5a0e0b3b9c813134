"""Keeps the integer weights of a quantized Keras model that has to be traced.

Traced as they are, its layers unpack their weights with ordinary ops, which constant folding turns into floats. So
each such kernel is an extra float input during the trace, and afterwards becomes what a file's reader makes of it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from litesmith.dialects.tf import TfBuilder
from litesmith.importers.keras.config import LayerSpec, Version
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.quantized import quantized_kernel_and_bias, quantized_reverse_kernel
from litesmith.importers.keras.tensor import Tensor, building
from litesmith.importers.live.keras_stock import is_stock
from litesmith.importers.selection import InputSpec
from litesmith.ir import Dense, Function, dtypes


class QuantizedKernels:
    """The kernels of a model's stock layers that hold int8 or int4 weights."""

    def __init__(self, model: Any, keras: Any) -> None:
        self._keras = keras
        self._layers = [
            layer
            for layer in model._flatten_layers()
            if getattr(layer, "quantization_mode", None) in ("int8", "int4")
            and type(layer).__name__ in ("Dense", "EinsumDense", "ReversibleEmbedding")
            and is_stock(layer, keras)
        ]
        self.inputs = [
            InputSpec(f"quantized kernel {index}", _kernel_shape(layer), dtypes.F32)
            for index, layer in enumerate(self._layers)
        ]

    def as_last_arguments(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """`call`, taking the kernels after its own arguments."""

        def with_kernels(*arrays: Any) -> Any:
            count = len(arrays) - len(self._layers)
            with self._computing_with(arrays[count:]):
                return call(*arrays[:count])

        return with_kernels

    def put_back(self, function: Function) -> None:
        """Replaces those arguments of the traced function by the layers' weights."""
        count = len(function.arguments) - len(self._layers)
        names = function.input_names[:count]
        with building(TfBuilder.before(next(iter(function.body)))):
            for layer, argument in zip(self._layers, function.arguments[count:], strict=True):
                if argument.users:
                    argument.replace_with(self._kernel(layer).value)
        function.body.arguments = function.body.arguments[:count]
        function.export_as(function.signature_key, names, function.output_names)

    @contextlib.contextmanager
    def _computing_with(self, kernels: Sequence[Any]) -> Iterator[None]:
        for layer, kernel in zip(self._layers, kernels, strict=True):
            vars(layer)["quantized_call"] = functools.partial(self._call_in_float, layer, layer.quantized_call, kernel)
        try:
            yield
        finally:
            for layer in self._layers:
                del vars(layer)["quantized_call"]

    def _call_in_float(
        self, layer: Any, own_call: Any, kernel: Any, inputs: Any, reverse: bool = False, training: Any = None
    ) -> Any:
        ops = self._keras.ops
        if _is_embedding(layer) and not reverse:
            return own_call(inputs)  # It unpacks only the rows that it has looked up.
        x = ops.cast(inputs, "float32")
        y = ops.einsum(layer.equation, x, kernel) if hasattr(layer, "equation") else ops.matmul(x, kernel)
        if _is_embedding(layer):
            cap = layer.logit_soft_cap
            return y if cap is None else ops.tanh(y / cap) * cap
        y = y if layer.bias is None else y + ops.cast(layer.bias, "float32")
        return ops.cast(y if layer.activation is None else layer.activation(y), layer.compute_dtype)

    def _kernel(self, layer: Any) -> Tensor:
        major, minor = map(int, self._keras.__version__.split(".")[:2])
        config = layer.get_config() | {"dtype": f"{layer.quantization_mode}_from_float32"}
        spec = LayerSpec(type(layer).__name__, layer.name, config, Version(major, minor), "keras.layers")
        stored: dict[str, Any] = {}
        layer.save_own_variables(stored)  # This adds LoRA's product, as saving a file does.
        spec.weights = [Dense.of(self._keras.ops.convert_to_numpy(weight)) for weight in stored.values()]
        if _is_embedding(layer):
            return quantized_reverse_kernel(Layer(spec))
        labels, result = getattr(layer, "equation", "ab,bc->ac").partition(",")[2].split("->")
        kept = [labels.index(label) for label in result if label in labels]
        kernel: Tensor = quantized_kernel_and_bias(Layer(spec), _kernel_shape(layer), kept)[0]
        return kernel


def _is_embedding(layer: Any) -> bool:
    return type(layer).__name__ == "ReversibleEmbedding"


def _kernel_shape(layer: Any) -> tuple[int, ...]:
    return (layer.output_dim, layer.input_dim) if _is_embedding(layer) else tuple(layer.kernel.shape)
