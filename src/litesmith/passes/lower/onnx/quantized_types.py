"""Gives a quantized model's integers their quantized types, so that integer kernels can take them later.

Activations become floats between tfl.quantize and tfl.dequantize, and weights become dequantized constants. These rules
run before the other lowerings, since they match on several ONNX ops.
"""

from __future__ import annotations

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.onnx.convolution import Conv
from litesmith.dialects.onnx.padding import Pad
from litesmith.dialects.onnx.pooling import MaxPool
from litesmith.dialects.onnx.quantization import (
    ConvInteger,
    DequantizeLinear,
    DynamicQuantizeLinear,
    IntegerProduct,
    LinearQuantization,
    QuantizeLinear,
)
from litesmith.dialects.onnx.resize import Resize
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tfl.quantization import DECLARED_QUANTIZATION, dequantize, quantize, quantized_constant
from litesmith.ir import Array, Dense, DType, Module, Op, Outcome, Patterns, Quantization, Skip, Value, dims, rewrite
from litesmith.ir.dtypes import F32, I2, I4, I8, I32, U4, U8
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.quantization import real_numbers, rounded_steps, spread

TYPES = Patterns(TfBuilder)

_SIGNED = {U8: (I8, 128), U4: (I4, 8), I8: (I8, 0), I4: (I4, 0), I2: (I2, 0)}
"""The signed type that stores each type's integers, and by how much they are lowered for it."""


def give_quantized_types(module: Module) -> None:
    is_dynamic = any(isinstance(op, DequantizeLinear) and op.dynamic for op in module.walk())
    fired = rewrite(module, TYPES).fired
    is_dynamic = is_dynamic or any(fired[rule.__name__] for rule in (leave_rounding_to_the_kernel, drop_dynamic_pair))
    module.attrs[DECLARED_QUANTIZATION] = "dynamic" if is_dynamic else "static"


def _quantization(op: LinearQuantization, stored: DType) -> Quantization | None:
    """The signed type with the op's constant scales and zero points, if there is one that LiteRT dequantizes."""
    if stored not in _SIGNED or not all(each is None or each.is_known for each in (op.scale, op.zero_point)):
        return None
    if op.block_size and not op.is_per_tensor:
        return None
    (storage, shift), scales = _SIGNED[stored], op.scale.array.astype(np.float64).ravel()
    zeros = np.zeros(len(scales)) if op.zero_point is None else op.zero_point.array.astype(np.float64).ravel()
    zeros -= shift
    if not ((scales >= np.finfo(np.float32).tiny) & np.isfinite(scales) & (zeros % 1 == 0)).all():
        return None
    axis = None if op.is_per_tensor else op.axis % op.x.rank
    quant = Quantization(storage, tuple(scales.tolist()), tuple(zeros.astype(int).tolist()), axis)
    return None if storage is not I8 and zeros.any() else quant


