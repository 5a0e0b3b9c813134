"""The tf-level passes against upstream's own on the same text, and what they make run by TensorFlow."""

import io
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import litesmith
from litesmith.dialects.tf import Conv2D, TfBuilder, fused, window_gradients
from litesmith.exporters.tensorflow.graphdef import write_graphdef
from litesmith.ir import Block, Function, Module, Patterns, Return, Type, dtypes, rewrite
from litesmith.ir.cloning import clone
from litesmith.ir.text import parse, print_module
from litesmith.passes.optimize.layout import assignment, space_to_depth
from litesmith.passes.upstream import kernel_fusion, standard_pipeline
from litesmith.passes.upstream.tpu_space_to_depth import space_to_depth_on_host
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.equivalence import Equivalence, compare_function
from litesmith.verify.inputs import generate_inputs
from support.paths import SHARED

HERE = Path(__file__).parent
UPSTREAM = SHARED / "mlir/tensorflow/compiler/mlir/tensorflow/tests"

TO_NHWC, TO_NCHW = {"force_data_format": "NHWC"}, {"force_data_format": "NCHW"}
RUNS = [
    (
        assignment.assign_layout.with_options(**TO_NCHW),
        "layout_assignment",
        "layout_optimization_layout_assignment_to_nchw",
    ),
    (
        assignment.assign_layout.with_options(**TO_NHWC),
        "layout_optimization",
        "layout_optimization_layout_assignment_to_nhwc",
    ),
    (assignment.assign_layout, "layout_by_device", "layout_optimization_layout_assignment_gpu_cc_70"),
    (
        assignment.move_transposes.with_options(direction="begin"),
        "move_transposes",
        "layout_optimization_move_transposes_begin",
    ),
    (
        assignment.move_transposes.with_options(direction="end"),
        "move_transposes",
        "layout_optimization_move_transposes_end",
    ),
    (assignment.optimize_layout.with_options(**TO_NHWC), "layout_optimization", "layout_optimization_to_nhwc"),
    (assignment.optimize_layout.with_options(**TO_NCHW), "move_transposes", "layout_optimization_to_nchw"),
    (kernel_fusion.fuse_contractions, "fused_kernel_matcher", "fused_kernel_matcher"),
    (kernel_fusion.fuse_batch_norms, "gpu_op_fusion", "gpu_fusion"),
    (standard_pipeline.optimize_tf, "optimize", None),
]
FILES = [
    (each, folder / f"{name}.mlir")
    for each, *names in RUNS
    for folder, name in zip((HERE, UPSTREAM), names, strict=True)
    if name
]

DIFFERENCES = {
    "after_a_difference": "upstream moves no transpose past Sub",
    "into_a_mean_of_one_axis": "upstream drops a transpose that is needed",
    "stays_forced": "upstream folds the pool back out of the forced format",
    "side_input_broadcasts": "upstream fuses a side input that the kernel cannot broadcast",
    "would_overflow": "upstream folds the filter to infinity",
    "channels_first": "upstream scales only NHWC convolutions",
}
"""Functions that we treat differently on purpose, and why."""


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def outline(function):
    """The ops that do the work, with what the passes decide about them; and the number of transposes."""
    ops = [op for op in function.walk() if op.operands and op.name != "tf.DataFormatVecPermute"]
    decided = {"data_format": "NHWC", "strides": None, "ksize": None, "fused_ops": None, "activation_mode": "Identity"}
    work = Counter(
        (op.name, len(op.operands), *(op.attrs.get(name, default) for name, default in decided.items()))
        for op in ops
        if op.name != "tf.Transpose"
    )
    return work, len(ops) - work.total()


@pytest.mark.slow
@pytest.mark.parametrize(("each", "path"), FILES, ids=[f"{each.name}-{path.stem}" for each, path in FILES])
def test_pass_does_what_upstreams_does(tf, each, path):
    if not path.exists():
        pytest.skip("the shared files are absent")
    options = " ".join(f"{name.replace('_', '-')}={value}" for name, value in each.options)
    differing = {}
    for text in path.read_text().split("// -----\n\n"):
        if "upstream cannot run" in text:
            continue
        theirs = parse(
            tf.mlir.experimental.run_pass_pipeline(text, f"func.func({each.name}{{{options}}}),cse"), "theirs"
        )
        ours = parse(text, path.name)
        each(ours)
        rewrite(ours, Patterns(), folding=False)  # Upstream's cse drops dead ops too.
        tf.mlir.experimental.run_pass_pipeline(print_module(ours), "")
        for function in ours.functions:
            (work, transposes), (their_work, their_transposes) = map(
                outline, (function, theirs.function(function.sym_name))
            )
            if work != their_work or transposes > their_transposes:
                differing[function.sym_name] = (work - their_work, their_work - work, transposes, their_transposes)
    assert {name: how for name, how in differing.items() if name not in DIFFERENCES} == {}


def run_in_tensorflow(tf, function, inputs):
    graph_def = io.BytesIO()
    write_graphdef(Module.create([clone(function)]), graph_def)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph_def.getvalue()), name="")
        return session.run([f"{name}:0" for name in function.output_names], {f"{k}:0": v for k, v in inputs.items()})


