"""Runs on integers the ops that an ONNX or PyTorch model has quantized itself, and no others.

The lowering has left float ops between dequantize and quantize ops. Unlike the quantizer, this chooses no scale and
rounds no weight: an op for which the model or the target's kernels leave a gap stays in float.
"""

from __future__ import annotations

import math

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import Quantize, quantized_constant
from litesmith.ir import Builder, Dense, Module, Op, Quantization, Value, dtypes, rewrite
from litesmith.passes.lower.fake_quant import QUANTIZED_CONSTANTS
from litesmith.quantize.lite import finish, graph
from litesmith.quantize.lite.annotate import annotate
from litesmith.quantize.lite.assign import assign_types, given_type
from litesmith.quantize.lite.fuse import fuse
from litesmith.quantize.parameters import range_of, with_signedness
from litesmith.quantize.recipe import FLOAT, INT8, Precision
from litesmith.targets import Target, quantized
from litesmith.targets.quantized import Kernels

_DYNAMIC = Precision("dynamic")
_COARSEST_STEP = 2  # How much coarser than the model's own step a kernel's fixed one may be.


def compute_in_integers(module: Module, target: Target, *, dynamic: bool) -> None:
    """With `dynamic`, the other layers with integer weights round their inputs as they run, where a kernel can."""
    rewrite(module, QUANTIZED_CONSTANTS, folding=False)  # The optimizer has transposed some weights for their layers.
    kernels = Kernels(target, signed=not _needs_unsigned_kernels(module, target))
    if not kernels.signed:
        _make_unsigned(module)
    integer = _Coverage(kernels).integer_ops(module)

    def precision_of(op: Op) -> Precision:
        is_hybrid = dynamic and isinstance(op, (tfl.FullyConnected, tfl.Conv2D))
        return INT8 if op in integer else _DYNAMIC if is_hybrid else FLOAT

    annotate(module, assign_types(module, precision_of, lambda *_: None, kernels))
    fuse(module, precision_of, kernels)
    finish.remove_leftovers(module)


def _type_of(value: Value) -> Quantization | None:
    held = graph.quantized_source(value)
    return held.type.quant if held else None


def _needs_unsigned_kernels(module: Module, target: Target) -> bool:
    """Whether a filter between quantized activations has a zero point. Only the older uint8 kernels take one."""
    types = [value.type.quant for op in module.walk() for value in op.results if value.type.quant]
    if not target.takes("tfl.conv_2d", "qu8") or not all(
        each.is_per_tensor and each.storage.bits == 8 for each in types
    ):
        return False
    filters = (_type_of(op.filter) for op in module.walk() if isinstance(op, tfl.Filtering) and given_type(op.result))
    return any(quant is not None and any(quant.zero_points) for quant in filters)


def _make_unsigned(module: Module) -> None:
    for op in module.walk():
        if len(op.results) != 1 or (quant := op.result.type.quant) is None:
            continue
        unsigned = with_signedness(quant, signed=False)
        if op.result.constant is None:
            op.result.type = op.result.type.with_quant(unsigned)
        elif unsigned != quant:
            stored = Dense.of(op.result.array.view("u1") ^ 128, dtypes.U8)
            op.result.replace_with(quantized_constant(Builder.before(op), stored, unsigned))
            op.erase()


class _Coverage:
    """Finds the ops whose operands and results all have a type from the model, and that a kernel takes with those."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels, self._storage = kernels, kernels.storage(8)
        self._carried: dict[Value, Quantization] = {}  # The types that integer ops hand on unchanged.

    def integer_ops(self, module: Module) -> set[Op]:
        return {op for op in module.walk() if graph.real_operands(op) and self._is_covered(op)}

    def _is_covered(self, op: Op) -> bool:
        if not self._kernels.has_integer(op, self._storage):
            return False
        operands = [(index, value) for index, value in graph.real_operands(op) if not _needs_no_type(op, index)]
        types = [_type_of(value) or self._carried.get(value) for _, value in operands]
        if not types or not all(self._takes(op, *each, quant) for each, quant in zip(operands, types, strict=True)):
            return False
        read = [quant for quant in types if quant is not None]
        if len(read) == 1 and (_picks_elements(op) or op.name in quantized.SCALE_INDEPENDENT):
            self._carried.update(dict.fromkeys(graph.real_results(op), read[0]))
            return True
        wanted = self._wanted(op.result)
        if wanted is None:
            return False
        keeps_step = op.name in quantized.SAME_SCALE and len(read) == 1
        own = read[0] if keeps_step else quantized.fixed_output(op, self._storage) or wanted
        least = quantized.least_result_span(op, [range_of(quant).span for quant in read], 8)
        return own.scales[0] <= _COARSEST_STEP * wanted.scales[0] and range_of(wanted).span >= least

    def _takes(self, op: Op, index: int, value: Value, quant: Quantization | None) -> bool:
        if quant is None:
            return False
        axes = quantized.weight_axes(op)
        if index not in axes or not graph.is_constant(value):
            return quant.is_per_tensor and quant.storage is self._storage
        takes_zero_point = quant.is_per_tensor and not (self._kernels.signed and isinstance(op, tfl.Filtering))
        has_axis = quant.axis is None or (quant.axis == axes[index] and self._kernels.has_per_channel(op))
        return quant.storage is self._storage and has_axis and (takes_zero_point or not any(quant.zero_points))

    def _wanted(self, value: Value) -> Quantization | None:
        """The type that the model rounds a value to, at once or after ops that only pick its elements."""
        while (user := value.only_user) is not None and not isinstance(user, Quantize):
            if not (_picks_elements(user) and graph.propagates_type(user) and len(user.results) == 1):
                return None
            if not self._kernels.has_integer(user, self._storage):
                return None
            value = user.result
        return given_type(value)


def _picks_elements(op: Op) -> bool:
    is_max_pool = isinstance(op, tfl.MaxPool2D) and op.activation in ("NONE", "RELU")
    return is_max_pool or op.name in quantized.DATA_MOVEMENT or isinstance(op, (tfl.Max, tfl.Min))


def _needs_no_type(op: Op, index: int) -> bool:
    """Whether an operand's type follows without loss: that of a constant bias, or of the padding of a max pool."""
    value = op.operands[index]
    if isinstance(op, tfl.Affine):
        return index == quantized.bias_position(op) and graph.is_constant(value)
    is_lowest = isinstance(op, tfl.PadV2) and value is op.value and value.uniform == -math.inf
    return is_lowest and isinstance(op.result.only_user, tfl.MaxPool2D)
