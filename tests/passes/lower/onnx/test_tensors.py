"""Shapes, slices, gathers, scatters, reductions, searches, products and losses, against ONNX Runtime.

Each case runs with static shapes, and again with every size of its inputs dynamic.
"""

import numpy as np
import pytest
from onnx import TensorProto, helper, parser

from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.onnx_models import (
    Const,
    assert_model,
    assert_node,
    floats,
    imported,
    integers,
    node_model,
    op_names,
    run_in_reference,
)

MOST, LEAST = np.iinfo(np.int64).max, np.iinfo(np.int64).min
X = floats(2, 3, 4)
TIES = integers(3, 6, low=0, high=3).astype(np.float32)
LABELS = integers(2, 4, low=0, high=3)
NEWEST = {"opset": 29, "oracle": run_in_reference}


def case(op, *operands, **settings):
    return pytest.param(op, list(operands), settings, id=op)


def ints(*values):
    return np.array(values, np.int64)


def consts(*values):
    return map(Const, values)


REDUCTIONS = "Sum Prod Mean Max Min L1 L2 SumSquare LogSum LogSumExp"
CASES = [
    case("Shape", X),
    case("Shape", X, start=-2, end=7),
    case("Size", X),
    case("Reshape", X, Const([0, -1, 2])),
    case("Reshape", X, ints(0, -1, 2), dynamic=[0]),
    case("Reshape", floats(0, 3), Const([3, 0]), allowzero=1),
    *(case("Flatten", X, axis=axis) for axis in (0, 1, -1, 3)),
    case("Squeeze", floats(1, 3, 1), Const([-1])),
    case("Squeeze", floats(1, 3, 1)),
    case("Squeeze", floats(1, 3, 1), axes=[0], opset=11),
    case("Unsqueeze", X, Const([-1, 1])),
    case("Unsqueeze", X, axes=[0], opset=7),
    case("Transpose", X),
    case("Transpose", X, perm=[1, 2, 0]),
    case("Expand", floats(3, 1), Const([2, 1, 4])),
    case("Expand", floats(3, 1), ints(2, 1, 4), dynamic=True),
    case("Expand", X, Const([1])),
    case("Tile", X, Const([2, 1, 3])),
    case("ConstantOfShape", ints(2, 3), value=helper.make_tensor("", TensorProto.INT32, [1], [7]), dynamic=()),
    case("ConstantOfShape", ints(0), dynamic=()),
    *(case("Range", *map(np.array, bounds)) for bounds in ((1, 9, 3), (9, 1, -2), (5, 1, 1), (1, 5, -1))),
    case("Range", 0.0, Const(100.0), Const(0.1)),
    case("Range", Const(3), np.array(1), Const(1)),
    case("EyeLike", floats(3, 4), k=1, dtype=TensorProto.INT32),
    case("Dropout", X, Const(0.3), outputs=2),
    case("Dropout", X, ratio=0.3, opset=7),
    case("Dropout", X, Const(0.3), np.array(False), outputs=2),
    # Cutting and joining.
    case("Slice", X, *consts([1, -3], [MOST, -1], [0, -1])),
    case("Slice", X, *consts([-1], [LEAST], [1], [-1])),
    case("Slice", X, *consts([MOST], [0], [2], [-2])),
    case("Slice", X, *consts([-9], [LEAST], [2], [-1])),
    case("Slice", X, *consts([-2], [-9], [2], [-1])),
    case("Slice", X, *consts([2], [0], [2])),
    case("Slice", X, *consts([0, 1], [9, 9]), None, Const([1, 2])),
    case("Slice", X, ints(1, -3), ints(MOST, -1), Const([0, 2]), dynamic=True),
    case("Slice", X, ints(-9, 3), ints(LEAST, 0), Const([1, 2]), ints(-1, -2), dynamic=True),
    case("Slice", X, starts=[1], ends=[1000], axes=[1], opset=9),
    case("Concat", X, Const(floats(2, 1, 4)), X, axis=-2),
    case("Concat", X, Const(floats(2, 0, 4)), axis=1),
    case("Split", X, Const([1, 0, 3]), axis=-1, outputs=3),
    case("Split", floats(7, 2), num_outputs=3, outputs=3),
    case("Split", X, axis=2, outputs=2, opset=11),
    case("Split", X, axis=1, split=[1, 2], outputs=2, opset=11),
    case("CenterCropPad", floats(7, 2, 3), Const([4, 5]), axes=[0, -2]),
    case("Trilu", X),
    case("Trilu", X, np.array(-1), upper=0),
    case("ReverseSequence", X, Const([1, 2, 0])),
    case("ReverseSequence", X, ints(3, 2), batch_axis=0, time_axis=1),
    # Gathers and scatters.
    case("Gather", X, Const(-1), axis=1),
    case("Gather", X, Const([[0, -1], [2, -4]]), axis=-1),
    case("Gather", X, ints(-2, 1, 0)),
    case("GatherElements", X, integers(2, 5, 4, low=-3, high=3), axis=1),
    case("GatherElements", X, integers(1, 2, 6, low=-4, high=4), axis=-1),
    case("GatherND", X, Const([[0, -1], [1, 2]])),
    case("GatherND", X, integers(2, 5, 2, low=-3, high=3), batch_dims=1, dynamic=True),
    case("GatherND", X, Const([[1], [-1]]), batch_dims=1),
    *(
        each
        for how in ("add", "mul", "max", "min")
        for each in (
            case("ScatterND", X, Const([[0, -1], [1, 0], [0, 2]]), floats(3, 4), reduction=how),
            case("ScatterElements", X, integers(2, 5, 3, low=-3, high=3), floats(2, 5, 3), axis=1, reduction=how),
        )
    ),
    case("ScatterND", X, Const([[-1]]), floats(1, 3, 4)),
    case("ScatterND", X, Const([1, 2, 3]), 9.0),
    case("ScatterElements", X, Const([[[3, -4]]]), floats(1, 1, 2), axis=-1),
    case("Scatter", floats(3, 2), Const([[2, 0]]), floats(1, 2), opset=10),
    case("TensorScatter", floats(1, 2, 5, 3), floats(1, 2, 2, 3), Const([2]), **NEWEST),
    case("TensorScatter", floats(2, 5, 3), floats(2, 2, 3), **NEWEST),
    case("TensorScatter", floats(2, 2, 5, 3), floats(2, 2, 2, 3), ints(4, 1), mode="circular", **NEWEST),
    case("OneHot", ints(0, -1, 2, 7), Const(4), Const([0.5, 2.0])),
    case("OneHot", np.float32([[1, 2]]), Const(3.0), Const([0.0, 1.0]), axis=1),
    # Reductions and searches.
    *(case(f"Reduce{name}", np.abs(X), Const([-1, 0]), keepdims=0) for name in REDUCTIONS.split()),
    *(case(f"Reduce{name}", np.abs(X), axes=[1], opset=11) for name in REDUCTIONS.split()),
    case("ReduceSum", X),
    case("ReduceMax", floats(2, 0), ints(1), dynamic=()),
    case("ReduceSum", floats(0, 2), ints(1), dynamic=()),
    case("Split", X, ints(0, 2), outputs=2, dynamic=True),
    case("TopK", X, ints(0), outputs=2, dynamic=()),
    case("Tile", X, ints(1, 0, 2), dynamic=()),
    case("ReduceSum", X, noop_with_empty_axes=1),
    case("ReduceSum", X, ints(1), dynamic=True),
    case("ReduceMean", integers(3, 4, dtype=np.int32), Const([1])),
    case("ReduceMax", X > 1, Const([1])),
    case("ReduceLogSumExp", np.float32([[200, 199], [-np.inf, 0]]), Const([1])),
    *(case(op, TIES, axis=-1, select_last_index=last) for op in ("ArgMax", "ArgMin") for last in (0, 1)),
    case("ArgMax", TIES, keepdims=0),
    case("CumSum", X, Const(-1), exclusive=1, reverse=1),
    case("CumSum", integers(2, 5), Const(1)),
    case("CumProd", X, Const(1), **NEWEST),
    case("LogCumSumExp", X, axis=-1, **NEWEST),
    case("TopK", TIES, Const([2]), outputs=2),
    case("TopK", TIES, ints(2), axis=0, largest=0, outputs=2),
    case("TopK", ints(LEAST, 4, MOST, -1), Const([3]), largest=0, outputs=2),
    case("TopK", X, k=1, outputs=2, opset=9),
    case("NonZero", TIES),
    case("NonZero", X > 9),
    case("Compress", X, np.array([True, False, True]), axis=1),
    case("Compress", X, Const([False, True, True])),
    *(case("Unique", TIES, sorted=order, outputs=4) for order in (0, 1)),
    *(case("Unique", TIES[:2], axis=-1, sorted=order, outputs=4) for order in (0, 1)),
    # Products and losses.
    case("MatMul", X, Const(floats(4, 5))),
    case("MatMul", floats(3), X),
    case("MatMul", X, floats(4)),
    case("MatMul", floats(4), floats(4)),
    case("MatMul", floats(5, 1, 2, 3), X),
    case("MatMul", integers(2, 3, dtype=np.int32), integers(3, 2, dtype=np.int32)),
    case("Gemm", floats(3, 2), *consts(floats(4, 3), floats(4)), alpha=0.5, beta=2.0, transA=1, transB=1),
    case("Gemm", floats(2, 3), floats(3, 4), floats(2, 1)),
    case("Gemm", floats(2, 3), Const(floats(3, 4))),
    case("Einsum", X, floats(4, 5), equation="...k, kj"),
    case("Einsum", floats(2, 3), floats(3, 4), floats(4, 2), equation="ij,jk,kl->li"),
    case("Einsum", X, equation="ijk->kj"),
    case("Einsum", X, Const(floats(1, 4, 2)), equation="bij,bjk->bik"),
    case("Det", floats(2, 3, 3), dynamic=[0]),
    *(
        case(op, X, LABELS, Const(floats(3, low=0.5)), reduction=how, ignore_index=1)
        for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for how in ("none", "sum", "mean")
    ),
    case("SoftmaxCrossEntropyLoss", X, LABELS, outputs=2),
    case(
        "TfIdfVectorizer",
        integers(2, 9, low=0, high=3),
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=2,
        pool_int64s=[0, 2, 1, 2, 0, 0],
        ngram_counts=[0, 2],
        ngram_indexes=[0, 1, 2, 3],
        weights=[0.5, 1.0, 2.0, 3.0],
    ),
]


