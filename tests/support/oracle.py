"""Runs a sample in eager TensorFlow, and writes it as a GraphDef for litesmith to import."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.importers import Selection, load
from support.op_samples.sample import Fixed, Sample

ONLY_IN_XLA = ("ApproxTopK", "XlaDynamicUpdateSlice")


class Graph(NamedTuple):
    path: Path
    inputs: dict[str, np.ndarray]
    outputs: list[str]

    def load(self):
        return load(self.path, Selection(outputs=self.outputs))


def apply(sample: Sample, take_input):
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops
    from tensorflow.python.framework import op_def_registry

    def tensor(operand):
        if isinstance(operand, tuple) and not isinstance(operand, Fixed):
            return [tensor(each) for each in operand]
        if isinstance(operand, np.ndarray):
            return take_input(operand)
        return tf.constant(operand.array if isinstance(operand, Fixed) else operand)

    function = getattr(tf.raw_ops, sample.op, None) or getattr(gen_xla_ops, sample.op)
    arguments = op_def_registry.get(sample.op).input_arg
    names = [
        "axis" if a.name == "reduction_indices" or (a.name, sample.op) == ("dim", "ExpandDims") else a.name
        for a in arguments
    ]
    names = [_RENAMED.get((sample.op, name), name) for name in names]
    results = function(**dict(zip(names, map(tensor, sample.operands), strict=True)), **sample.attrs)
    return tf.nest.flatten(results)[: sample.results]


# Python's wrappers name a few arguments differently from the ops.
_RENAMED = {
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Split", "split_dim"): "axis",
    ("SplitV", "split_dim"): "axis",
    ("Where", "input"): "condition",
}


def _needs_xla(sample: Sample) -> bool:
    if sample.op == "Conv2DBackpropFilter":  # The CPU kernel has neither dilations nor groups.
        x, sizes, _ = sample.operands
        return max(sample.attrs.get("dilations", [1])) > 1 or x.shape[-1] != sizes[-2]
    return sample.op in ONLY_IN_XLA


def expected(sample: Sample) -> list[np.ndarray]:
    import tensorflow as tf

    def run():
        return apply(sample, tf.constant)

    return [np.asarray(result) for result in (tf.function(run, jit_compile=True) if _needs_xla(sample) else run)()]


def write_graph(sample: Sample, dynamic: str, path: Path) -> Graph:
    """`dynamic` says which sizes of the inputs are left open: "all", "batch" or "none"."""
    import tensorflow as tf

    inputs = {}

    def placeholder(array):
        first = next(iter(inputs.values()), array)
        is_batched = dynamic == "batch" and array.ndim > 0 and array.shape[:1] == first.shape[:1]
        shape = [None if dynamic == "all" or (is_batched and not axis) else n for axis, n in enumerate(array.shape)]
        inputs[name := f"x{len(inputs)}"] = array
        return tf.compat.v1.placeholder(array.dtype, shape, name)

    with tf.Graph().as_default() as graph:
        outputs = [tf.identity(result, f"y{index}").op.name for index, result in enumerate(apply(sample, placeholder))]
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return Graph(path, inputs, outputs)


def assert_matches(got: np.ndarray, want: np.ndarray, tolerance: float) -> None:
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
    else:
        peak = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * peak)
