"""What a model shows of the inputs that it was trained on: the scaling that it begins with, and its first statistics.

The passes fold both into weights, so they are read from the model as it was imported.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.common.moments import MOMENTS_ATTR
from litesmith.ir import Array, Function, Module, Op, Value, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.canonicalize.control.calls import inline
from litesmith.passes.canonicalize.control.functional import functional_to_regions
from litesmith.passes.canonicalize.executor import to_functional
from litesmith.passes.canonicalize.state.freeze import freeze_variables
from litesmith.runtime.calls import Call
from litesmith.runtime.interpreter import ExecutionError, Interpreter, find_signature
from litesmith.samples.scalings import RAW, UNIT, Scaling

_MOST_LAYERS_BEFORE = 2
"""Statistics that lie deeper say little of the inputs, and are slow to reach in the interpreter."""

_ARITHMETIC = {"onnx.Add": common.Add, "onnx.Sub": common.Sub, "onnx.Mul": common.Mul, "onnx.Div": common.Div}
_MOST_STEPS_OF_A_CONSTANT = 8
_LEAST_VARIANCE = 1e-9  # A channel below it is dead.
_LEAST_ROWS = 8


class Normalizer(NamedTuple):
    """A batch norm or a Normalization layer: the tensor that it reads, and that tensor's statistics in training."""

    name: str
    value: Value
    mean: Array
    variance: Array


class Drift(NamedTuple):
    """How samples differ from a normalizer's statistics, in its typical channel."""

    layer: str
    spread: float  # As a multiple of the deviation in training.
    shift: float  # Of the mean, in those deviations.
    is_at_input: bool

    @property
    def distance(self) -> float:
        """0 for a perfect fit. Twice the spread, or a shift of 0.7 deviations, gives 0.7."""
        return abs(float(np.log(max(self.spread, 1e-12)))) + self.shift


class Affine(NamedTuple):
    """`x * factor + offset`"""

    factor: Array
    offset: Array

    @property
    def rank(self) -> int:
        return max(self.factor.ndim, self.offset.ndim)

    def before_transpose(self, permutation: tuple[int, ...]) -> Affine:
        """The map that does to a tensor what this one does to its transpose. `()` stands for no transpose."""
        if not permutation:
            return self
        ranked = (np.expand_dims(each, tuple(range(len(permutation) - each.ndim))) for each in self)
        return Affine(*(each.transpose(np.argsort(permutation)) for each in ranked))

    def suits(self, y: Array) -> bool:
        """Whether `undo` gives an array of the shape of `y`."""
        sizes = [zip(each.shape[::-1], y.shape[::-1], strict=False) for each in self]
        return self.rank <= y.ndim and all(a in (1, b) for pairs in sizes for a, b in pairs)

    def undo(self, y: Array) -> Array:
        return np.asarray((y - self.offset) / self.factor, y.dtype)


class _AllSeen(Exception):
    """Stops the interpreter once it has reached every normalizer."""