def assert_close(got, wanted):
    for have, want in zip(got, wanted, strict=True):
        np.testing.assert_allclose(have, want, rtol=0, atol=1e-4 * np.abs(want).max())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("each", "file", "names"),
    [
        (kernel_fusion.fuse_contractions, "fused_kernel_matcher", "convolution product biased_result_is_needed_too"),
        (standard_pipeline.optimize_tf, "optimize", "per_channel"),
        (
            space_to_depth.space_to_depth,
            "space_to_depth",
            "padded_by_three not_padded lopsided_with_a_gradient same_padding",
        ),
        (
            assignment.move_transposes.with_options(direction="end"),
            "move_transposes",
            "before_a_sum into_a_mean_of_one_axis",
        ),
    ],
    ids=["fusion", "scale", "space-to-depth", "transposes"],
)
def test_tensorflow_computes_the_same_after(tf, each, file, names):
    before = parse((HERE / f"{file}.mlir").read_text(), file)
    after = clone(before)
    each(after)
    for name in names.split():
        inputs = generate_inputs(before.function(name))
        wanted = run_in_tensorflow(tf, before.function(name), inputs)
        assert_close(run_in_tensorflow(tf, after.function(name), inputs), wanted)
        assert_close(Interpreter(after).call(after.function(name), list(inputs.values())), wanted)


@pytest.mark.slow
def test_tensorflow_runs_a_channels_first_model_once_it_is_channels_last(tf):
    module = parse((HERE / "layout_optimization.mlir").read_text(), "layout")
    assignment.optimize_layout(module, **TO_NHWC)
    inputs = generate_inputs(module.function("stem"))
    x, w, v = inputs.values()
    y = tf.nn.conv2d(tf.pad(x, [[0, 0], [3, 3], [3, 3], [0, 0]]), w, 2, "VALID")
    y = tf.nn.max_pool2d(tf.nn.relu(tf.nn.batch_normalization(y, v, 2.0, v, v, 1e-4)), 3, 2, "SAME")
    assert_close(run_in_tensorflow(tf, module.function("stem"), inputs), [tf.reduce_mean(y, [1, 2])])


def built(build, *shapes, dtype=dtypes.F32):
    b = TfBuilder(Block(Type(dtype, shape) for shape in shapes))
    b.create(Return, [build(b, *b.block.arguments)])
    return Module.create([Function.create("main", b.block)])


@pytest.mark.slow
@pytest.mark.parametrize("depth", [4, 2], ids=["plain", "grouped"])
def test_filter_gradient_is_tensorflows(tf, depth):
    attrs = {"strides": (1, 2, 1, 1), "padding": "SAME"}
    module = built(
        lambda b, x, dy: b.op(window_gradients.Conv2DBackpropFilter, x, b.ints([3, 2, depth, 6]), dy, **attrs),
        (2, 6, 5, 4),
        (2, 3, 5, 6),
    )
    x, dy = generate_inputs(module.entries[0]).values()
    pairs = zip(np.split(x, 4 // depth, -1), np.split(dy, 4 // depth, -1), strict=True)
    sizes = [3, 2, depth, 6 * depth // 4]
    parts = [tf.raw_ops.Conv2DBackpropFilter(input=a, filter_sizes=sizes, out_backprop=g, **attrs) for a, g in pairs]
    assert_close(Interpreter(module).call(module.entries[0], [x, dy]), [np.concatenate(parts, -1)])


@pytest.mark.parametrize(
    ("total", "side", "activation", "wanted"),
    [(37, [], ["Relu"], 20), (39, [], [], 22), (-37, [], ["Relu"], 0), (127, [120], [], 127), (-37, [-4], [], -20)],
)
def test_int8_convolution_rounds_half_to_even_and_clamps(total, side, activation, wanted):
    """The scale is 0.5, the bias 2, and the side input's scale 1."""
    op = fused.FusedConv2D(attrs={"strides": (1, 1, 1, 1), "padding": "SAME", "fused_ops": ("BiasAdd", *activation)})
    x, filter = np.full((1, 1, 1, 1), total, np.int8), np.ones((1, 1, 1, 1), np.int8)
    assert op.evaluate(x, filter, np.float32([2]), np.int8(side), np.float32(0.5), np.float32(1)).item() == wanted


@pytest.mark.parametrize(("block", "kernel"), list(itertools.product((2, 3), (1, 2, 5))))
def test_space_to_depth_keeps_the_numbers_under_any_padding(block, kernel):
    for low, high in itertools.product(range(4), range(3)):
        attrs = {
            "strides": (1, block, block, 1),
            "padding": "EXPLICIT",
            "explicit_paddings": (0, 0, low, high, high, low, 0, 0),
        }
        before = built(lambda b, x, w, attrs=attrs: b.op(Conv2D, x, w, **attrs), (1, 6, 12, 2), (kernel, 3, 2, 2))
        after = clone(before)
        space_to_depth.space_to_depth(after)
        assert compare_function(before, after, "main").verdict is Equivalence.SAME


def test_cluster_computes_the_same_with_its_input_shuffled_on_the_host():
    before = parse((HERE / "tpu_space_to_depth.mlir").read_text(), "tpu")
    after = clone(before)
    space_to_depth_on_host(after)
    as_calls = [
        parse(
            print_module(module).replace("tf_device.cluster_func", "func.call").replace("{func =", "{callee ="), "calls"
        )
        for module in (before, after)
    ]
    assert compare_function(*as_calls, "host").verdict is Equivalence.SAME


@pytest.mark.parametrize(
    ("file", "name", "options", "wanted"),
    [
        ("space_to_depth", "same_padding", {"space_to_depth": True}, "SPACE_TO_DEPTH"),
        ("unfuse", "gelu", {}, "GELU"),
        ("unfuse", "int8_with_side_input", {}, "CONV_2D"),
    ],
)
def test_convert_makes_use_of_it(file, name, options, wanted):
    path = HERE / f"{file}.mlir"
    assert wanted in litesmith.convert(path, signatures=[name], require_check=True, **options).report.ops