@pytest.mark.parametrize(("op", "operands", "settings"), CASES)
def test_op(op, operands, settings):
    everything = {f"x{index}": True for index in range(len(operands))}
    for dynamic in ((), settings.get("dynamic", everything)):
        assert_node(op, operands, **settings | {"dynamic": dynamic})


def model(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> main {text}')


def test_sizes_are_followed_through_pytorchs_expand():
    expanding = model("""(float[N, T, 8] x, float[1, 1, 8] token) => (y)
        <int64[1] zero = {0}, int64[2] rest = {-1, -1}, int64 minus = {-1}, int64[3] heads = {0, -1, 4}> {
        shape = Shape(x)
        batch = Gather(shape, zero)
        wanted = Concat<axis = 0>(batch, rest)
        length = Shape(wanted)
        ones = ConstantOfShape<value = int64[1] {1}>(length)
        sentinels = Mul(ones, minus)
        is_kept = Equal(wanted, sentinels)
        sizes = Where(is_kept, ones, wanted)
        tokens = Expand(token, sizes)
        joined = Concat<axis = 1>(tokens, x)
        y = Reshape(joined, heads)
    }""")
    source = imported(expanding).entries[0]
    batch, length, _ = source.arguments[0].shape
    assert source.body.results[0].shape == (batch, 2 * length + 2, 4)
    module = assert_model(expanding, {"x": floats(2, 3, 8), "token": floats(1, 1, 8)})
    assert not {"equal", "select", "select_v2", "cast"} & set(op_names(module))


@pytest.mark.parametrize(("indices", "wraps"), [("ArgMax(x)", False), ("Cast<to = 7>(x)", True)])
def test_only_indices_that_may_be_negative_are_wrapped(indices, wraps):
    lookup = model(f"(float[3, 2] x, float[3, 4] table) => (y) {{ i = {indices} y = Gather(table, i) }}")
    module = assert_model(lookup, {"x": floats(3, 2), "table": floats(3, 4)})
    assert ("less" in op_names(module)) == wraps


@pytest.mark.parametrize(
    ("op", "operands", "settings", "mean", "deviation"),
    [
        ("RandomUniform", [], {"shape": [40_000], "low": 2.0, "high": 5.0}, 3.5, 0.75**0.5),
        ("RandomNormal", [], {"shape": [40_000], "mean": -1.0, "scale": 3.0, "seed": 0.0}, -1, 3),
        ("RandomUniformLike", [np.zeros(40_000, np.float32)], {}, 0.5, 12**-0.5),
        ("RandomNormalLike", [np.zeros(40_000, np.int32)], {"dtype": TensorProto.FLOAT, "dynamic": True}, 0, 1),
        ("Bernoulli", [np.full(40_000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Multinomial", [np.log(np.float32([[0.2, 0.8]]))], {"sample_size": 40_000}, 0.8, 0.4),
        ("Dropout", [np.ones(40_000, np.float32), Const(0.2), Const(True)], {}, 1, 0.5),
    ],
)
def test_random_numbers_have_their_distribution(op, operands, settings, mean, deviation):
    source, inputs = node_model(op, operands, **settings)
    interpreted = Interpreter(imported(source)).run(inputs)["y0"]
    for drawn in (interpreted, run_in_litert(converted(imported(source)), *inputs.values())[0]):
        assert drawn.size == 40_000
        assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), abs=deviation / 25)  # 8 standard errors.


@pytest.mark.parametrize(("reduction", "root"), [("ReduceMean", "rsqrt"), ("ReduceSum", "sqrt")])
def test_only_the_division_of_a_layer_norm_becomes_a_product(reduction, root):
    norm = model(f"""(float[2, 8] x) => (y) <int64[1] last = {{-1}}, float epsilon = {{0.001}}> {{
        squares = Mul(x, x) variance = {reduction}(squares, last) padded = Add(variance, epsilon)
        deviation = Sqrt(padded) y = Div(x, deviation)
    }}""")
    assert root in op_names(assert_model(norm, {"x": floats(2, 8)}))
