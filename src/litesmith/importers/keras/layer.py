"""A layer while it is being converted, and the choice of its lowering."""

from __future__ import annotations

import dataclasses
import functools
import re
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from litesmith.errors import ConversionError, Problem
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import (
    MALFORMED_CONFIG,
    TF_CALLS,
    Config,
    LayerSpec,
    Version,
    decode,
    leaves,
    map_nested,
    parse_layer,
)
from litesmith.importers.keras.operations import REFUSED_OPERATIONS, lowering_of_operation
from litesmith.importers.keras.registry import BUILT_IN, PLUG_INS, UNSUPPORTED_HINT, Lowering, call_lowering
from litesmith.importers.keras.settings import FOR_TRAINING, unknown_setting
from litesmith.importers.keras.tables import Tables
from litesmith.importers.keras.tensor import Tensor, builder
from litesmith.importers.keras.tf_functions import lowering_of_function
from litesmith.importers.keras.weight_order import attach_in_order
from litesmith.importers.keras.weight_roles import weight_roles
from litesmith.importers.keras.weights import snake_case
from litesmith.ir import Location, Unknown, Value, dtypes

_FIRST_ARGUMENT_NAMES = ("inputs", "query", "sequences", "x", "data")
_KEEP_INPUT_DTYPE = (
    "CategoryEncoding", "Discretization", "HashedCrossing", "Hashing", "IntegerLookup", "Rescaling", "StringLookup",
)  # fmt: skip
_TAKE_ANY_DTYPE = "|".join(
    [*_KEEP_INPUT_DTYPE, "Functional|Sequential|InputLayer|Identity|Flatten|Reshape|Permute|RepeatVector",
     "Add|Subtract|Multiply|Maximum|Minimum|Concatenate|(Cropping|ZeroPadding).D"]
)  # fmt: skip
FOREIGN_WRAPPERS = ("FlaxLayer", "JaxLayer", "TFSMLayer", "TorchModuleWrapper")
_FLOAT_POLICIES = ("float", "bfloat", "mixed_", "infer", "_infer")


class TrainingModeError(ConversionError):
    """A layer is called with `training=True`, and then has no fixed result. Tracing the model would not help."""

    def __init__(self, layer: Layer, effect: str = "the model's results are random") -> None:
        super().__init__(
            f"this {layer.spec.kind} is called with training=True, so {effect}",
            hint="rebuild the model without training=True, load its weights and save it again",
        )


def lowering_of(spec: LayerSpec) -> Lowering | None:
    is_anonymous = spec.is_operation or spec.kind in ("Lambda", *TF_CALLS)  # Its class says nothing of what it does.
    if found := PLUG_INS.get(spec.name if is_anonymous else spec.kind):
        return found
    # A Keras 3 .h5 file names no modules, so an operation is recognized by its lack of `trainable`.
    may_be_operation = spec.version >= (3, 0) and not spec.module and "trainable" not in spec.config
    if spec.is_operation or (may_be_operation and lowering_of_operation(spec.kind)):
        return lowering_of_operation(spec.kind)
    if spec.kind in TF_CALLS:
        return lowering_of_function(spec)
    return None if spec.is_custom or _difference_from_built_in(spec) else BUILT_IN.get(spec.kind)


def _difference_from_built_in(spec: LayerSpec) -> str | None:
    """Returns why a layer is not the built-in class of its name as litesmith knows it, or None."""
    if spec.kind not in BUILT_IN or spec.is_implied or spec.is_operation:
        return None
    if key := spec.missing_setting:
        return f"it lacks the setting '{key}', so it is not Keras's class of that name"
    if spec.is_custom:
        return None
    if key := unknown_setting(spec.kind, spec.config):
        return f"litesmith does not know what its setting {key}={reprlib.repr(spec.config[key])} does"
    if spec.weights and not spec.parts and not spec.members and weight_roles(spec) == []:
        return "it has weights, so it is not Keras's class of that name"
    return None


class EarlierCall(NamedTuple):
    spec: LayerSpec
    training: bool


@dataclasses.dataclass
class _Context:
    """What a layer passes to its sublayers: its `training` argument, and the model's record of calls."""

    training: bool = False
    calls: dict[tuple[str, str, bool], list[EarlierCall]] = dataclasses.field(default_factory=dict)
    halves: set[Value] = dataclasses.field(default_factory=set)  # Values that are float32 here, but 16-bit in Keras.
    tables: Tables = dataclasses.field(default_factory=Tables)


