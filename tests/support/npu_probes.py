"""Models of one op, on both sides of each limit of the NPUs."""

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Quantization
from litesmith.ir.dtypes import F32, I8, I16, I32, I64
from litesmith.targets.quantized import bias_position, fixed_output
from support.rules import build

IMAGE = (1, 8, 8, 4)


def in_integers(make, bits=8):
    return with_integers(build(make), bits)


def with_integers(module, bits=8):
    """Gives each float tensor a quantized type. Only the types and the shapes mean anything."""
    storage = {8: I8, 16: I16}[bits]
    function, usual = module.entries[0], Quantization(storage, (0.05,), (0,))
    for value in function.arguments:
        value.type = value.type.with_quant(usual) if value.dtype is F32 else value.type
    for op in [op for op in function.body if op.operands and not op.is_terminator]:
        for index, value in enumerate(op.operands):
            if value.dtype is F32:
                quant = usual
                if isinstance(op, tfl.Affine) and index in (1, bias_position(op)):
                    wide = Quantization(I32 if bits == 8 else I64, (0.0025,), (0,))
                    quant = usual._replace(storage=I8) if index == 1 else wide
                stored = Dense.of(quant.quantize(np.asarray(value.array)), quant.storage)
                op.set_operand(index, quantized_constant(tfl.TflBuilder.before(op), stored, quant))
        for result in op.results:
            if result.dtype is F32:
                result.type = result.type.with_quant(fixed_output(op, storage) or usual)
    for op in [op for op in function.body if op.is_dead]:
        op.erase()
    return module


def lone(kind, *shapes, **attrs):
    return lambda g: g.results(kind, *(g.input(*shape) for shape in shapes or [IMAGE]), **attrs)


def pool(kind, size, stride=1, padding="SAME", shape=(1, 16, 16, 4), **attrs):
    window = {"filter_height": size, "filter_width": size, "stride_h": stride, "stride_w": stride}
    return lone(kind, shape, padding=padding, **window | attrs)


def resize(kind, height, width, **attrs):
    return lambda g: g.op(kind, g.input(*IMAGE), g.ints([height, width]), **attrs)


def transposed(size, stride, padding="SAME", shape=IMAGE, extra=0):
    def make(g):
        grown = max(size - stride, 0) * (padding == "VALID") + extra
        sizes = g.ints([shape[0], *(each * stride + grown for each in shape[1:3]), 3])
        operands = sizes, g.weights(3, size, size, shape[3]), g.input(*shape), g.weights(3)
        return g.op(tfl.TransposeConv, *operands, padding=padding, stride_h=stride, stride_w=stride)

    return make


def grouped(g):
    return g.op(
        tfl.Conv2D, g.input(*IMAGE), g.weights(6, 3, 3, 2), g.weights(6), padding="SAME", stride_h=1, stride_w=1
    )


def multiplied(channels):
    def make(g):
        operands = g.input(1, 8, 8, channels), g.weights(1, 3, 3, 2 * channels), g.weights(2 * channels)
        return g.op(tfl.DepthwiseConv2D, *operands, padding="SAME", stride_h=1, stride_w=1, depth_multiplier=2)

    return make


def dilated(factor):
    return {"dilation_h_factor": factor, "dilation_w_factor": factor}


_UNARY = (
    tfl.Abs, tfl.Elu, tfl.Exp, tfl.Gelu, tfl.HardSwish, tfl.Log, tfl.Sigmoid, tfl.Neg, tfl.Relu, tfl.Relu6,
    tfl.Relu0To1, tfl.ReluN1To1, tfl.Rsqrt, tfl.Sqrt, tfl.Tanh, tfl.L2Normalization, tfl.LogSoftmax,
)  # fmt: skip
_BINARY = (tfl.Add, tfl.Sub, tfl.Mul, tfl.Maximum, tfl.Minimum, tfl.SquaredDifference, tfl.Greater, tfl.Equal)

