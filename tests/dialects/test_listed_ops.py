"""The ops that the manual lists beside those with samples convert too, and compute what their source does."""

import re

import numpy as np
import pytest

import litesmith
from litesmith.ir.text import parse
from litesmith.runtime.interpreter import Interpreter
from support import hlo_samples
from support.converting import converted, run_in_litert
from support.end_to_end import assert_same
from support.op_programs import PROGRAMS, weights


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_tensorflow_program(name, tmp_path):
    tf = pytest.importorskip("tensorflow")
    from ai_edge_litert.interpreter import Interpreter as LiteRT
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    make, ops, is_random = PROGRAMS[name]
    run = make(tf, module := tf.Module())
    signature = tf.function(
        lambda x: {f"y{n}": y for n, y in enumerate(run(x))}, [tf.TensorSpec([2, 4], name="x")], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path), signature)
    graph = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert not set(ops) - {node.op for node in nodes}

    runner = LiteRT(model_content=bytes(litesmith.convert(tmp_path, verify=False))).get_signature_runner()
    for x in (weights(2, 4), -weights(2, 4)):  # The second call sees the state that the first has left.
        got, wanted = runner(x=x), {key: value.numpy() for key, value in signature(x).items()}
        if is_random:
            got, wanted = ({key: np.zeros_like(value) for key, value in each.items()} for each in (got, wanted))
        assert_same([got[key] for key in wanted], wanted.values(), list(wanted))


@pytest.mark.parametrize("op", hlo_samples.OPS)
def test_stablehlo_op(op):
    text = hlo_samples.text_of(op)
    assert re.search(rf"stablehlo\.{op}\b", text)
    module = parse(text, "")
    wanted = Interpreter(module).call(module.entries[0], hlo_samples.INPUTS)
    assert_same(run_in_litert(converted(module), *hlo_samples.INPUTS), wanted)


@pytest.mark.slow
def test_seeded_classes_of_several_rows_are_not_checked_against_tensorflows_threads():
    tf = pytest.importorskip("tensorflow")
    draw = tf.function(lambda x: tf.random.stateless_categorical(x, 3, [1, 2]), [tf.TensorSpec([16, 2000])])
    check = litesmith.convert(draw).report.check
    assert check.status == "passed"
    assert "TensorFlow" not in check.reference
