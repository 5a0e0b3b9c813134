"""Gradients."""

import numpy as np

from support.op_samples.sample import Fixed, call, f32, floats, i32, i64, ints, positive

PADDINGS = ("SAME", "VALID")
IMAGE, VOLUME = floats(2, 7, 8, 4), floats(2, 5, 6, 7, 2)
TIED, TIED_VOLUME = (ints(*x.shape, low=-3, high=0).astype(np.float32) for x in (IMAGE, VOLUME))
KINKS = f32([[-7, -1, -0.5, 0], [0.5, 3, 6, 7]])


def slid(x, size, strides, padding, channels=None, dilations=(1, 1, 1)):
    """A gradient for the result of a window on `x`."""
    axes = zip(x.shape[1:-1], size, strides, dilations, strict=False)
    places = [-(-(n if padding == "SAME" else n - (k - 1) * d) // s) for n, k, s, d in axes]
    return floats(len(x), *places, channels or x.shape[-1])


def filter_gradients(op, x, sizes, strides, dilations=None):
    outputs = sizes[-1] * (sizes[-2] if op.startswith("Depthwise") else 1)
    dilations = dilations or [1] * len(strides)
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1], "dynamic": "batch"}
    return [
        call(op, x, sizes, slid(x, sizes, strides, padding, outputs, dilations), padding=padding, **attrs)
        for padding in PADDINGS
    ]


def max_pooled(x, size, strides, padding):
    shape = slid(x, size, strides, padding).shape
    totals = [max((m - 1) * s + k - n, 0) for m, s, k, n in zip(shape[1:], strides, size, x.shape[1:], strict=False)]
    padded = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, size, range(1, x.ndim - 1))
    return windows[:, *(slice(None, None, s) for s in strides)].max(tuple(range(x.ndim, windows.ndim)))


def pool_gradients(op, x, size, strides):
    def operands(padding):
        first = (x, max_pooled(x, size, strides, padding)) if op.startswith("Max") else (list(x.shape),)
        return *first, slid(x, size, strides, padding)

    attrs = {"ksize": [1, *size, 1], "strides": [1, *strides, 1]}
    return [call(op, *operands(padding), padding=padding, **attrs) for padding in PADDINGS]


def slice_gradient(shape, begin, end, strides, gradient, **masks):
    return call("StridedSliceGrad", shape, begin, end, strides, floats(*gradient), **masks)


def norm_gradient(version, x, is_training):
    statistics = [x.mean((0, 1, 2)), x.var((0, 1, 2)), *[Fixed(f32(0))] * (version == "V3")]
    operands = floats(*x.shape), x, floats(4), *statistics
    return call(f"FusedBatchNormGrad{version}", *operands, is_training=is_training, epsilon=0.01, results=3)


def normalized(x):
    return f32(x / (1.5 + 0.3 * (x * x) @ (abs(np.arange(4)[:, None] - np.arange(4)) <= 1)) ** 0.75)


CONVENTIONS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
HALVED = [max_pooled(TIED, (2, 2), (2, 2), "VALID"), floats(2, 3, 4, 4)]
HALVING = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}