class Layer:
    """One layer of a Keras model. Plug-ins may use `name`, `config`, `weights`, `ops` and `sublayer`."""

    ops = ops

    def __init__(self, spec: LayerSpec, path: str = "", context: _Context | None = None) -> None:
        self.spec = spec
        self.name = spec.name
        self.path = path  # Unique in the whole model; empty for the model itself.
        # From Keras 3.16, one call's `training` also holds for all that run after it.
        self._context = context if context and spec.version >= (3, 16) else dataclasses.replace(context or _Context())
        self.casts_first_input = False
        self.was_given_mask = False  # Whether the call had a `mask` argument, as opposed to a mask on its input.

    @functools.cached_property
    def config(self) -> Config:
        """The decoded configuration. It is decoded lazily, so that an error is reported at the layer's call."""
        return {key: decode(value) for key, value in self.spec.config.items() if not key.endswith(FOR_TRAINING)}

    @property
    def version(self) -> Version:
        """The version of Keras that saved the model."""
        return self.spec.version

    @property
    def training(self) -> bool:
        return self._context.training

    @functools.cached_property
    def dtype(self) -> str:
        """The compute type. Half precision becomes float32, which is faster and more accurate on a device."""
        policy = self.spec.policy.rpartition("_from_")[2]
        if policy.startswith(_FLOAT_POLICIES):
            return "float64" if policy == "float64" else "float32"
        # Up to Keras 2.3 a first layer's dtype is that of its input; for an Embedding, up to Keras 3.
        is_of_input = self.version < (2, 4) or (self.version < (3, 0) and self.spec.kind == "Embedding")
        return "float32" if is_of_input else policy

    @functools.cached_property
    def weights(self) -> list[Tensor]:
        """Its own weights: the trainable ones in the order of their creation, and then the others."""
        stored = self.spec.weights
        expected = None if lowering_of(self.spec) in PLUG_INS.values() else weight_roles(self.spec)
        if expected is not None and len(stored) != len(expected):
            raise ConversionError(
                f"the file has {len(stored)} weights for this layer, where its configuration needs {len(expected)}",
                hint="build the model before saving it, by calling it once",
            )
        return [self._converted(Tensor(builder().constant(dense))) for dense in stored]

    @property
    def is_quantized(self) -> bool:
        """Whether `model.quantize()` has made integers of its weights."""
        return bool(self.spec.weights) and self.spec.weights[0].dtype is dtypes.I8

    @property
    def tables(self) -> Tables:
        """The hash tables of the whole model."""
        return self._context.tables

    def earlier_calls(self) -> list[EarlierCall]:
        """Records this call, and returns the earlier calls of layers with this class and name, in any nested model."""
        is_backward = self.path.endswith("backward_layer")  # The halves of a Bidirectional may have one name.
        calls = self._context.calls.setdefault((self.spec.kind, self.name, is_backward), [])
        calls.append(EarlierCall(self.spec, self.training))
        return calls[:-1]

    def weights_if(self, *present: object) -> list[Any]:
        """Returns the next weight for each true flag in `present`, and None for each false one."""
        remaining = iter(self.weights)
        return [next(remaining) if is_present else None for is_present in present]

    def sublayer(self, kind: str, weights: str | Sequence[Tensor] = (), **config: Any) -> Layer:
        """A layer that this custom layer holds, to be called as in Keras.

        `weights` is the attribute that holds it (in a .keras file) or a part of `self.weights` (in an .h5 file).
        """
        entry = {"module": "keras.layers", "class_name": kind, "config": {"name": self.name, **config}}
        spec = parse_layer(entry, self.version)
        if not isinstance(weights, str):
            attach_in_order(spec, [weight.value.constant for weight in weights if weight.value.constant])
        elif self.spec.attach_inside is None:
            raise ConversionError(
                "an .h5 file does not record which attribute a weight belongs to",
                hint="pass a slice of layer.weights to sublayer()",
            )
        else:
            self.spec.attach_inside(spec, weights)
        return Layer(spec, f"{self.path}/{weights if isinstance(weights, str) else kind}", self._context)

    def inner(self, spec: LayerSpec, name: str) -> Layer:
        return Layer(spec, f"{self.path}/{name}" if self.path else name, self._context)

    def part(self, attribute: str) -> Layer:
        return self.inner(self.spec.parts[attribute], attribute)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        b = builder()
        around, b.location = b.location, Location(self.path, source_op=self.spec.kind)
        try:
            return self._lowered(list(args), kwargs)
        except ConversionError as error:
            error.problems = [problem._replace(at=problem.at or b.location) for problem in error.problems]
            raise
        except (Unknown, *MALFORMED_CONFIG) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ConversionError(
                f"this {self.spec.kind} cannot be converted: {cause}", at=b.location, hint=UNSUPPORTED_HINT
            ) from error
        finally:
            b.location = around

    def _lowered(self, args: list[Any], kwargs: Config) -> Any:
        found = lowering_of(self.spec)
        if found is None:
            raise ConversionError([unsupported(self.spec, self.path)])
        if not found.casts_inputs:
            return found.function(self, *args, **kwargs)
        if found not in PLUG_INS.values():
            self._check_policy()
        # predict() overrules a recorded `training` in Keras 3.0 to 3.15, which record it even where nobody passed it.
        training = kwargs.pop("training", None)
        if training is not None and not (3, 0) <= self.version < (3, 16):
            self._context.training = _is_set(training)
        args = args or [kwargs.pop(next((name for name in _FIRST_ARGUMENT_NAMES if name in kwargs), "inputs"))]
        self.casts_first_input = self._is_cast_by_keras(args[0])
        args, kwargs = map_nested(lambda x: self._converted(self._as_cast_by_keras(x)), [args, kwargs])
        if (given := kwargs.pop("mask", None)) is not None:
            args[0], self.was_given_mask = _with_masks(args[0], leaves(given)), True
        outputs = call_lowering(found.function, self, *args, **kwargs)
        if self._is_half and not self.spec.is_model:
            self._context.halves.update(y.value for y in leaves(outputs) if isinstance(y, Tensor))
        mask = leaves(args[0])[0].mask if found.keeps_mask else None
        return outputs if mask is None or outputs is args[0] else outputs.with_mask(mask)

    def _check_policy(self) -> None:
        mode = self.spec.quantization
        if mode is not None and mode.partition("/")[0] not in ("int8", "int4"):
            raise ConversionError(
                f"its weights were quantized by Keras in the mode {mode}, and only int8 and int4 convert",
                hint="convert the model as it was before model.quantize(), and pass --quantize",
            )
        if not self.dtype.startswith("float") and not re.fullmatch(_TAKE_ANY_DTYPE, self.spec.kind):
            raise ConversionError(
                f"a {self.spec.kind} with the dtype {self.dtype} is not supported",
                hint="give the layer a float dtype, and cast its input or its result",
            )

    @property
    def _is_half(self) -> bool:
        return self.spec.policy.endswith("float16")

    def _is_cast_by_keras(self, x: Any) -> bool:
        """Whether Keras casts `x`, because it has another float type than this layer."""
        if not isinstance(x, Tensor) or not x.value.dtype.is_float or self.spec.is_model:
            return False
        return x.dtype != self.dtype or (x.value in self._context.halves) != self._is_half

    def _as_cast_by_keras(self, x: Any) -> Any:
        """Returns `x` without its mask where Keras 3.0 to 3.13 lose it, in the cast to the layer's dtype."""
        loses_mask = (3, 0) <= self.version < (3, 14) and self.spec.kind not in ("LayerNormalization", "Pipeline")
        return x.with_mask(None) if loses_mask and self._is_cast_by_keras(x) else x

    def _converted(self, x: Any) -> Any:
        """Casts a float tensor to the layer's dtype. Keras 2 does so only if that dtype is a float too."""
        if not isinstance(x, Tensor) or not x.value.dtype.is_float or x.dtype == self.dtype or self.spec.is_model:
            return x
        if not self.dtype.startswith("float") and (self.version < (3, 0) or self.spec.kind in _KEEP_INPUT_DTYPE):
            return x
        return ops.cast(x, self.dtype).with_mask(x.mask)


