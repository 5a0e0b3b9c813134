"""Perturbed runs of the reference, which show how much of a difference the model's own arithmetic explains."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common.detection import DetectionPostProcess
from litesmith.dialects.common.quantization import Dequantizing, Quantizing
from litesmith.dialects.common.randomness import Random
from litesmith.ir import Array, Module, Op, Value
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import ExecutionError, Interpreter, Watcher
from litesmith.verify import metrics

_PERTURBATION = 64  # Times a value's own rounding error: about 16 units of the last place.


class Probes:
    """Each run is made when it is first read. It is None if it fails, or does not apply to the model.

    `precision` is the relative rounding error of the source's framework, if that computes in under 32 bits.
    """

    def __init__(self, source: Module, calls: Sequence[Call], precision: float) -> None:
        self._source, self._calls, self.precision = source, calls, precision

    @functools.cached_property
    def in_float64(self) -> Outputs | None:
        return self._run(None, float64=True)

    @functools.cached_property
    def perturbed(self) -> list[Outputs | None]:
        """Two runs with opposite rounding noise, so that a tie falls each way once."""
        return [self._run(_rounding_noise(sign), float64=True) for sign in (1, -1)]

    @functools.cached_property
    def in_framework_precision(self) -> Outputs | None:
        """A run with the rounding noise of a framework that computes in a narrower type than the imported graph."""
        random = np.random.default_rng(0)

        def add_noise(value: Value, array: Array) -> Array | None:
            if not value.dtype.is_float or (value.producer is not None and value.producer.moves_data):
                return None
            return np.asarray(array * (1 + self.precision * random.uniform(-1, 1, array.shape)))

        return self._run(add_noise, float64=True) if self.precision else None

    @functools.cached_property
    def without_nan(self) -> list[Outputs | None]:
        """Runs with numbers in place of each NaN. Runtimes differ on NaN: a clamp may turn it into a number."""

        def replacing(number: float) -> Watcher:
            return lambda value, array: np.where(np.isnan(array), number, array) if value.dtype.is_float else None

        return [self._run(replacing(number)) for number in (-1000.0, 1000.0)]

    @functools.cached_property
    def with_unwritten_rows(self) -> Outputs | None:
        """A run with other numbers in the rows past a detector's count, which LiteRT's kernel does not write."""
        unused: dict[Op, Array] = {}

        def overwrite(value: Value, array: Array) -> Array | None:
            op = value.producer
            if not isinstance(op, DetectionPostProcess) or value is op.results[-1]:
                return None
            if value is op.result:
                unused[op] = np.asarray(~array.any(-1))
            return np.where(unused[op][..., None] if value is op.result else unused[op], 1.625, array)

        has_detector = any(isinstance(op, DetectionPostProcess) for op in self._source.walk())
        return self._run(overwrite) if has_detector else None

    @functools.cached_property
    def repeated(self) -> Outputs | None:
        """Another run, if the model draws random numbers."""
        return self._run(None) if any(isinstance(op, Random) for op in self._source.walk()) else None

    @functools.cached_property
    def is_quantized(self) -> bool:
        return any("quant" in op.name.lower() or any(r.type.quant for r in op.results) for op in self._source.walk())

    def _run(self, watch: Watcher | None, *, float64: bool = False) -> Outputs | None:
        try:
            return run_calls(Interpreter(self._source, float64=float64), self._calls, watch)
        except ExecutionError:
            return None


def _rounding_noise(sign: int) -> Watcher:
    random = np.random.default_rng(0)

    def perturb(value: Value, array: Array) -> Array | None:
        if value.dtype.is_float and any(map(_is_hybrid, value.users)) and not _are_dynamic_weights(value):
            return np.asarray(array + sign * metrics.peak(array) / 254 * random.uniform(-1, 1, array.shape))
        if value.producer is None or value.producer.moves_data:
            return None
        if value.type.quant or _is_rounded(value):  # Integer kernels are sometimes off by a step.
            steps = sign * random.choice((-1, 0, 0, 0, 0, 0, 1), array.shape)
            return np.asarray(np.clip(array + steps, *(value.type.quant or value.dtype).limits), array.dtype)
        if not value.dtype.is_float:
            return None
        # Exact values, such as whole numbers, have no rounding error and stay as they are.
        rounding = np.nan_to_num(array.astype(value.dtype.numpy).astype(np.float64) - array, posinf=0, neginf=0)
        size = _PERTURBATION if value.dtype.bits >= 32 else 2
        return np.asarray(array + sign * size * rounding * random.choice((-1, 1), array.shape))

    return perturb


def _is_rounded(value: Value) -> bool:
    """Whether it holds the plain integers to which a source's op has rounded a computed tensor."""
    op = value.made_by(Quantizing)
    return op is not None and value is op.result and value.dtype.is_integer and op.x.constant is None


def _is_hybrid(op: Op) -> bool:
    """Whether it takes floats and integer weights. LiteRT then rounds the floats to 8 bits as it runs."""
    has_weights = any(operand.type.quant and operand.constant is not None for operand in op.operands)
    return has_weights or (not op.moves_data and any(map(_are_dynamic_weights, op.operands)))


def _are_dynamic_weights(value: Value) -> bool:
    while value.producer is not None and value.producer.moves_data and value.producer.data_operands:
        value = value.producer.data_operands[0]
    return isinstance(value.producer, Dequantizing) and value.producer.dynamic
