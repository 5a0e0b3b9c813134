"""The executor passes, shape inference and the printer, held against TensorFlow's own passes, parser and runtime."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.dialects.other.executor import Island
from litesmith.driver.opt import Opt, OptOptions
from litesmith.driver.pass_flags import parse_pipeline
from litesmith.ir.text import parse
from litesmith.ir.text.chunks import split_chunks
from support.paths import ROOT
from support.upstream_passes import run_upstream

pytestmark = pytest.mark.slow

TESTS = ROOT / "tests"
T = "tensor<2xf32>"
PIPELINES = (
    "func.func(tf-executor-graph-pruning)",
    "func.func(tf-executor-island-coarsening)",
    "func.func(tf-executor-island-coarsening),tf-executor-break-up-islands",
    "func.func(tf-executor-to-functional-conversion)",
    "func.func(tf-executor-to-functional-conversion,tf-functional-to-executor-conversion)",
    "tf-standard-pipeline",
)


def random_graph(seed):
    dice = random.Random(seed)
    values, lines = ["%x"], []
    for n in range(12):
        control = f"(%c{dice.randrange(n)})" if n and dice.random() < 0.2 else ""
        name, operands = dice.choice([("Sin", 1), ("Cos", 1), ("Tanh", 1), ("Atan2", 2)])
        used = ", ".join(dice.choice(["%x", *values[-4:]]) for _ in range(operands))
        types = ", ".join([T] * operands)
        lines.append(f'%v{n}, %c{n} = tf_executor.island{control} wraps "tf.{name}"({used}) : ({types}) -> {T}')
        values.append(f"%v{n}")
    return f"""func.func @graph(%x: {T}) -> ({T}, {T}) {{
      %r:2 = tf_executor.graph {{ {" ".join(lines)} tf_executor.fetch %v{dice.randrange(11)}, %v11 : {T}, {T} }}
      return %r#0, %r#1 : {T}, {T}
    }}"""


def ours(text, pipeline):
    return Opt(OptOptions(parse_pipeline(pipeline)), print).run(text, "test")


def outline(text):
    """Which ops share an island, and which are in none. Upstream gathers control edges in NoOps."""
    ops = [op for op in parse(text).walk() if op.dialect == "tf" and op.name != "tf.NoOp"]
    islands = {op.parent if isinstance(op.parent, Island) else None for op in ops}
    return Counter(
        (island is None, *sorted(op.name for op in ops if op.parent is island or island is None)) for island in islands
    )


def chunks_of(path):
    return [chunk.text for chunk in split_chunks((TESTS / path).read_text())]


GRAPHS = [*chunks_of("passes/upstream/executor/graphs.mlir"), *map(random_graph, range(12))]
EXECUTOR_JOBS = [(text, pipeline) for text in GRAPHS for pipeline in PIPELINES]
SHAPE_JOBS = [(text, "tf-shape-inference") for text in chunks_of("passes/upstream/shape_inference.mlir")]
SYNTAX_JOBS = [
    (text, "")
    for text in (*chunks_of("ir/text/custom_forms.mlir"), *chunks_of("ir/text/hlo_forms.mlir"))
    if not re.search(r"acme\.|tfl\.|chlo\.", text)  # TensorFlow's parser has not loaded those dialects.
]
JOBS = EXECUTOR_JOBS + SHAPE_JOBS + SYNTAX_JOBS


@pytest.fixture(scope="module")
def results():
    """For each job: our output, upstream's output, and what upstream reads ours as."""
    printed = [ours(*job) for job in JOBS]
    theirs = run_upstream(JOBS + [(text, "") for text in printed])
    return dict(zip(JOBS, zip(printed, theirs, theirs[len(JOBS) :], strict=False), strict=True))


def test_upstream_accepts_all_that_we_print(results):
    assert [reread for _, _, reread in results.values() if reread.startswith("REFUSED")] == []


def test_upstream_reads_what_we_print_as_it_reads_the_source(results):
    for job in SYNTAX_JOBS:
        _, theirs, reread = results[job]
        assert ours(reread, "") == ours(theirs, "")


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_executor_passes_give_upstreams_islands(results, pipeline):
    for text in GRAPHS:
        printed, theirs, _ = results[text, pipeline]
        assert outline(printed) == outline(theirs), f"{printed}\n{theirs}"


def test_inference_knows_at_least_what_upstream_does(results):
    for job in SHAPE_JOBS:
        printed, theirs, _ = results[job]
        for mine, other in zip(*(parse(text).functions[0].body.results for text in (printed, theirs)), strict=True):
            known = zip(mine.type.sizes, other.type.sizes or (), strict=False)
            assert all(size in (-1, ours) for ours, size in known), f"{printed}\n{theirs}"


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-tf-output-arrays=out", "-tf-executor-graph-pruning", "-tf-shape-inference"],
        ["-tf-output-arrays=out", "-tf-input-arrays=x", "-tf-standard-pipeline"],
        ["-tf-output-arrays=out", "-tf-executor-island-coarsening", "-tf-executor-break-up-islands"],
    ],
)
def test_a_graphdef_comes_back_as_one_that_tensorflow_runs(tmp_path, flags):
    tf = pytest.importorskip("tensorflow")
    from tensorflow.python.ops import control_flow_util

    v1 = tf.compat.v1
    clipped = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: tf.minimum(x, 9.0), lambda: -x))
    with tf.Graph().as_default() as graph, pytest.MonkeyPatch.context() as patch:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        with tf.control_dependencies([tf.abs(x)]):
            half = tf.split(clipped(x), 2, axis=1)[1]
        patch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
        _, grown = v1.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2 + half), [0, half])
        tf.identity(v1.cond(tf.reduce_sum(x) > 0, lambda: grown + 1, lambda: grown - 1), name="out")
    assert {"Switch", "NextIteration", "PartitionedCall"} <= {op.type for op in graph.get_operations()}
    (tmp_path / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert main(["opt", str(tmp_path / "in.pb"), *flags, "--print-locations", "-o", str(tmp_path / "text.mlir")]) == 0
    assert main(["opt", str(tmp_path / "text.mlir"), "-o", str(tmp_path / "out.pb")]) == 0
    with tf.Graph().as_default() as copy:
        tf.import_graph_def(v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes()), name="")
    for sample in ([[1, 20], [3, 4]], [[-5, 2]]):
        want, got = (v1.Session(graph=each).run("out:0", {"x:0": sample}) for each in (graph, copy))
        np.testing.assert_array_equal(got, want)


def test_upstreams_text_of_a_saved_model_converts(tmp_path):
    tf = pytest.importorskip("tensorflow")
    from litesmith.importers import load
    from litesmith.runtime.interpreter import Interpreter

    model = tf.Module()
    model.weights = tf.Variable([[1.0, 2.0], [3.0, -4.0]])
    model.apply = tf.function(lambda x: tf.nn.relu(x @ model.weights), input_signature=[tf.TensorSpec([1, 2])])
    tf.saved_model.save(model, tmp_path / "model")
    (tmp_path / "model.mlir").write_text(tf.mlir.experimental.convert_saved_model(str(tmp_path / "model"), "apply"))
    assert main(["convert", str(tmp_path / "model.mlir"), "-o", str(tmp_path / "model.tflite"), "--quiet"]) == 0
    module = load(tmp_path / "model.tflite")
    assert Interpreter(module).call(module.entries[0], [[[1, 1]]])[0].tolist() == [[4, 0]]