@TYPES.on(DequantizeLinear)
def type_constant(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """The integers stay in the file. Where no type has their scales, as with blocks, ops apply those."""
    data = op.x.constant
    if data is None:
        return None
    if data.dtype not in _SIGNED:
        return Skip("integers of this width are stored as floats")
    if data.size == 1 and any(isinstance(user, (Pad, onnx.Clip)) for user in op.result.users):
        return Skip("a pad or a clip is simplified only if its value is a plain number")
    if (quant := _quantization(op, data.dtype)) is not None:
        return b.cast(dequantize(b, quantized_constant(b, _signed(data), quant)), op.result.dtype)
    storage, shift = _SIGNED[data.dtype]
    axis, block = (0, 0) if op.is_per_tensor else (op.axis % op.x.rank, op.block_size)
    stored = _in_blocks(_signed(data), axis, block) if block else _signed(data)
    steps = Expr(b, dequantize(b, quantized_constant(b, stored, Quantization(storage, (1.0,), (0,)))))
    scale, zero = (
        steps.constant(0) if each is None
        else steps.wrap(each).cast(F32).expand(axis + 1) if block
        else spread(op, steps.wrap(each), steps)
        for each in (op.scale, op.zero_point)
    )  # fmt: skip
    real = (steps if zero.value.uniform == shift else steps - (zero - shift)) * scale
    if block:
        real = real.reshape(*data.shape[:axis], -1, *data.shape[axis + 1 :])
        real = real.along(axis, slice(data.shape[axis])) if data.shape[axis] % block else real
    return real.cast(op.result.dtype).value


def _signed(data: Dense) -> Dense:
    storage, shift = _SIGNED[data.dtype]
    if not shift:
        return data
    return Dense.deferred(storage, data.shape, lambda: (data.array() - shift).view(np.int8), cost=data.cost + 1)


def _in_blocks(data: Dense, axis: int, block: int) -> Dense:
    """The constant with one axis padded to whole blocks, and split into the blocks and their elements."""
    pads = [(0, -size % block if own == axis else 0) for own, size in enumerate(data.shape)]
    shape = (*data.shape[:axis], -(-data.shape[axis] // block), block, *data.shape[axis + 1 :])
    return Dense.deferred(data.dtype, shape, lambda: np.pad(data.array(), pads), cost=data.cost + 1)


@TYPES.on(DequantizeLinear)
def gather_packed_rows(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """dequantize(gather(table)), for integers of under 8 bits, which no kernel gathers: whole bytes are gathered"""
    lookup = op.x.made_by(onnx.Gather)
    table = lookup.operands[0].constant if lookup else None
    if lookup is None or table is None or table.dtype not in (I2, I4, U4):
        return None
    (*rows, width), bits, least = table.shape, table.dtype.bits, table.dtype.limits[0]
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    if lookup.axis % len(table.shape) == len(rows) or width % len(shifts):
        return Skip("the rows are not whole bytes")

    def packed() -> Array:
        codes = (table.array() - least).view(np.uint8).reshape(-1, len(shifts))
        return np.asarray(np.bitwise_or.reduce(codes << shifts, 1))

    stored = b.constant(Dense.deferred(U8, (*rows, width // len(shifts)), packed, cost=table.cost + 1))
    octets = Expr(b, b.op(onnx.Gather, stored, lookup.operands[1], **lookup.attrs)).cast(F32)
    above = (octets.expand(-1) * 0.5**shifts).floor()
    steps = above - (above * 0.5**bits).floor() * 2**bits + least
    return real_numbers(op, steps.reshape(*octets.dims(0, -1), width)).value


@TYPES.on(DequantizeLinear)
def type_activation(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """dequantize(quantize(x)) -> the same with a quantized type between, or else arithmetic that stores no integers"""
    rounding = op.x.made_by(QuantizeLinear)
    if rounding is None or not op.x.dtype.is_integer:
        return None
    quant = _quantization(op, op.x.dtype)
    if quant and quant.storage is I8 and quant.is_per_tensor and quant == _quantization(rounding, op.x.dtype):
        return b.cast(dequantize(b, quantize(b, b.cast(rounding.x, F32), quant)), op.result.dtype)
    return real_numbers(op, rounded_steps(rounding, Expr(b, rounding.x))).value


def _moved_operands(op: Op | None, result: Value) -> list[Value]:
    """The operands whose elements `result` holds, if `op` only picks among them, or pads or clips them."""
    if isinstance(op, (Pad, onnx.Clip)) or (isinstance(op, MaxPool) and result is op.result):
        return op.operands[:1]
    if isinstance(op, Resize):
        return [op.x] if op.mode == "nearest" and not op.crops else []
    return op.data_operands if isinstance(op, onnx.OnnxOp) and op.moves_data else []


def _is_rounded(value: Value) -> bool:
    """Whether the integers come from a QuantizeLinear, by way of ops that only move them."""
    while moved := _moved_operands(value.producer, value):
        value = next((each for each in moved if each.constant is None), moved[0])
    return value.made_by(QuantizeLinear) is not None


@TYPES.on(DequantizeLinear)
def dequantize_before_moving(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """dequantize(reshape(quantize(x))) -> reshape(dequantize(quantize(x))), as between two QLinear ops"""
    mover, quant = op.x.producer, _quantization(op, op.x.dtype)
    moved = _moved_operands(mover, op.x)
    if mover is None or not moved or not _is_rounded(op.x):
        return None
    if quant is None or not quant.is_per_tensor:
        return Skip("it has no single, constant and positive scale")
    operands: list[Value | None] = [b.copy_of(op, x=each) if each in moved else each for each in mover.operands]
    limits = {2: mover.value or b.constant(0, op.x.dtype)} if isinstance(mover, Pad) else {}
    if isinstance(mover, onnx.Clip):
        limits = {index: bound for index, bound in ((1, mover.low), (2, mover.high)) if bound is not None}
    for index, limit in limits.items():
        operands[index : index + 1] = [real_numbers(op, Expr(b, limit)).value]
    return b.results(type(mover), *operands, **mover.attrs)[mover.results.index(op.x)]


@TYPES.on(DequantizeLinear)
def drop_dynamic_pair(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """layer(dequantize(dynamic_quantize(x)), dequantize(w)) -> layer(x, dequantize(w)), whose kernel rounds x"""
    rounding = op.x.made_by(DynamicQuantizeLinear)
    if rounding is None or op.operands != rounding.results:
        return None
    if not all(isinstance(user, (onnx.MatMul, onnx.Gemm, Conv)) for user in op.result.users):
        return Skip("more than layers read the rounded numbers")
    return b.cast(rounding.x, op.result.dtype)


@TYPES.on(DequantizeLinear)
def type_integer_input(op: DequantizeLinear, b: TfBuilder) -> Outcome:
    """Integers that no op here has rounded become floats, and get their type back if an integer kernel wants it."""
    quant = _quantization(op, op.x.dtype)
    if quant is None or quant.storage is not I8 or not quant.is_per_tensor:
        return None
    if op.x.constant is not None or op.result.dtype is not F32:
        return None
    return dequantize(b, quantize(b, real_numbers(op, Expr(b, op.x)).value, quant, volatile=True))


@TYPES.on(onnx.Mul)
def leave_rounding_to_the_kernel(op: onnx.Binary, b: TfBuilder) -> Outcome:
    """float(integer_layer(dynamic_quantize(x), w)) * (x's scale * w's scale) -> layer(x, dequantize(w))

    LiteRT's hybrid kernels round each row of x by themselves. Older tools add a bias in integers, which is taken too.
    """
    for total, scales in (op.operands, op.operands[::-1]):
        cast = total.made_by(onnx.Cast)
        if cast is None or cast.x.dtype is not I32 or cast.to is not F32:
            continue
        addition = cast.x.made_by(onnx.Add)
        layer = (addition.x if addition else cast.x).made_by(IntegerProduct)
        rounding = layer.operands[0].made_by(DynamicQuantizeLinear) if layer else None
        if layer is None or rounding is None:
            continue
        weights, scale = layer.operands[1], _weight_scale(scales, rounding)
        if any(each.dtype is not F32 for each in (rounding.x, scales, scale or scales)):
            continue
        if scale is None or weights.constant is None or layer.x_zero_point is not rounding.results[2]:
            return Skip("the weights or their scale are not constant, or the input has other parameters")
        axis = 0 if isinstance(layer, ConvInteger) else weights.rank - 1
        channels, trailing = weights.shape[axis], weights.rank - 2 if isinstance(layer, ConvInteger) else 0
        zero = layer.weights_zero_point or b.constant(0, weights.dtype)
        is_per_channel = scale.shape[-1 - trailing :] == (channels, *[1] * trailing) and scale.type.size == channels
        if not (scale.type.size == 1 or is_per_channel) or zero.rank > 1 or op.result.shape != layer.result.shape:
            return Skip("the weights have neither one scale nor one for each output channel")
        bias = _real_bias(b, addition.y, rounding, scale) if addition else None
        if addition and bias is None:
            return Skip("the integers that are added are no constant over the same scales")
        count = max(dims.static(scale.type.size), dims.static(zero.type.size))
        parameters = (b.broadcast_to(b.reshape(each, [-1]), [count]) for each in (scale, zero))
        real = b.op(DequantizeLinear, weights, *parameters, axis=axis)
        y = b.op(Conv if isinstance(layer, ConvInteger) else onnx.MatMul, rounding.x, real, **layer.attrs)
        return y if bias is None else b.op(onnx.Add, y, bias)
    return None


def _weight_scale(scales: Value, rounding: DynamicQuantizeLinear) -> Value | None:
    """The constant `c`, if `scales` is the scale of `rounding` times `c`."""
    product = scales.made_by(onnx.Mul)
    pairs = (product.operands, product.operands[::-1]) if product else ()
    return next((other for own, other in pairs if own is rounding.results[1] and other.constant is not None), None)


def _real_bias(b: TfBuilder, stored: Value, rounding: DynamicQuantizeLinear, scale: Value) -> Value | None:
    """`bias`, if `stored` is reshape(int32(floor(bias / scales)))."""
    reshape = stored.made_by(onnx.Reshape)
    cast = (reshape.x if reshape else stored).made_by(onnx.Cast)
    floor = cast.x.made_by(onnx.Floor) if cast else None
    quotient = floor.x.made_by(onnx.Div) if floor else None
    if quotient is None or quotient.x.constant is None or (own := _weight_scale(quotient.y, rounding)) is None:
        return None
    is_same = own.uniform is not None and own.uniform == scale.uniform
    return b.reshape(quotient.x, stored.type.static_shape) if is_same else None
