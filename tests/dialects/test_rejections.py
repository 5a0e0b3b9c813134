"""The interpreter rejects operands that TensorFlow rejects, so that the check does not blame the file for them."""

import numpy as np
import pytest

from litesmith.runtime.interpreter import ExecutionError, Interpreter
from support.op_samples import SAMPLES
from support.oracle import apply, write_graph

OPS = """
    AddN BiasAdd CropAndResize Cross DenseBincount DynamicPartition DynamicStitch InTopKV2 NonMaxSuppressionV3 ScatterNd
    SegmentSum Select SparseSegmentSum SparseSoftmaxCrossEntropyWithLogits TensorScatterAdd UnsortedSegmentSum"""


@pytest.mark.slow
@pytest.mark.parametrize("op", OPS.split())
def test_operands_whose_sizes_do_not_fit_together(op, tmp_path):
    tf = pytest.importorskip("tensorflow")
    sample = next(
        sample
        for sample in SAMPLES
        if sample.op == op and sum(np.ndim(x) > 0 for x in sample.operands if isinstance(x, np.ndarray)) != 1
    )
    graph = write_graph(sample, "all", tmp_path / "graph.pb")
    last = [name for name, array in graph.inputs.items() if array.ndim][-1]
    inputs = graph.inputs | {
        last: graph.inputs[last][:1] if len(graph.inputs[last]) > 1 else graph.inputs[last].repeat(2, 0)
    }
    remaining = iter(inputs.values())
    with pytest.raises(tf.errors.InvalidArgumentError):
        apply(sample, lambda _: tf.constant(next(remaining)))
    with pytest.raises(ExecutionError):
        Interpreter(graph.load()).run(inputs)