class Expectations:
    """What `source`, the model as it was imported, expects of its inputs. The module is not changed."""

    def __init__(self, source: Module) -> None:
        self._source = source

    @functools.cached_property
    def _module(self) -> Module:
        module = clone(self._source)
        run_passes(module, [to_functional, functional_to_regions, inline, freeze_variables])
        return module

    @functools.cached_property
    def _normalizers(self) -> dict[str, list[Normalizer]]:
        return {function.signature_key: list(_first_normalizers(function)) for function in self._module.entries}

    def standardization(self, signature: str, name: str) -> Affine | None:
        """The arithmetic with constants that an input goes through first, up to and including a normalizer's."""
        return self._leading_arithmetic(signature, name)[0]

    def pixel_scaling(self, signature: str, name: str) -> Scaling | None:
        """The scaling from which the model's own first arithmetic makes numbers of about unit size, if there is one."""
        affine = self.standardization(signature, name)
        if affine is None:
            return None
        for scaling in (RAW, UNIT):
            low, high = (end * affine.factor + affine.offset for end in (0, 255 * scaling.scale[0]))
            is_unit = np.all(np.abs(high - low) >= 0.9) and max(np.abs(low).max(), np.abs(high).max()) <= 6
            is_centred = np.all(low * high < 0) and np.all(np.abs(low + high) < 0.5 * np.abs(high - low))
            if (is_unit and (is_centred or scaling == RAW)) or (is_centred and np.all(affine.factor == 1)):
                return scaling
        return None

    def drift(self, calls: Sequence[Call]) -> Drift | None:
        """The worst drift of one signature's calls at the first normalizers that they reach; None if there are none."""
        key = calls[0].signature
        normalizers = {each.value: each for each in self._normalizers[key]}
        if not normalizers:
            return None
        seen: dict[Value, list[Array]] = {value: [] for value in normalizers}
        waiting: set[Value] = set()

        def watch(value: Value, array: Array) -> None:
            if value in waiting:
                seen[value].append(_moments(array, normalizers[value]))
                waiting.remove(value)
                if not waiting:
                    raise _AllSeen

        for call in calls:
            waiting.update(normalizers)
            # The interpreter reports whatever stops an op, `_AllSeen` too, as an ExecutionError.
            with contextlib.suppress(_AllSeen, ExecutionError):
                Interpreter(self._module).run(call.inputs, key, watch=watch)
        at_input = {self._leading_arithmetic(key, name)[1] for name in calls[0].inputs}
        drifts = (_drift(normalizers[value], sums, value in at_input) for value, sums in seen.items() if sums)
        return max(filter(None, drifts), key=lambda each: each.distance, default=None)

    def _leading_arithmetic(self, signature: str, name: str) -> tuple[Affine | None, Value]:
        """The affine map that an input goes through first, and the tensor at which that ends."""
        function = find_signature(self._module, signature)
        value = function.arguments[function.input_names.index(name)]
        normalizers = {each.value: each for each in self._normalizers[signature]}
        steps = []
        axes: tuple[int, ...] = ()  # After a transpose: the input's axis that each of the value's is.
        while value not in normalizers:
            users = [user for user in value.users if not isinstance(user, common.ShapeOf)]
            if len(users) != 1:
                break
            if isinstance(users[0], common.Transpose) and users[0].x is value and users[0].perm.is_known:
                axes = tuple(axes[axis] if axes else axis for axis in users[0].permutation)
            elif (step := _affine_step(users[0], value)) is not None and (not axes or step.rank <= len(axes)):
                steps.append(step.before_transpose(axes))
            else:
                break
            value = users[0].result
        else:
            mean, variance = normalizers[value][2:]
            deviation = np.sqrt(np.where(variance > _LEAST_VARIANCE, variance, 1))
            steps.append(Affine(1 / deviation, -mean / deviation).before_transpose(axes))
        factor, offset = np.ones(()), np.zeros(())
        try:
            for step in steps:
                factor, offset = factor * step.factor, offset * step.factor + step.offset
        except ValueError:  # A resize lies between two steps that have a constant for each pixel.
            return None, value
        is_invertible = np.all(np.isfinite(factor) & np.isfinite(offset) & (factor != 0))
        changes = np.any(factor != 1) or np.any(offset != 0)
        return Affine(factor, offset) if is_invertible and changes else None, value


def _affine_step(op: Op, x: Value) -> Affine | None:
    one, zero = np.ones(()), np.zeros(())
    is_widening = isinstance(op, common.Cast) and op.result.dtype.kind == "float"
    if (is_widening or isinstance(op, (tf.Identity, common.Resize))) and op.operands[0] is x:
        return Affine(one, zero)
    kind = next((kind for name, kind in _ARITHMETIC.items() if isinstance(op, kind) or op.name == name), None)
    is_sum = kind is common.Add or (isinstance(op, tf.BiasAdd) and not op.channels_first)
    if not (is_sum or kind) or x.dtype.kind != "float":
        return None
    is_first = op.operands[0] is x
    other = _constant(op.operands[is_first])
    if other is None or op.attrs.get("fused_activation_function", "NONE") != "NONE":
        return None
    if is_sum:
        return Affine(one, other)
    if kind is common.Sub:
        return Affine(one, -other) if is_first else Affine(-one, other)
    if kind is common.Mul:
        return Affine(other, zero)
    return Affine(1 / other, zero) if is_first and other.all() else None


def _constant(value: Value) -> Array | None:
    """The real elements of a constant, or of a little arithmetic on constants."""
    array = _evaluated(value, _MOST_STEPS_OF_A_CONSTANT)
    return None if array is None or array.dtype.kind in "cOSU" else array.astype(np.float64)


def _evaluated(value: Value, steps: int) -> Array | None:
    op = value.producer
    if value.is_known and not value.type.quant:
        return value.array
    if op is None or not steps or not op.operands or len(op.results) != 1 or not (op.is_elementwise or op.moves_data):
        return None
    operands = []
    for operand in op.operands:
        if (array := _evaluated(operand, steps - 1)) is None:
            return None
        operands.append(array)
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate(*operands))


