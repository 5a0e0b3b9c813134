"""The uniform quantized ops, XLA's products and the aggregator, held against TensorFlow's kernels."""

import numpy as np
import pytest

from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes
from litesmith.dialects.nodedef.axes import encode_axes
from litesmith.dialects.nodedef.encoding import encode_dtype, node_attrs
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.uniform import parameter_attrs
from litesmith.ir import Block, Dense, Type, dtypes, op_class
from litesmith.ir.dtypes import F32, I32, QINT8, QINT32

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)


def stored(dtype, *shape):
    return Dense.of(RANDOM.integers(-100, 100, shape), dtype)


def reals(*shape):
    return Dense.of(RANDOM.normal(size=shape), F32)


def grid(scale, zero_point):
    return [Dense.of(scale, F32), Dense.of(zero_point, I32)]


def ranges(**parts):
    return {key: value for name, part in parts.items() for key, value in parameter_attrs(f"{name}_", *part).items()}


def ints(*values):
    return [Dense.of(value, I32) for value in values]


NHWC = {
    "dimension_numbers": encode_axes(ConvolutionAxes.channels_last(4), "UniformConvolutionDimensions"),
    "window_strides": (1, 2),
    "rhs_dilation": (2, 2),
    "padding": "SAME",
}
SPREAD = {"padding": "EXPLICIT", "explicit_padding": (1, 0, 2, 1), "lhs_dilation": (2, 1), "feature_group_count": 2}
ODD_AXES = encode_axes(ConvolutionAxes(3, 0, (2, 1), 3, 1, (0, 2), 1, 2, (3, 0)), "XlaConvolutionDimensions")
PLAIN, WIDE = (QINT8, None), (QINT32, None)
CASES = {
    "quantize": ("UniformQuantize", QINT8, [Dense.of([-1.5, 2.5, 300], F32), *grid(1, 0)], parameter_attrs("", *PLAIN)),
    "dequantize": (
        "UniformDequantize",
        F32,
        [stored(QINT8, 2, 3), *grid([1, 2], [3, 4])],
        parameter_attrs("", QINT8, 0),
    ),
    "requantize": (
        "UniformRequantize",
        QINT8,
        [stored(QINT32, 3, 2), *grid([0.3, 0.7], [0, 1]), *grid(0.47, -5)],
        ranges(input=(QINT32, 1), output=PLAIN),
    ),
    "add": (
        "UniformQuantizedAdd",
        QINT32,
        [stored(QINT32, 3, 2), stored(QINT32, 2), *grid(2, 1), *grid(3, -2), *grid(1, 7)],
        ranges(lhs=WIDE, rhs=WIDE, output=WIDE),
    ),
    "clip": (
        "UniformQuantizedClipByValue",
        QINT32,
        [stored(QINT32, 2, 5), Dense.of([0, -9], QINT32), Dense.of([9, 50], QINT32), *grid([1, 2], [0, 0])],
        parameter_attrs("", QINT32, 0),
    ),
    "dot": (
        "UniformQuantizedDot",
        QINT32,
        [stored(QINT8, 2, 5), stored(QINT8, 5, 3), *grid(2, 3), *grid(4, -1), *grid(8, 5)],
        ranges(lhs=PLAIN, rhs=PLAIN, output=WIDE),
    ),
    "hybrid dot": (
        "UniformQuantizedDotHybrid",
        F32,
        [reals(2, 5), stored(QINT8, 5, 2), *grid([1, 2], [0, 3])],
        ranges(rhs=(QINT8, 1)),
    ),
    "convolution": (
        "UniformQuantizedConvolution",
        QINT32,
        [stored(QINT8, 1, 2, 2, 3), stored(QINT8, 2, 3, 3, 2), *grid(2, 3), *grid(4, 0), *grid(8, 0)],
        ranges(lhs=PLAIN, rhs=PLAIN, output=WIDE) | NHWC,
    ),
    "hybrid convolution": (
        "UniformQuantizedConvolutionHybrid",
        F32,
        [reals(2, 4, 3, 4), stored(QINT8, 6, 2, 2, 3), *grid(0.1, 2)],
        ranges(rhs=PLAIN) | SPREAD,
    ),
    "xla dot": (
        "XlaDotV2",
        I32,
        [stored(dtypes.I8, 3, 2, 4), stored(dtypes.I8, 5, 3, 2)],
        {"dimension_numbers": encode_axes(DotAxes((0,), (1,), (1,), (2,)), "XlaDotDimensions")},
    ),
    "xla convolution": (
        "XlaConvV2",
        I32,
        [
            stored(dtypes.I8, 4, 5, 6, 2),
            stored(dtypes.I8, 2, 6, 3, 2),
            *ints([2, 1], [[1, -1], [-1, 2]], [1, 2], [2, 1], 2),
        ],
        {"dimension_numbers": ODD_AXES},
    ),
    "aggregator": (
        "CustomAggregator",
        None,
        [Dense.of([0, 1, 2, 3, 10], F32)],
        {"id": "x", "calibration_method": 3, "num_bins": 8},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shape_and_values_are_tensorflows(case):
    tf = pytest.importorskip("tensorflow")
    from tensorflow.python.eager import context, execute

    name, dtype, operands, attrs = CASES[case]
    b = TfBuilder(Block())
    op = b.create(
        op_class(f"tf.{name}"), map(b.constant, operands), dict(attrs), types=[Type(dtype, None)] if dtype else ()
    )
    given = [tf.constant(dense.array(), tf.as_dtype(encode_dtype(dense.dtype))) for dense in operands]
    flat = [
        part
        for key, value in node_attrs(op).items()
        for part in (key, encode_dtype(value) if isinstance(value, dtypes.DType) else value)
    ]
    context.ensure_initialized()
    wanted = execute.execute(name, len(op.results), given, tuple(flat), context.context())
    got = op.evaluate(*(dense.array() for dense in operands))
    for result, want, array in zip(op.results, wanted, got if isinstance(got, list) else [got], strict=True):
        assert result.shape == tuple(want.shape)
        np.testing.assert_allclose(array, want.numpy(), rtol=1e-5, atol=1e-5)
