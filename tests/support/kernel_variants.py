"""One-op models that use an operator's options, for the limits that types and ranks do not show."""

from support.kernel_probes import Probe, Question

_SAME = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
_STRIDED = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
_DILATED = _SAME | {"dilation_h_factor": 2, "dilation_w_factor": 2}
_RELU = {"fused_activation_function": "RELU_N1_TO_1"}
_AFFINE = "f32 qi8 f32:qi8"
_IMAGE = (1, 4, 4, 4)


def _affine(shape, weights, axis=None, bias=True, **attrs):
    def build(p):
        x, w = p.x(shape), p.weights(*weights, axis=axis)
        units = weights[-1 if p.question.op == "depthwise_conv_2d" else 0]
        operands = x, w, p.bias(x, w, units) if bias else None
        if p.question.op == "transpose_conv":
            sizes = [shape[0], *(size * attrs["stride_h"] for size in shape[1:3]), units]
            operands = p.i32(sizes), w, x, operands[2]
        return p.make(*operands, **attrs)

    return build


def _strided_slice(begin, end, strides, **masks):
    return lambda p: p.make(p.x([3, 4, 5]), p.ints(begin), p.ints(end), p.ints(strides), **masks)


def _reduce(axes, **attrs):
    return lambda p: p.make(p.x([2, 3, 2, 3]), p.ints(axes), **attrs)


def _rescaled(operands):
    return lambda p: p.make(*operands(p), types=[p.type(scale=1.5 * p.type().quant.scales[0])])


def _dequantized(p):
    weights = p.make(p.weights(3, 4, axis=0)).result
    return p.builder.add(p.x([3, 4]), weights).producer


