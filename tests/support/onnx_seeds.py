"""Small ONNX models that between them use every part of the reader, for fuzzing."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

_HEAD = '<ir_version: 9, opset_import: ["": {}, "own": 1, "ai.onnx.ml": 3]>'
_MODELS = {
    18: """main (float[N, 4] x, int64[N] i) => (y, z)
        <int64[2] s = {0, -1}, int64[1] one = {1}, float16[2] h = {1, 2}> {
        a = Gemm<transB = 1, alpha = 0.5>(x, w)
        b = own.Scaled<by = 3.0>(a)
        c, d = Split<axis = 1, num_outputs = 2>(b)
        e = Slice(c, one, one, one)
        f = Concat<axis = -1>(e, d)
        g = Gather(f, i)
        j = Reshape(g, s)
        y, k = TopK(j, one)
        l = Cast<to = 1>(h)
        z = Einsum<equation = "i,j->ij">(l, l)
    }
    <domain: "own", opset_import: ["": 18]>
    Scaled<by>(x) => (y) { c = Constant<value_float: float = @by>() y = Mul(x, c) }""",
    16: """main (float[3, 2] x, int64 n, bool go) => (y, rows, joined) <int64[1] zero = {0}> {
        empty = SequenceEmpty()
        last, full, rows = Loop(n, go, x, empty) <
            body = step (int64 i, bool c, float[3, 2] v, seq(float[3, 2]) s) => (d, u, t, row) {
                d = Identity(c)
                t = SequenceInsert(s, v)
                row = ReduceSum(v, zero)
                u = If(c) <then_branch = a () => (p) { p = Add(v, x) }, else_branch = b () => (q) { q = Neg(v) }>
            }>
        joined = ConcatFromSequence<axis = 0>(full)
        y = Scan(last) <num_scan_inputs = 1, body = each (float[2] r) => (o) { o = Abs(r) }>
    }""",
    9: """main (float[1, 2, 4, 4] x) => (y, z) <float[2, 2, 1, 1] k = {1, 2, 3, 4}> {
        a = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(x, k)
        b = Clip<min = 0.0>(a)
        c = MaxPool<kernel_shape = [2, 2]>(b)
        d = Squeeze<axes = [0]>(c)
        e = Dropout(d)
        f = Flatten(e)
        y = Softmax(f)
        z = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_featureids = [1, 0, 0], nodes_values = [0.5, 0.0, 0.0],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
            target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]>(f)
    }""",
}


def save_seeds(folder):
    """Yields the paths of the models. The first is saved twice: with its weight inside, and beside it."""
    models = [parser.parse_model(_HEAD.format(opset) + text) for opset, text in _MODELS.items()]
    models[0].graph.initializer.append(numpy_helper.from_array(np.ones((1100, 4), np.float32), "w"))
    for index, model in enumerate(models):
        onnx.save(model, path := folder / f"{index}.onnx")
        yield path
    onnx.save(models[0], path := folder / "external.onnx", save_as_external_data=True, location="weights")
    yield path
