"""Each tf op's meaning, shape rule and conversion, against eager TensorFlow."""

import functools
from collections import Counter

import pytest

from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Sym, dtypes, op_class
from litesmith.ir.inference import infer_block
from litesmith.runtime.interpreter import Interpreter
from litesmith.runtime.litert import LiteRT
from support import oracle
from support.converting import converted, run_in_litert
from support.op_samples import SAMPLES
from support.op_samples.sample import f32, floats, ints, positive
from support.rules import TfGraph, build

pytestmark = pytest.mark.slow

_seen = Counter()
BY_ID = {f"{sample.op}-{_seen.update([sample.op]) or _seen[sample.op]}": sample for sample in SAMPLES}
SIZED_BY_DATA = """
    Where Unique UniqueWithCounts ListDiff DynamicPartition DynamicStitch ParallelDynamicStitch Fill Empty
    UniqueV2 UniqueWithCountsV2 SparseFillEmptyRows CTCGreedyDecoder RaggedTensorToTensor
    SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2
    BroadcastGradientArgs StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2
    CTCBeamSearchDecoder RaggedRange RaggedGather RaggedFillEmptyRows SparseSlice SparseSplit SparseAdd
    SparseSparseMaximum SparseSparseMinimum SparseReduceSumSparse SparseReduceMaxSparse
    DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation SparseToDense
    Range LinSpace TopKV2 Bincount ResizeBicubic ResizeArea UnsortedSegmentSum Reshape NonMaxSuppression
    NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 SegmentSum SegmentMean SegmentMax
    SegmentMin SegmentProd SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def graph_of(tmp_path_factory):
    pytest.importorskip("tensorflow")
    folder = tmp_path_factory.mktemp("graphs")
    return functools.cache(lambda id, dynamic: oracle.write_graph(BY_ID[id], dynamic, folder / f"{id}-{dynamic}.pb"))


@pytest.fixture(scope="module")
def runtime():
    with LiteRT() as runtime:
        yield runtime


@functools.cache
def expected(id):
    return oracle.expected(BY_ID[id])


def size_at_run_time(dim, sizes):
    """None where it depends on something other than the inputs' sizes."""
    if not isinstance(dim, Sym):
        return dim
    total = 0
    for monomial, product in dim.terms.items():
        for atom in monomial:
            arguments = [size_at_run_time(argument, sizes) for argument in atom.args]
            if None in arguments or not (arguments or atom in sizes):
                return None
            combine = {"floordiv": lambda a, b: a // b, "min": min}.get(atom.kind, max)
            product *= combine(*arguments) if len(arguments) > 1 else arguments[0] if arguments else sizes[atom]
        total += product
    return total


def inferred_shapes(graph):
    function = graph.load().entries[0]
    for op in function.walk():
        for result in op.results if op.operands else ():
            result.type = result.type.with_shape(None)
    infer_block(function.body)
    sizes = {
        dim.atom: size
        for name, value in zip(function.input_names, function.arguments, strict=True)
        for dim, size in zip(value.shape, graph.inputs[name].shape, strict=True)
        if isinstance(dim, Sym)
    }
    return [tuple(size_at_run_time(dim, sizes) for dim in value.shape) for value in function.body.results]


@pytest.mark.parametrize("id", BY_ID)
def test_meaning_and_shape_rule(id, graph_of):
    sample, graph = BY_ID[id], graph_of(id, "none")
    results = Interpreter(graph.load()).run(graph.inputs)
    for name, want in zip(graph.outputs, expected(id), strict=True):
        oracle.assert_matches(results[name], want, sample.tolerance)
    for dynamic in {"none", sample.dynamic}:
        for shape, want in zip(inferred_shapes(graph_of(id, dynamic)), expected(id), strict=True):
            known = [
                actual if size is None and sample.op in SIZED_BY_DATA else size
                for size, actual in zip(shape, want.shape, strict=True)
            ]
            assert tuple(known) == want.shape, f"with dynamic sizes: {dynamic}"


@pytest.mark.parametrize("id", BY_ID)
def test_conversion(id, graph_of, runtime):
    sample = BY_ID[id]
    for dynamic in dict.fromkeys(("none", sample.dynamic)):
        graph = graph_of(id, dynamic)
        module = converted(graph.load())
        runtime.load(tflite_bytes(module))
        results = runtime.run({name: graph.inputs[name] for name in module.entries[0].input_names})
        for name, want in zip(graph.outputs, expected(id), strict=True):
            oracle.assert_matches(results[name], want, sample.tolerance)


def test_batch_norm_that_tensorflow_no_longer_runs():
    tf = pytest.importorskip("tensorflow")
    x, *vectors = floats(2, 3, 3, 4), floats(4), positive(4), floats(4), floats(4)
    attrs = {"variance_epsilon": 0.01, "scale_after_normalization": True}
    want = tf.nn.batch_norm_with_global_normalization(x, *vectors, **attrs).numpy()
    kind = op_class("tf.BatchNormWithGlobalNormalization")
    assert_both_match(lambda g: g.op(kind, g.input(*x.shape), *map(g.constant, vectors), **attrs), x, want)


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
@pytest.mark.parametrize("dtype", [dtypes.QINT8, dtypes.QUINT8, dtypes.QINT16], ids=str)
def test_dequantize(mode, dtype):
    tf = pytest.importorskip("tensorflow")
    x = ints(3, 50, low=dtype.limits[0], high=dtype.limits[1], dtype=dtype.numpy)
    stored = tf.bitcast(x, dtype.name.removeprefix("!tf_type."))
    low, high, axis = (f32(-1.3), f32(2.1), -1) if mode == "MIN_FIRST" else (f32([-1.3, -4, 0]), f32([2.1, 1, 6]), 0)
    want = tf.raw_ops.Dequantize(input=stored, min_range=low, max_range=high, mode=mode, axis=axis).numpy()

    def make(g):
        operands = g.input(*x.shape, dtype=dtype), g.constant(low), g.constant(high)
        return g.op(op_class("tf.Dequantize"), *operands, mode=mode, axis=axis)

    assert_both_match(make, x, want)


def assert_both_match(make, x, want):
    module = build(make, graph=TfGraph)
    oracle.assert_matches(Interpreter(module).call(module.entries[0], [x])[0], want, 2e-6)
    oracle.assert_matches(run_in_litert(converted(module), x)[0], want, 2e-6)