def _is_set(training: Any) -> bool:
    if isinstance(training, Tensor):
        raise ConversionError("its `training` argument is a tensor", hint="pass training=False, or leave it out")
    return bool(training)


def _with_masks(inputs: Any, masks: list[Tensor | None]) -> Any:
    """Returns the inputs with their masks replaced by those of a `mask` argument."""
    if isinstance(inputs, Tensor):
        return inputs if masks[0] is None or masks[0] is inputs.mask else inputs.with_mask(masks[0])
    return [_with_masks(x, masks[index:] or [None]) for index, x in enumerate(leaves(inputs))]


def unsupported(spec: LayerSpec, path: str, others: int = 0) -> Problem:
    more = f" (and {others} more like it)" if others else ""
    if spec.kind == "Lambda":
        message = f"the Lambda layer '{spec.name}' holds Python code, which litesmith never runs{more}"
    elif spec.kind == "TextVectorization" and not spec.is_custom:
        message = f"the TextVectorization '{spec.name}' splits strings, which no builtin operator does{more}"
        cut = path.partition("/")[0]
        hint = f"add --input {cut}: the model then takes token ids, and its vocabulary is written beside it"
        return Problem(message, Location(path), hint)
    elif _reason_for_refusing(spec) == ops.ARBITRARY_SIGNS:  # Tracing the model would not help.
        message = f"{described(spec)} is not supported: {ops.ARBITRARY_SIGNS}{more}"
        return Problem(message, Location(path), "compute it in the app, and cut the model there")
    elif trait := _difference_from_built_in(spec) or _reason_for_refusing(spec):
        message = f"{described(spec)} is not supported: {trait}{more}"
    else:
        message = f"{described(spec)} is not supported{more}"
    return Problem(message, Location(path), UNSUPPORTED_HINT)


def _reason_for_refusing(spec: LayerSpec) -> str | None:
    if spec.is_operation:
        return REFUSED_OPERATIONS.get(snake_case(spec.kind))
    return "it wraps code that is not in the file" if spec.kind in FOREIGN_WRAPPERS else None


def described(spec: LayerSpec) -> str:
    if spec.is_operation:
        return f"the operation keras.ops.{snake_case(spec.kind)}"
    if spec.kind in ("TFOpLambda", "SlicingOpLambda"):
        return f"the function tf.{spec.config.get('function')}"
    return f"the layer class {spec.kind}"
