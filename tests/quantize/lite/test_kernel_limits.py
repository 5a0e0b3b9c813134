"""Every integer kernel, on ranges that are dead, tiny or huge: the file has to run, and to be about right."""

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.driver.options import Options
from litesmith.driver.stages import after_quantization
from litesmith.ir import run_passes
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.lite.build import CandidateBuilder
from litesmith.quantize.recipe import Precision, Recipe
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import find_target
from litesmith.targets.quantized import Kernels
from support.converting import tflite_bytes
from support.quantizing import builder_for, model
from support.runtimes import run_all

SHAPE = (1, 4, 4, 8)
POOL = {"padding": "VALID", "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}


def unary(kind, **attrs):
    return lambda g, x, y: g.op(kind, x, **attrs)


def binary(kind, **attrs):
    return lambda g, x, y: g.op(kind, x, y, **attrs)


def layer(kind, weights, bias, **attrs):
    """Every other channel of the layer has its weights multiplied by `weights`."""

    def make(g, x, y):
        shape = {tfl.FullyConnected: (8, 8), tfl.Conv2D: (8, 3, 3, 8), tfl.DepthwiseConv2D: (1, 3, 3, 8)}[kind]
        random, factors = np.random.default_rng(0), np.where(np.arange(8) % 2, weights, 1)
        factors = factors if kind is tfl.DepthwiseConv2D else factors.reshape(-1, *[1] * (len(shape) - 1))
        filter, offsets = np.float32(random.normal(size=shape) * factors), np.float32(random.normal(size=8) * bias)
        window = {"keep_num_dims": True} if len(shape) == 2 else {"padding": "SAME", "stride_h": 1, "stride_w": 1}
        return g.op(kind, x, g.constant(filter), g.constant(offsets), **window, **attrs)

    return make


def transposed(g, x, y):
    random = np.random.default_rng(0)
    filter = np.float32(random.normal(size=(8, 2, 2, 8)) * np.where(np.arange(8) % 2, 1e-9, 1).reshape(-1, 1, 1, 1))
    operands = g.constant([1, 8, 8, 8]), g.constant(filter), x, g.constant(np.float32(random.normal(size=8) * 30))
    return g.op(tfl.TransposeConv, *operands, padding="SAME", stride_h=2, stride_w=2)


OPS = {
    **{
        kind.name: unary(kind)
        for kind in (
            *(tfl.Abs, tfl.Elu, tfl.Gelu, tfl.HardSwish, tfl.L2Normalization, tfl.LogSoftmax, tfl.Relu, tfl.Relu6),
            *(tfl.ReluN1To1, tfl.Sigmoid, tfl.Tanh),
        )
    },
    **{kind.name: binary(kind) for kind in (tfl.Add, tfl.Sub, tfl.Mul, tfl.Maximum, tfl.SquaredDifference)},
    **{
        f"{kind.name} {name}": layer(kind, *sizes)
        for kind in (tfl.FullyConnected, tfl.Conv2D, tfl.DepthwiseConv2D)
        for name, sizes in {"plain": (1, 0), "nearly dead": (1e-9, 30), "dead": (0, 1e-3)}.items()
    },
    "dense relu6": layer(tfl.FullyConnected, 1, 0, fused_activation_function="RELU6"),
    "add relu": binary(tfl.Add, fused_activation_function="RELU"),
    "mul relu6": binary(tfl.Mul, fused_activation_function="RELU6"),
    "leaky_relu": unary(tfl.LeakyRelu, alpha=0.01),
    "softmax": unary(tfl.Softmax, beta=1.0),
    "average_pool": unary(tfl.AveragePool2D, **POOL),
    "prelu": lambda g, x, y: g.op(tfl.Prelu, x, g.constant(np.linspace(0, 0.5, 8, dtype="float32").reshape(1, 1, 8))),
    "exp": lambda g, x, y: g.op(tfl.Exp, g.minimum(x, 0)),
    "mean": lambda g, x, y: g.mean(x, [1, 2], True),
    "sum": lambda g, x, y: g.sum(x, [3], True),
    "matmul": lambda g, x, y: g.matmul(x, y, adj_y=True),
    "reshaped softmax": lambda g, x, y: g.softmax(g.reshape(x, [16, 8])),
    "max_pool relu6": unary(tfl.MaxPool2D, fused_activation_function="RELU6", **POOL),
    "rsqrt": lambda g, x, y: g.rsqrt(g.add(g.mul(y, y), g.add(g.abs(x), 0.5))),
    "transpose_conv nearly dead": transposed,
    "concat": lambda g, x, y: g.concat([x, y], 3),
    "cancel": lambda g, x, y: g.sub(x, g.maximum(x, -1e9)),
}
RANGES = {  # The size and the centre of the first input. The second is of size 1.
    "zero": (0, 0),
    "tiny": (1e-9, 0),
    "small": (1e-4, 0),
    "large": (300, 0),
    "huge": (1e9, 0),
    "negative": (1, -500),
    "positive": (1, 500),
}
SATURATING = (
    "tfl.log_softmax",
    "tfl.relu6",
    "tfl.relu_n1_to_1",
    "tfl.maximum",
    "mul relu6",
    "dense relu6",
    "max_pool relu6",
)
"""Their results span far fewer units than a wide input's step, or than they would need. There they only have to run."""


def built(make, size, centre, mode, target):
    """The quantized file, a sample that calibration saw, its float result, and the error that is allowed."""
    module, random = model(lambda g: make(g, g.input(*SHAPE), g.input(*SHAPE))), np.random.default_rng(1)
    samples = [
        [np.float32(random.uniform(-1, 1, SHAPE) * size + centre), np.float32(random.uniform(-1, 1, SHAPE))]
        for _ in range(4)
    ]
    builder = CandidateBuilder(builder_for(module, samples).model, Kernels(find_target(target)), QuantizeOptions(mode))
    result = builder.build(Recipe(Precision(mode), repairs=())).module
    run_passes(result, after_quantization(Options(target=target)))

    def run(sample):
        return Interpreter(module).call(module.entries[0], sample)[0]

    # As much as an input's rounding can change the result, and a few steps of the result itself.
    want, step = run(samples[0]), max(2 * (size + abs(centre)) / (255 if mode == "int8" else 30000), 1e-6)
    nudges = (np.float32(step * random.choice([-1, 1], SHAPE)) for _ in range(4))
    spread = max(np.abs(run([samples[0][0] + nudge, samples[0][1]]) - want).max() for nudge in nudges)
    return tflite_bytes(result), samples[0], want, 2 * spread + 0.04 * np.abs(want).max() + 0.005


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize(("target", "runtimes"), [("litert", ["litert", "litert-builtin"]), ("micro", ["micro"])])
def test_kernels_take_the_scales_of_extreme_ranges(mode, target, runtimes):
    if target == "micro":
        pytest.importorskip("tflite_micro")
    cases = {(op, name): built(OPS[op], *ends, mode, target) for op in OPS for name, ends in RANGES.items()}
    faults = []
    for runtime in runtimes:
        answers = run_all(runtime, [(file, [sample]) for file, sample, _, _ in cases.values()])
        for (key, (_, _, want, allowed)), answer in zip(cases.items(), answers, strict=True):
            if isinstance(answer, str):
                faults.append(f"{runtime} {key}: {answer[:150]}")
            elif key[0] in SATURATING and sum(map(abs, RANGES[key[1]])) > 1:
                continue
            elif not (error := np.abs(answer[0][0] - want).max()) <= allowed:
                faults.append(f"{runtime} {key}: off by {error:.3g} of {np.abs(want).max():.3g}")
    assert not faults, "\n".join(faults)