SAMPLES = [
    *(call(f"{op}Grad", floats(2, 4), KINKS) for op in ("Relu6", "Elu", "Selu", "Softplus", "Softsign", "LeakyRelu")),
    *(call(f"{op}Grad", floats(2, 4), floats(2, 4)) for op in ("Reciprocal", "Inv")),
    call("FakeQuantWithMinMaxArgsGradient", floats(2, 4), KINKS, min=-0.9, max=5.0),
    call("FakeQuantWithMinMaxVarsGradient", floats(2, 4), KINKS, f32(-0.9), f32(2), num_bits=3, narrow_range=True),
    call("FakeQuantWithMinMaxVarsGradient", floats(2, 4), KINKS, f32(0), f32(0)),
    call("FakeQuantWithMinMaxVarsPerChannelGradient", floats(2, 7, 8, 4), IMAGE, -positive(4) / 2, positive(4) / 2),
    *filter_gradients("Conv2DBackpropFilter", IMAGE, [3, 2, 4, 5], [2, 3]),
    *filter_gradients("Conv2DBackpropFilter", IMAGE, [3, 2, 4, 5], [1, 1], [2, 3]),
    *filter_gradients("Conv2DBackpropFilter", IMAGE, [3, 2, 2, 6], [2, 1]),
    *filter_gradients("Conv2DBackpropFilter", IMAGE, [1, 1, 4, 3], [2, 1])[:1],
    call(
        "Conv2DBackpropFilter",
        *(IMAGE, [3, 3, 4, 2], floats(2, 4, 4, 2)),
        strides=[1, 2, 2, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 2, 2, 0, 0, 0],
        dynamic="batch",
    ),
    *filter_gradients("DepthwiseConv2dNativeBackpropFilter", IMAGE, [3, 2, 4, 2], [2, 2]),
    *filter_gradients("Conv3DBackpropFilterV2", VOLUME, [2, 3, 2, 2, 3], [2, 1, 3]),
    *pool_gradients("MaxPoolGrad", TIED, (2, 2), (2, 2)),
    *pool_gradients("MaxPoolGrad", TIED, (3, 2), (2, 3)),
    *pool_gradients("MaxPoolGrad", IMAGE, (7, 3), (1, 1)),
    *pool_gradients("MaxPool3DGrad", TIED_VOLUME, (3, 2, 1), (2, 2, 3)),
    *pool_gradients("AvgPoolGrad", IMAGE, (3, 2), (2, 3)),
    *pool_gradients("AvgPoolGrad", IMAGE, (7, 1), (1, 1)),
    *pool_gradients("AvgPool3DGrad", VOLUME, (3, 2, 3), (2, 2, 1)),
    call("MaxPoolGradV2", TIED, *HALVED, HALVING["ksize"], HALVING["strides"], padding="VALID"),
    call("MaxPoolGradWithArgmax", TIED, HALVED[1], ints(2, 3, 4, 4, low=0, high=224, dtype=np.int64), **HALVING),
    *(norm_gradient(version, IMAGE, is_training=True) for version in ("", "V2", "V3")),
    norm_gradient("V3", IMAGE, is_training=False),
    call("LRNGrad", floats(*IMAGE.shape), IMAGE, normalized(IMAGE), depth_radius=1, bias=1.5, alpha=0.3, beta=0.75),
    *(call("ResizeBilinearGrad", floats(2, 10, 5, 4), IMAGE, **convention) for convention in CONVENTIONS),
    *(call("ResizeBicubicGrad", floats(2, 10, 5, 4), IMAGE, **convention) for convention in CONVENTIONS),
    *(call("ResizeNearestNeighborGrad", floats(2, 10, 5, 4), [7, 8], **convention) for convention in CONVENTIONS),
    call("ScaleAndTranslateGrad", floats(2, 10, 5, 4), IMAGE, Fixed(f32([1.4, 0.6])), Fixed(f32([0.5, -0.25]))),
    slice_gradient([4, 6], [1, -4], [3, 9], [1, 1], (2, 4)),
    slice_gradient([4, 7, 3], [0, -2], [0, 0], [-1, -2], (4, 3, 3), begin_mask=1, end_mask=1),
    slice_gradient([4, 7], [9, -9], [0, 7], [-2, 3], (2, 3)),
    slice_gradient(
        [2, 3, 5], [0, 0, -2], [0, 0, 0], [1, 1, 1], (1, 2, 3), new_axis_mask=1, ellipsis_mask=2, shrink_axis_mask=4
    ),
    call("StridedSliceGrad", [5, 6], i32([-4, 4]), i32([4, 0]), i32([2, -3]), floats(2, 2), dynamic="none"),
    call("StridedSliceGrad", [5, 6], i32([3]), i32([4]), [1], floats(6), shrink_axis_mask=1, dynamic="none"),
    call("StridedSliceGrad", *(Fixed(i64([n])) for n in (5, 2, 2**63 - 1, 1)), floats(3)),
    *(call("MirrorPadGrad", IMAGE, [[0, 0], [2, 1], [0, 3], [0, 0]], mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
    call("ConcatOffset", -2, (i32([2, 3, 4]), i32([2, 1, 4]), i32([2, 5, 4])), dynamic="none"),
    call("BroadcastGradientArgs", i32([2, 1, 1, 5]), i32([3, 1, 1])),
    call("BroadcastGradientArgs", i32([2, 1]), i32([2, 1])),
    call("BroadcastGradientArgs", i32([1, 2, 1]), i32([2, 1])),
    *(
        call(f"SparseSegment{kind}Grad{version}", floats(4, 3), i32([4, 0, 4, 2, 1]), i32([0, 0, 0, 2, 3]), 6)
        for kind in ("Sum", "Mean", "SqrtN")
        for version in ("", "V2")
    ),
]