PROBES = {
    **{kind.name[4:]: lone(kind) for kind in _UNARY},
    **{kind.name[4:]: lone(kind, IMAGE, (4,)) for kind in _BINARY},
    "add, both broadcast": lone(tfl.Add, (1, 8, 1, 4), (1, 1, 8, 4)),
    "add, batch": lone(tfl.Add, (3, 8, 8, 4), (1, 8, 1, 4)),
    "add, rank 5": lone(tfl.Add, (2, 3, 2, 3, 4), (2, 1, 2, 1, 4)),
    "leaky_relu": lambda g: g.leaky_relu(g.input(*IMAGE), 0.1),
    "prelu": lambda g: g.op(tfl.Prelu, g.input(*IMAGE), g.weights(1, 1, 4)),
    "softmax": lambda g: g.softmax(g.input(2, 3, 4, 5)),
    "softmax, many rows": lambda g: g.softmax(g.input(1, 300, 300, 2)),
    "conv": lambda g: g.conv(g.input(*IMAGE)),
    "conv, batch": lambda g: g.conv(g.input(3, 8, 8, 4)),
    "conv, stride 4": lambda g: g.conv(g.input(1, 17, 17, 4), 5, stride=4),
    "conv, stride 4, no padding needed": lambda g: g.conv(g.input(1, 16, 16, 4), 4, stride=4),
    "conv, stride 4, valid": lambda g: g.conv(g.input(1, 17, 17, 4), 5, stride=4, padding="VALID"),
    "conv, stride 4, after a pad": lambda g: g.conv(
        g.pad(g.input(1, 17, 17, 4), [(0, 0), (2, 2), (2, 2), (0, 0)]), 5, stride=4, padding="VALID"
    ),
    "conv, stride 4, dilated": lambda g: g.conv(g.input(1, 17, 17, 4), stride=4, padding="VALID", **dilated(2)),
    "conv, dilated": lambda g: g.conv(g.input(1, 80, 80, 4), **dilated(36)),
    "conv, groups": grouped,
    "conv, computed weights": lambda g: g.op(
        tfl.Conv2D, g.input(*IMAGE), g.input(3, 1, 1, 4), g.weights(3), padding="SAME", stride_h=1, stride_w=1
    ),
    "depthwise": lambda g: g.depthwise(g.input(*IMAGE), stride=3),
    "depthwise, stride 4": lambda g: g.depthwise(g.input(*IMAGE), stride=4, padding="VALID"),
    "depthwise, dilated along one axis": lambda g: g.depthwise(g.input(1, 1, 20, 4), (1, 3), dilation_w_factor=4),
    "depthwise, multiplier": multiplied(4),
    "depthwise, multiplier of one channel": multiplied(1),
    "dense": lambda g: g.dense(g.input(2, 5, 8)),
    "dense, unflattened": lambda g: g.op(tfl.FullyConnected, g.input(*IMAGE), g.weights(3, 256), None),
    "dense, computed weights": lambda g: g.fully_connected(g.input(2, 8), g.input(3, 8)),
    "matmul": lambda g: g.matmul(g.input(1, 2, 5, 8), g.input(1, 2, 6, 8), adj_y=True),
    "matmul, broadcast": lambda g: g.matmul(g.input(3, 2, 5, 8), g.input(8, 6)),
    "transposed": transposed(3, 2),
    "transposed, valid": transposed(3, 2, "VALID"),
    "transposed, odd size": transposed(3, 2, extra=-1),
    "transposed, short filter": transposed(1, 2, "VALID"),
    "transposed, stride 4": transposed(4, 4),
    "transposed, stride 3": transposed(5, 3),
    "average": pool(tfl.AveragePool2D, 8),
    "average, large": pool(tfl.AveragePool2D, 9),
    "average, large, valid": pool(tfl.AveragePool2D, 16, padding="VALID"),
    "average, stride 4": pool(tfl.AveragePool2D, 5, 4),
    "average, stride 4, no padding needed": pool(tfl.AveragePool2D, 4, 4),
    "average, stride 4, valid": pool(tfl.AveragePool2D, 4, 4, "VALID"),
    "max": pool(tfl.MaxPool2D, 13, fused_activation_function="RELU"),
    "max, stride 4": pool(tfl.MaxPool2D, 5, 4),
    "max, stride 4, valid": pool(tfl.MaxPool2D, 4, 4, "VALID"),
    "max, tall": pool(tfl.MaxPool2D, 257, padding="VALID", shape=(1, 257, 1, 2), filter_width=1),
    "mean": lambda g: g.mean(g.input(*IMAGE), [1, 2]),
    "mean, batch": lambda g: g.mean(g.input(2, 8, 8, 4), [1, 2]),
    "mean of depth": lambda g: g.mean(g.input(*IMAGE), 3, True),
    "mean of depth, rank 3": lambda g: g.mean(g.input(1, 8, 4), 2, True),
    "mean of depth, rank 3, batch": lambda g: g.mean(g.input(2, 8, 4), 2, True),
    "mean of rows, rank 3, batch": lambda g: g.mean(g.input(2, 8, 4), 1),
    "mean of depth, rank 2": lambda g: g.mean(g.input(8, 4), 1, True),
    "mean of all": lambda g: g.mean(g.input(*IMAGE), [1, 2, 3]),
    "mean, rank 5": lambda g: g.mean(g.input(1, 4, 4, 2, 3), [1, 2, 4], True),
    "mean, long": lambda g: g.mean(g.input(1, 5000, 4), 1),
    "sum": lambda g: g.sum(g.input(2, 8, 8, 4), [1, 3]),
    "reduce_max": lambda g: g.max(g.input(2, 8, 8, 4), [1, 3]),
    "reduce_min": lambda g: g.min(g.input(*IMAGE), 3),
    "arg_max": lambda g: g.argmax(g.input(*IMAGE), 3),
    "arg_max, deep": lambda g: g.argmax(g.input(1, 200), 1),
    "arg_max of rows": lambda g: g.argmax(g.input(*IMAGE), 1),
    "concatenation": lambda g: g.concat([g.input(2, 3) for _ in range(20)], 0),
    "pack": lambda g: g.pack([g.input(2, 3), g.input(2, 3)], 2),
    "unpack": lambda g: g.unpack(g.input(2, 3, 4), 1),
    "split": lambda g: g.split(g.input(2, 6), 3, 1),
    "split_v": lambda g: g.split(g.input(2, 6), [1, 5], 1),
    "slice": lambda g: g.slice(g.input(2, 3, 2, 3, 4), [1, 0, 1, 0, 1], [1, 2, 1, 2, 2]),
    "strided_slice": lambda g: g.index(
        g.input(*IMAGE), slice(None), slice(None, None, 2), slice(1, None, 4), slice(None)
    ),
    "strided_slice, rank 2": lambda g: g.index(g.input(8, 4), slice(None, None, 2), slice(None)),
    "strided_slice of depth": lambda g: g.along(g.input(*IMAGE), 3, slice(None, None, 2)),
    "strided_slice of batch": lambda g: g.along(g.input(4, 2, 2, 4), 0, slice(None, None, 2)),
    "strided_slice, backwards": lambda g: g.along(g.input(*IMAGE), 1, slice(None, None, -1)),
    "strided_slice, dropping": lambda g: g.along(g.input(1, 8, 4), 1, -1),
    "reverse of rows": lambda g: g.reverse(g.input(1, 8, 4), 1),
    "reverse of depth": lambda g: g.reverse(g.input(*IMAGE), 3),
    "reverse of batch": lambda g: g.reverse(g.input(3, 2, 2, 4), 0),
    "reverse of two axes": lambda g: g.reverse(g.input(*IMAGE), [1, 2]),
    "pad": lambda g: g.pad(g.input(*IMAGE), [(1, 0), (1, 2), (0, 3), (2, 2)]),
    "padv2": lambda g: g.pad(g.input(*IMAGE), [(0, 0), (1, 2), (0, 3), (0, 0)], 1.0),
    "mirror_pad": lambda g: g.op(
        tfl.MirrorPad, g.input(*IMAGE), g.ints([(0, 0), (2, 2), (1, 1), (0, 0)]), mode="REFLECT"
    ),
    "mirror_pad of depth": lambda g: g.op(tfl.MirrorPad, g.input(2, 8), g.ints([(0, 0), (2, 2)]), mode="SYMMETRIC"),
    "tile": lambda g: g.tile(g.input(2, 3, 1, 4), [1, 2, 3, 1]),
    "broadcast_to": lambda g: g.broadcast_to(g.input(3, 1), [2, 3, 4]),
    "transpose": lambda g: g.transpose(g.input(2, 3, 4, 5), (3, 0, 2, 1)),
    "transpose, rank 5": lambda g: g.transpose(g.input(2, 3, 4, 5, 2), (3, 0, 2, 4, 1)),
    "transpose, large": lambda g: g.transpose(g.input(2, 300, 300, 2), (3, 2, 1, 0)),
    "gather": lambda g: g.gather(g.input(1, 8, 4), 7, 1),
    "gather of rows": lambda g: g.gather(g.weights(8, 4), g.input(1, 3, dtype=I32)),
    "select": lambda g: g.where(g.constant(np.tri(8, dtype=bool)), g.input(2, 8, 8), g.input(2, 8, 8)),
    "depth_to_space": lone(tfl.DepthToSpace, block_size=2),
    "space_to_depth": lone(tfl.SpaceToDepth, block_size=2),
    **{
        f"{kind.name[4:]}, {height}x{width} {' '.join(options)}".strip(): resize(
            kind, height, width, **dict.fromkeys(options, True)
        )
        for kind in (tfl.ResizeNearest, tfl.ResizeBilinear)
        for height, width, *options in (
            (16, 16, "half_pixel_centers"),
            (32, 32, "half_pixel_centers"),
            (64, 64),
            (128, 128),
            (24, 24),
            (16, 8),
            (4, 4),
            (13, 13, "half_pixel_centers"),
            (15, 15, "align_corners"),
            (16, 16, "align_corners"),
        )
    },
}
