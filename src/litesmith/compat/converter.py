"""`tf.lite.TFLiteConverter`, in both its TensorFlow 1 and 2 forms."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from litesmith.compat.settings import OpsSet, Optimize, Settings, TargetSpec, name_of, warn_no_effect
from litesmith.driver.api import Result, imported
from litesmith.driver.input_specs import input_spec
from litesmith.driver.options import Options
from litesmith.errors import UsageError
from litesmith.importers.selection import InputSpec, Selection, no_such, tensor_name
from litesmith.ir import Builder, Module, op_class
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.quantize import QuantizeOptions

if TYPE_CHECKING:
    from litesmith.report.conversion import Report

_Shapes = Mapping[str, Sequence[int | None] | None]
_16X8 = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8.name


class TFLiteConverter(Settings):
    """Make one with a `from_...` method, set its attributes, and call `convert`."""

    optimizations: Iterable[Any] = ()
    representative_dataset: Any = None
    target_spec = TargetSpec()
    inference_input_type: Any = None
    inference_output_type: Any = None
    allow_custom_ops = False
    _experimental_disable_per_channel = False

    # TensorFlow 1 only.
    inference_type: Any = None
    post_training_quantize = False
    quantized_input_stats: Mapping[str, tuple[float, float]] | None = None
    default_ranges_stats: tuple[float, float] | None = None

    # Ours: see `litesmith.convert`.
    target = "litert"
    verify = True
    keep_failed = False
    report: Report | None = None
    """What the last conversion did."""

    _model: Any = None
    _selection = Selection()

    def __init__(self, model: Any, selection: Selection = _selection) -> None:
        self._model, self._selection = model, selection
        self.optimizations = set()
        self.target_spec = TargetSpec()

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: str | os.PathLike[str],
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        *,
        input_arrays: Iterable[str] | None = None,
        input_shapes: _Shapes | None = None,
        output_arrays: Iterable[str] | None = None,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
    ) -> Self:
        signatures = [signature_key] if signature_key else list(signature_keys or ())
        selection = _selection(input_arrays, input_shapes, output_arrays)
        return cls(saved_model_dir, selection._replace(signatures=signatures, tags=frozenset(tags or tag_set or ())))

    @classmethod
    def from_keras_model(cls, model: Any) -> Self:
        return cls(model)

    @classmethod
    def from_concrete_functions(cls, funcs: Sequence[Any], trackable_obj: Any = None) -> Self:
        """One function becomes the default signature, and several go by their names."""
        from litesmith.importers.live.tf_functions import Signatures

        functions = {DEFAULT_SIGNATURE if len(funcs) == 1 else function.graph.name: function for function in funcs}
        if len(functions) < len(funcs):
            raise UsageError("two of the functions have the same name, which would be their signatures' key")
        return cls(Signatures(functions, trackable_obj))

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: str | os.PathLike[str],
        input_arrays: Iterable[str],
        output_arrays: Iterable[str],
        input_shapes: _Shapes | None = None,
    ) -> Self:
        return cls(graph_def_file, _selection(input_arrays, input_shapes, output_arrays))

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: str | os.PathLike[str],
        input_arrays: Iterable[str] | None = None,
        input_shapes: _Shapes | None = None,
        output_arrays: Iterable[str] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> Self:
        from litesmith.compat.custom_objects import with_custom_objects

        model = with_custom_objects(Path(model_file), custom_objects) if custom_objects else model_file
        return cls(model, _selection(input_arrays, input_shapes, output_arrays))

    @classmethod
    def from_session(cls, sess: Any, input_tensors: Sequence[Any], output_tensors: Sequence[Any]) -> Self:
        import tensorflow as tf

        nodes = [tensor.op.name for tensor in output_tensors]
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(sess, sess.graph_def, nodes)
        inputs, outputs = ([tensor.name for tensor in side] for side in (input_tensors, output_tensors))
        return cls(frozen.SerializeToString(), _selection(inputs, None, outputs))

    @classmethod
    def experimental_from_jax(
        cls, serving_funcs: Sequence[Callable[..., Any]], inputs: Sequence[Sequence[tuple[str, Any]]]
    ) -> Self:
        if len(serving_funcs) != 1 or len(inputs) != 1:
            raise UsageError("give one JAX function, and one list of its (name, example) pairs")
        return cls(serving_funcs[0], Selection([input_spec(name, like.shape, like.dtype) for name, like in inputs[0]]))

    def get_input_arrays(self) -> list[str]:
        with imported(self._model, self._selection) as source:
            return source.module.entries[0].input_names

    def convert(self) -> bytes:
        """The content of the `.tflite` file. Raises a `litesmith.LitesmithError` where that would be wrong."""
        return bytes(self.convert_to_result())

    def convert_to_result(self) -> Result:
        """As `convert`, but the file need not fit in memory."""
        op_sets = set(map(name_of, self.target_spec.supported_ops))
        if OpsSet.EXPERIMENTAL_STABLEHLO_OPS.name in op_sets:
            warn_no_effect(OpsSet.EXPERIMENTAL_STABLEHLO_OPS.name, stacklevel=4)
        with imported(self._model, self._selection) as source:
            quantize = self._quantization(op_sets, source.module)
            if quantize is not None and quantize.io_types[0] != "float32":
                _fix_input_ranges(source.module, self.quantized_input_stats or {}, quantize.io_types[0])
                if self.quantized_input_stats:  # The framework would not round the inputs.
                    source = source._replace(open_runtime=None)
            options = Options(
                target=self.target,
                allow_flex=OpsSet.SELECT_TF_OPS.name in op_sets,
                allow_custom=self.allow_custom_ops,
                quantize=quantize,
                sparse=Optimize.EXPERIMENTAL_SPARSITY.name in map(name_of, self.optimizations or ()),
                verify=self.verify,
                keep_failed=self.keep_failed,
            )
            result = Result(source, options)
        self.report = result.report
        return result

    def _quantization(self, op_sets: set[str], module: Module) -> QuantizeOptions | None:
        """The quantization that the attributes ask for. As in TensorFlow, the mode follows from several of them."""
        types = set(map(name_of, self.target_spec.supported_types))
        inference = name_of(self.inference_type or "float32")
        edges = [name_of(edge or inference) for edge in (self.inference_input_type, self.inference_output_type)]
        samples = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        is_optimized = self.post_training_quantize or any(
            name_of(each) != Optimize.EXPERIMENTAL_SPARSITY.name for each in self.optimizations or ()
        )
        wants_integers = bool(op_sets & {OpsSet.TFLITE_BUILTINS_INT8.name, _16X8}) or "int8" in types
        has_ranges = samples is not None or any(
            op.name.startswith(("tf.FakeQuant", "tf.QuantizeAndD")) for op in module.walk()
        )
        common: dict[str, Any] = {"per_channel": not self._experimental_disable_per_channel}
        if is_optimized and "float16" in types and not wants_integers and edges == ["float32"] * 2:
            return QuantizeOptions("fp16")
        if inference != "float32" or ((is_optimized or wants_integers) and has_ranges):
            return QuantizeOptions(
                "int16x8" if _16X8 in op_sets else "int8",
                calibration=samples,
                input_type=edges[0],  # type: ignore[arg-type]  # `check` names a wrong one.
                output_type=edges[1],  # type: ignore[arg-type]
                integer_only=wants_integers and not op_sets & {OpsSet.TFLITE_BUILTINS.name, OpsSet.SELECT_TF_OPS.name},
                default_range=self.default_ranges_stats,
                **common,
            )
        if (is_optimized and wants_integers) or edges != ["float32"] * 2:
            raise UsageError(
                "integer ops, inputs and outputs need the ranges of the activations",
                hint="set optimizations = [Optimize.DEFAULT] and a representative_dataset",
            )
        return QuantizeOptions("dynamic", **common) if is_optimized else None


def _selection(inputs: Iterable[str] | None, shapes: _Shapes | None, outputs: Iterable[str] | None) -> Selection:
    specs = {tensor_name(name): InputSpec(name) for name in inputs or ()}
    specs |= {tensor_name(name): input_spec(name, shape) for name, shape in (shapes or {}).items()}
    return Selection(list(specs.values()), list(outputs or ()))


def _fix_input_ranges(module: Module, stats: Mapping[str, tuple[float, float]], storage: str) -> None:
    """Gives inputs the quantization `real = (stored - mean) / deviation`, by a fake quantization op on each."""
    low, high = (0, 255) if storage == "uint8" else (-128, 127)
    for name, (mean, deviation) in stats.items():
        if not deviation > 0:
            raise UsageError(f"the standard deviation of the input '{name}' has to be positive")
        for function in module.entries:
            if tensor_name(name) not in function.input_names:
                raise no_such("input", name, function.input_names)
            argument = function.arguments[function.input_names.index(tensor_name(name))]
            attrs = {"min": (low - mean) / deviation, "max": (high - mean) / deviation}
            builder = Builder(function.body, function.body.first)
            marker = builder.create(op_class("tf.FakeQuantWithMinMaxArgs"), [argument], attrs)
            argument.replace_with(marker.result, except_in=marker)
