"""Convolutions, pools, normalisations and other ops that slide a window."""

from support.op_samples.sample import Fixed, call, floats, ints, positive

PADDINGS = ("SAME", "VALID")
IMAGE, VOLUME = floats(2, 7, 8, 4), floats(2, 5, 6, 7, 2, high=0.5)
ONES = [1, 1, 1, 1]
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 2, 0, 0, 0]}
STATISTICS = [Fixed(floats(4)), Fixed(floats(4)), Fixed(floats(4)), Fixed(positive(4))]


def weights(*shape):
    return Fixed(floats(*shape))


def windowed(op, *operands, **attrs):
    return [call(op, *operands, padding=padding, **({"dynamic": "batch"} | attrs)) for padding in PADDINGS]


SAMPLES = [
    *windowed("Conv2D", IMAGE, weights(3, 2, 4, 5), strides=[1, 2, 3, 1]),
    *windowed("Conv2D", IMAGE, weights(3, 2, 2, 6), strides=ONES, dilations=[1, 2, 3, 1]),
    call("Conv2D", IMAGE, weights(3, 3, 4, 2), strides=[1, 2, 2, 1], dynamic="batch", **EXPLICIT),
    call("Conv2D", IMAGE, floats(2, 2, 4, 3), strides=ONES, padding="SAME", dynamic="none"),
    *windowed("Conv", IMAGE, weights(3, 2, 4, 5), strides=[1, 2, 3, 1], dilations=ONES),
    *windowed("DepthwiseConv2dNative", IMAGE, weights(3, 2, 4, 2), strides=[1, 2, 2, 1]),
    *windowed("Conv3D", VOLUME, weights(2, 3, 2, 2, 3), strides=[1, 2, 1, 3, 1]),
    call("Conv2DBackpropInput", [2, 13, 16, 3], weights(3, 4, 3, 4), IMAGE, strides=[1, 2, 2, 1], padding="SAME"),
    call("Conv2DBackpropInput", [2, 16, 18, 3], weights(3, 4, 3, 4), IMAGE, strides=[1, 2, 2, 1], padding="VALID"),
    call(
        "Conv3DBackpropInputV2",
        *([2, 10, 6, 13, 3], weights(2, 3, 3, 3, 2), VOLUME),
        strides=[1, 2, 1, 2, 1],
        padding="SAME",
    ),
    call(
        "DepthwiseConv2dNativeBackpropInput",
        *([2, 14, 16, 2], weights(3, 3, 2, 2), IMAGE),
        dynamic="batch",
        strides=[1, 2, 2, 1],
        padding="SAME",
    ),
    *windowed("MaxPool", IMAGE, ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1], dynamic="all"),
    *windowed("AvgPool", IMAGE, ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1], dynamic="all"),
    *windowed("MaxPoolV2", IMAGE, [1, 3, 2, 1], [1, 2, 3, 1]),
    call("MaxPool", IMAGE - 2, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], **EXPLICIT),
    call("MaxPool", IMAGE, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID", dynamic="batch"),
    *windowed("MaxPoolWithArgmax", IMAGE - 2, ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1]),
    *windowed("MaxPoolWithArgmax", IMAGE, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], include_batch_in_index=True),
    *windowed("MaxPool3D", VOLUME, ksize=[1, 3, 2, 3, 1], strides=[1, 2, 2, 3, 1], dynamic="all"),
    *windowed("AvgPool3D", VOLUME, ksize=[1, 3, 2, 3, 1], strides=[1, 2, 2, 3, 1], dynamic="all"),
    *windowed("MaxPool3D", VOLUME, ksize=[1, 1, 2, 2, 1], strides=[1, 1, 2, 2, 1], dynamic="all"),
    *windowed("Dilation2D", IMAGE - 3, weights(3, 2, 4), strides=[1, 2, 1, 1], rates=[1, 1, 2, 1], dynamic="all"),
    *windowed("Dilation2D", IMAGE - 3, Fixed(floats(3, 3, 4) * 0), strides=ONES, rates=ONES, dynamic="all"),
    *windowed("Dilation2D", IMAGE, floats(2, 2, 4), strides=ONES, rates=ONES, dynamic="none"),
    *windowed(
        "ExtractImagePatches", IMAGE, ksizes=[1, 3, 2, 1], strides=[1, 2, 3, 1], rates=[1, 2, 1, 1], dynamic="all"
    ),
    *windowed("ExtractImagePatches", ints(2, 7, 8, 3), ksizes=[1, 2, 4, 1], strides=[1, 2, 4, 1], rates=ONES),
    *windowed("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], strides=[1, 2, 1, 3, 1], dynamic="all"),
    call("LRN", floats(2, 3, 3, 7), depth_radius=2, bias=1.5, alpha=0.3, beta=0.75),
    call("BiasAdd", IMAGE, weights(4)),
    call("BiasAdd", IMAGE, floats(7), data_format="NCHW"),
    call("BiasAddV1", floats(2, 4), weights(4)),
    *(
        call(f"FusedBatchNorm{version}", IMAGE, *STATISTICS, is_training=False, epsilon=0.01, results=1)
        for version in ("", "V2", "V3")
    ),
    call("FusedBatchNormV3", floats(2, 4, 3, 5), *STATISTICS, is_training=False, data_format="NCHW", results=1),
    call("FusedBatchNormV3", IMAGE, *STATISTICS, is_training=True, results=3),
]