def _first_normalizers(function: Function) -> Iterator[Normalizer]:
    """The normalizers that have trained statistics, and follow no other normalizer."""
    layers_before = dict.fromkeys(function.arguments, 0)
    passed: set[Value] = set()
    for op in function.body:
        passed_here = not passed.isdisjoint(op.operands)
        depths = [layers_before[value] for value in op.operands if value in layers_before]
        if not depths or isinstance(op, common.ShapeOf):
            continue
        depth = max(depths) + _has_weights(op, layers_before)
        if not passed_here and (found := _as_normalizer(op)) is not None:
            passed_here = True
            if np.any(found.mean != 0) and np.any(found.variance != 1):
                yield found
        layers_before |= dict.fromkeys(op.results, depth)
        if passed_here or depth > _MOST_LAYERS_BEFORE or op.regions:
            passed.update(op.results)


def _has_weights(op: Op, fed: dict[Value, int]) -> bool:
    is_plain = op.is_elementwise or op.moves_data
    return not is_plain and any(
        value not in fed and value.dtype.kind == "float" and len(value.type.sizes or ()) >= 2 for value in op.operands
    )


def _as_normalizer(op: Op) -> Normalizer | None:
    if MOMENTS_ATTR in op.attrs:
        return Normalizer(op.location.name, op.operands[0], *op.attrs[MOMENTS_ATTR].array())
    if isinstance(op, tf.FusedBatchNorm) and not op.is_training and op.x.type.sizes:
        mean, variance = _constant(op.mean), _constant(op.variance)
        if mean is not None and variance is not None:
            return Normalizer(op.location.name, op.x, op.spread(mean, op.x.rank), op.spread(variance, op.x.rank))
    if op.name in ("onnx.BatchNormalization", "aten.batch_norm") and len(op.results) == 1 and op.result.type.dims:
        mean, variance = map(_constant, op.operands[3:5])
        if mean is not None and variance is not None:
            shape = (-1,) + (1,) * (op.result.rank - 2)  # The channels come first.
            return Normalizer(op.location.name, op.operands[0], mean.reshape(shape), variance.reshape(shape))
    if isinstance(op, common.Mul):
        return next(filter(None, (_spelled_out_batch_norm(op, *pair) for pair in op.either_order())), None)
    if isinstance(op, common.Sub) and isinstance(divide := op.result.only_user, common.Div):
        mean, deviation = _constant(op.y), _constant(divide.y)
        if mean is not None and deviation is not None:
            # With two plain numbers it may be any arithmetic, unless the layer says what it is.
            is_named = "normalization" in f"{op.location.source_op} {op.location.name}".lower()
            if is_named or min(mean.size, deviation.size) > 1:
                return Normalizer(op.location.name, op.x, mean, deviation**2)
    return None


def _spelled_out_batch_norm(op: Op, x: Value, factor: Value) -> Normalizer | None:
    """`x * factor + (beta - mean * factor)`, where `factor` is `rsqrt(variance + epsilon)`, with or without a gamma."""
    scaled = factor.made_by(common.Mul)
    roots = [root for value in (factor, *(scaled.operands if scaled else ())) if (root := value.made_by(common.Rsqrt))]
    others = [user for user in factor.users if user is not op and isinstance(user, common.Mul)]
    if len(roots) != 1 or len(others) != 1 or (total := roots[0].x.made_by(common.Add)) is None:
        return None
    mean, variance = _constant(others[0].y if others[0].x is factor else others[0].x), _constant(total.x)
    if mean is None or variance is None:
        return None
    is_added = isinstance(others[0].result.only_user, common.Add)  # Then the mean was negated first.
    return Normalizer(op.location.name, x, -mean if is_added else mean, variance)


def _moments(array: Array, normalizer: Normalizer) -> Array:
    """For each channel: how many elements it has, and the sums of their distances from the mean and of the squares."""
    distances = array - normalizer.mean.astype(np.float32)
    shape = np.broadcast_shapes(normalizer.mean.shape, normalizer.variance.shape, (1,) * distances.ndim)
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    sums = [each.sum(axes, np.float64).ravel() for each in (distances, distances**2)]
    return np.stack([np.full(len(sums[0]), distances.size / len(sums[0])), *sums])


def _drift(normalizer: Normalizer, moments: list[Array], is_at_input: bool) -> Drift | None:
    counts, sums, squares = np.sum(moments, 0)
    variance = np.broadcast_arrays(normalizer.variance, normalizer.mean)[0].ravel()
    is_live = variance > _LEAST_VARIANCE
    if counts[0] < _LEAST_ROWS or not is_live.any():
        return None
    shifts = (sums / counts)[is_live]
    spreads = np.sqrt(np.maximum((squares / counts)[is_live] - shifts**2, 0) / variance[is_live])
    shift = np.median(np.abs(shifts) / np.sqrt(variance[is_live]))
    return Drift(normalizer.name, float(np.median(spreads)), float(shift), is_at_input)