_VARIANTS = (
    ("conv_2d", "no bias", _AFFINE, _affine(_IMAGE, (2, 2, 2, 4), 0, bias=False, **_SAME)),
    ("conv_2d", "groups", _AFFINE, _affine(_IMAGE, (4, 2, 2, 2), 0, **_SAME)),
    ("conv_2d", "dilation", _AFFINE, _affine(_IMAGE, (2, 2, 2, 4), 0, **_DILATED)),
    (
        "conv_2d",
        "computed",
        "f32",
        lambda p: p.make(x := p.x(_IMAGE), w := p.x([2, 2, 2, 4]), p.bias(x, w, 2), **_SAME),
    ),
    ("conv_2d", "long stride", _AFFINE, _affine(_IMAGE, (2, 1, 3, 4), 0, **_STRIDED)),
    ("conv_2d", "strided 1x1", _AFFINE, _affine(_IMAGE, (2, 1, 1, 4), 0, **_STRIDED)),
    ("depthwise_conv_2d", "long stride", _AFFINE, _affine(_IMAGE, (1, 1, 3, 4), 3, **_STRIDED)),
    ("depthwise_conv_2d", "strided 1x1", _AFFINE, _affine(_IMAGE, (1, 1, 1, 4), 3, **_STRIDED)),
    ("transpose_conv", "long stride", "f32 qi8", _affine(_IMAGE, (2, 1, 3, 4), 0, **_STRIDED)),
    *(
        (name, "long stride", "f32 qi8", lambda p: p.make(p.x(_IMAGE), filter_height=1, filter_width=3, **_STRIDED))
        for name in ("max_pool_2d", "average_pool_2d")
    ),
    ("depthwise_conv_2d", "no bias", _AFFINE, _affine(_IMAGE, (1, 2, 2, 4), 3, bias=False, **_SAME)),
    ("depthwise_conv_2d", "multiplier", _AFFINE, _affine(_IMAGE, (1, 2, 2, 8), 3, depth_multiplier=2, **_DILATED)),
    ("transpose_conv", "no bias", _AFFINE, _affine(_IMAGE, (2, 3, 3, 4), 0, bias=False, **_STRIDED)),
    ("transpose_conv", "activation", _AFFINE, _affine(_IMAGE, (2, 3, 3, 4), 0, **_STRIDED, **_RELU)),
    ("fully_connected", "no bias", _AFFINE, _affine((2, 8), (4, 8), bias=False)),
    ("fully_connected", "per channel", "qi8 f32:qi8 qi16:qi8", _affine((2, 8), (4, 8), 0)),
    ("fully_connected", "flattening", _AFFINE, _affine((2, 2, 4), (4, 8))),
    ("fully_connected", "computed", "f32 qi8", lambda p: p.make(p.x([2, 2]), p.x([4, 2]), None)),
    ("batch_matmul", "adj_x", "f32 qi8", lambda p: p.make(p.x([2, 2, 3]), p.x([2, 2, 4]), adj_x=True)),
    ("batch_matmul", "adj_y", "f32 qi8", lambda p: p.make(p.x([2, 3, 2]), p.x([2, 4, 2]), adj_y=True)),
    ("batch_matmul", "broadcast", "f32 qi8", lambda p: p.make(p.x([2, 1, 3, 2]), p.x([3, 2, 4]))),
    ("strided_slice", "ellipsis", "f32", _strided_slice([0, 1], [0, 3], [1, 1], ellipsis_mask=1)),
    ("strided_slice", "new axis", "f32", _strided_slice([0, 1], [0, 3], [1, 1], new_axis_mask=1)),
    ("strided_slice", "shrink", "f32", _strided_slice([-1, 1, 0], [0, 3, 5], [1, 1, 1], shrink_axis_mask=1)),
    ("strided_slice", "few", "f32", _strided_slice([1], [3], [1])),
    ("strided_slice", "backwards", "f32", _strided_slice([0] * 3, [0] * 3, [1, -1, -2], begin_mask=7, end_mask=7)),
    ("strided_slice", "offset", "f32", _strided_slice([1] * 3, [2] * 3, [1] * 3, offset=True)),
    ("slice", "to the end", "f32", lambda p: p.make(p.x([3, 4]), p.ints([1, 1]), p.ints([-1, 2]))),
    ("reverse_v2", "neighbours", "f32", _reduce([1, 2])),
    ("reverse_v2", "scattered", "f32", _reduce([0, 2])),
    ("reverse_v2", "negative", "f32", _reduce([-2])),
    *((name, "last", "f32 qi8", _reduce([-1])) for name in ("mean", "sum", "reduce_max", "reduce_min")),
    *((name, "all", "f32 qi8", _reduce([0, 1, 2, 3])) for name in ("mean", "reduce_max")),
    *((name, "new scale", "qi8 qi16", _rescaled(lambda p: (p.x(), p.ints([1])))) for name in ("sum", "mean")),
    *(
        (name, "new scale", "qi8 qi16", _rescaled(lambda p: (p.x(),)))
        for name in ("relu", "relu6", "leaky_relu", "abs", "rsqrt", "exp", "elu", "gelu", "hard_swish")
    ),
    ("mean", "spatial", "f32 qi8", _reduce([1, 2], keep_dims=True)),
    ("arg_max", "to i64", "f32", lambda p: p.make(p.x(), p.ints(-1), types=[p.type(name="i64")])),
    ("cumsum", "options", "f32", lambda p: p.make(p.x(), p.ints(-1), exclusive=True, reverse=True)),
    ("softmax", "beta", "f32", lambda p: p.make(p.x(), beta=2.0)),
    ("gather", "batch", "f32", lambda p: p.make(p.x([2, 3, 2]), p.ints([[2], [0]]), axis=1, batch_dims=1)),
    ("gather", "scalar", "f32", lambda p: p.make(p.x([2, 3, 2]), p.ints(1), axis=-2)),
    ("gather", "matrix", "f32", lambda p: p.make(p.x([3, 2]), p.ints([[2, 1], [0, 0]]), axis=0)),
    ("concatenation", "activation", "f32", lambda p: p.make(p.x(), p.x(), axis=-1, **_RELU)),
    ("concatenation", "many", "f32", lambda p: p.make(*[p.x()] * 12, axis=0)),
    ("pack", "many", "f32", lambda p: p.make(*[p.x()] * 12, axis=-1, values_count=12)),
    ("pack", "scalars", "f32 i32", lambda p: p.make(p.x(()), p.x(()), axis=0, values_count=2)),
    ("split", "many", "f32", lambda p: p.make(p.ints(-1), p.x([2, 12]), types=[p.type()] * 12, num_splits=12)),
    *(
        (name, "activation", "f32 i32 qi8", lambda p: p.make(p.x(), p.x(), **_RELU))
        for name in ("add", "sub", "mul", "div")
    ),
    ("l2_normalization", "activation", "f32", lambda p: p.make(p.x(), fused_activation_function="RELU")),
    ("select", "rows", "f32", lambda p: p.make(p.x([2], "bool"), p.x(), p.x())),
    ("select_v2", "scalar", "f32", lambda p: p.make(p.x((), "bool"), p.x(), p.x(()))),
    ("prelu", "channels", "f32 qi8", lambda p: p.make(p.x(_IMAGE), p.weights(4))),
    ("mirror_pad", "symmetric", "f32", lambda p: p.make(p.x(), p.ints([[1, 2], [0, 3]]), mode="SYMMETRIC")),
    (
        "batch_to_space_nd",
        "crops",
        "f32",
        lambda p: p.make(p.x([4, 2, 2, 1]), p.ints([2, 2]), p.ints([[1, 0], [0, 1]])),
    ),
    ("space_to_batch_nd", "rank 3", "f32", lambda p: p.make(p.x([1, 3, 2]), p.ints([2]), p.ints([[1, 0]]))),
    *(
        (name, option, "f32 qi8", lambda p, option=option: p.make(p.x(_IMAGE), p.ints([7, 3]), **{option: True}))
        for name in ("resize_bilinear", "resize_nearest_neighbor")
        for option in ("align_corners", "half_pixel_centers")
    ),
    ("dequantize", "per channel", "f32:qi8", _dequantized),
    ("gelu", "approximate", "f32", lambda p: p.make(p.x(), approximate=True)),
    ("reshape", "to a scalar", "f32", lambda p: p.make(p.x([1]), p.ints([]))),
    ("reshape", "wildcard", "f32", lambda p: p.make(p.x(), p.ints([-1, 2]))),
    ("squeeze", "all", "f32", lambda p: p.make(p.x([1, 2, 1]))),
)


def variant_probes():
    """Yields (a label, a probe)."""
    for op, label, types, build in _VARIANTS:
        for pair in types.split():
            data, _, second = pair.partition(":")
            yield f"{op}, {label}, {pair}", Probe(Question(op, data, second or None, 2), build)
