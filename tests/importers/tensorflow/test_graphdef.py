"""GraphDefs written by hand, so these need no TensorFlow."""

import random

import numpy as np
import pytest

from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.formats.tensorflow import protos
from litesmith.importers import InputSpec, Selection, load
from litesmith.ir import dtypes
from litesmith.ir.builtin import UnknownOp
from litesmith.runtime.interpreter import Interpreter
from support.paths import ROOT

DEBUG_INFO = ROOT.parent / "shared/mlir/tests/debuginfo"
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def node(name, op, *inputs, attrs=FLOAT):
    listed = " ".join(f'input: "{each}"' for each in inputs)
    return f'node {{ name: "{name}" op: "{op}" {listed} {attrs} }}\n'


def shape(*sizes):
    return "{ " + " ".join(f"dim {{ size: {size} }}" for size in sizes) + " }"


def placeholder(name, *sizes):
    attrs = (
        f'attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} attr {{ key: "shape" value {{ shape {shape(*sizes)} }} }}'
    )
    return node(name, "Placeholder", attrs=attrs)


def constant(name, values, *sizes, dtype="DT_FLOAT"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {shape(*sizes)} {values} }}"
    return node(name, "Const", attrs=f'attr {{ key: "value" value {{ {tensor} }} }}')


# Out of order, as a file may be: y = relu(x * w), and z = -other.
GRAPH = (
    node("y", "Relu", "product")
    + node("product", "Mul", "x", "w/read")
    + placeholder("x", -1, 3)
    + constant("w", "float_val: [1, -2]", 3)
    + node("w/read", "Identity", "w")
    + placeholder("other", 2)
    + node("z", "Neg", "other")
)


@pytest.fixture
def imported(tmp_path):
    def read(text, inputs=(), outputs=(), binary=False):
        path = tmp_path / "model"
        path.write_bytes(protos.parse_text("GraphDef", text).SerializeToString() if binary else text.encode())
        return load(path, Selection(inputs, outputs))

    return read


def boundary(module):
    (entry,) = module.entries
    return dict(
        zip(entry.input_names, (value.type.sizes for value in entry.arguments), strict=True)
    ), entry.output_names


@pytest.mark.parametrize("binary", [False, True])
def test_inputs_and_outputs_are_guessed_in_the_order_of_the_file(imported, binary):
    module = imported(GRAPH, binary=binary)
    assert boundary(module) == ({"x": (-1, 3), "other": (2,)}, ["y", "z"])
    outputs = Interpreter(module).run({"x": [[1, -1, 1]], "other": [1, 2]})
    assert outputs["y"].tolist() == [[1, 2, 0]]  # The short list repeats its last value.


def test_saving_and_logging_are_no_outputs(imported):
    extras = node("summary", "ScalarSummary", "w", "product") + node("save/x", "Neg", "x") + node("twice", "Neg", "w")
    assert boundary(imported(GRAPH + extras))[1] == ["y", "z"]


def test_an_output_drops_what_it_does_not_need(imported):
    assert boundary(imported(GRAPH, outputs=["product:0"])) == ({"x": (-1, 3)}, ["product"])


def test_an_inner_input_has_its_old_shape_or_the_given_one(imported):
    assert boundary(imported(GRAPH, [InputSpec("product")])) == ({"product": (-1, 3)}, ["y"])
    module = imported(GRAPH, [InputSpec("product", (5,))])
    assert module.entries[0].body.results[0].shape == (5,)


def test_what_lies_behind_a_cut_is_never_looked_at(imported):
    broken = node("product", "Mul", "missing") + node("y", "Relu", "product")
    assert boundary(imported(broken, [InputSpec("product", (2,))])) == ({"product": (2,)}, ["y"])


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([], ["prodcut"], "no tensor named 'prodcut'(.|\n)*'product'"),
        ([InputSpec("nothing")], [], "no tensor named 'nothing'"),
        ([InputSpec("x", None, dtypes.I32)], [], "is of type float32"),
        ([InputSpec("product:3", (1,))], [], "has no output 3"),
    ],
)
def test_a_wrong_selection_is_a_usage_error(imported, inputs, outputs, message):
    with pytest.raises(UsageError, match=message):
        imported(GRAPH, inputs, outputs)


def test_assertions_are_dropped_with_all_that_only_they_need(imported):
    check = node("finite", "IsFinite", "x") + node("check", "Assert", "finite", attrs="")
    module = imported(placeholder("x", 2) + check + node("y", "Neg", "x", "^check"))
    assert [op.name for op in module.entries[0].body] == ["tf.Neg", "func.return"]


def test_an_unknown_op_is_kept_with_its_results(imported):
    module = imported(placeholder("x", 2) + node("c", "MyOp", "x") + node("y", "AddV2", "c", "c:1"))
    (unknown,) = (op for op in module.walk() if isinstance(op, UnknownOp))
    assert (unknown.name, [result.dtype for result in unknown.results]) == ("tf.MyOp", [dtypes.F32] * 2)


def test_all_invalid_nodes_are_reported_at_once(imported):
    text = placeholder("a", 2) + placeholder("b", 3) + node("sum", "AddV2", "a", "b") + node("lone", "Mul", "a")
    with pytest.raises(ConversionError) as caught:
        imported(text)
    assert [problem.at.name for problem in caught.value.problems] == ["sum", "lone"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (node("y", "Neg", "x"), "refers to the node 'x'"),
        (node("a", "Neg", "b") + node("b", "Neg", "a") + node("y", "Neg", "a"), "depends on itself"),
        (placeholder("x", 1) * 2, "two nodes have this name"),
        (placeholder("x", 1) + node("y", "Neg", "x:1"), "output 1 of the node 'x'"),
        (placeholder("x", 1) + node("y", "Neg", "x", attrs=""), "attribute 'T' is missing"),
        (constant("c", 'tensor_content: "abc"', 2) + node("y", "Neg", "c"), "holds 3 bytes"),
        (placeholder("x", 1), "no node that looks like an output"),
        (placeholder("v", 1).replace("Placeholder", "VariableV2") + node("y", "Neg", "v"), "no stored value"),
        (placeholder("x") + node("y", "MatMul", "x", "x"), "if the input 'x' is no scalar"),
        ("node { name: ", "no valid GraphDef in text form"),
    ],
)
def test_a_broken_graph_gets_one_clear_message(imported, text, message):
    with pytest.raises(ConversionError, match=message):
        imported(text)


def test_a_function_that_calls_itself_is_refused(imported):
    signature = 'name: "f" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT }'
    body = 'node_def { name: "again" op: "f" input: "a" } ret { key: "b" value: "again:b:0" }'
    with pytest.raises(ConversionError, match="calls itself"):
        imported(
            placeholder("x", 1)
            + node("y", "f", "x")
            + f"library {{ function {{ signature {{ {signature} }} {body} }} }}"
        )


def test_a_function_does_not_hide_the_op_of_its_name(imported):
    signature = 'name: "If" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT }'
    library = f'library {{ function {{ signature {{ {signature} }} ret {{ key: "b" value: "a" }} }} }}'
    branches = " ".join(f'attr {{ key: "{key}_branch" value {{ func {{ name: "If" }} }} }}' for key in ("then", "else"))
    condition = constant("c", "bool_val: true", dtype="DT_BOOL")
    module = imported(
        placeholder("x", 1) + condition + node("y", "If", "c", "x", attrs=branches) + library, outputs=["y"]
    )
    (function,) = module.entries
    assert function.body.results == function.body.arguments


def test_a_long_chain_needs_no_recursion(imported):
    chain = "".join(node(f"n{i + 1}", "Neg", f"n{i}") for i in range(1500))
    assert boundary(imported(placeholder("n0", 1) + chain, binary=True))[1] == ["n1500"]


@pytest.mark.parametrize("field", ["tensor_content", "float_val"])
def test_large_weights_stay_in_the_file(tmp_path, field):
    weights = np.arange(10_000, dtype=np.float32)
    graph = protos.parse_text("GraphDef", constant("w", "", 10_000) + node("y", "Neg", "w"))
    graph.node[0].attr[0].value.tensor.MergeFrom(
        protos.new("TensorProto", **{field: weights.tobytes() if field == "tensor_content" else weights})
    )
    (tmp_path / "model").write_bytes(graph.SerializeToString())
    dense = load(tmp_path / "model").entries[0].body.first.value
    assert dense.cost > 0
    np.testing.assert_array_equal(dense.array(), weights)
    np.testing.assert_array_equal(np.concatenate(list(dense.pieces())), weights)


def test_a_damaged_file_never_ends_in_a_traceback(tmp_path):
    data, chance = protos.parse_text("GraphDef", GRAPH).SerializeToString(), random.Random(0)
    refused = 0
    for _ in range(400):
        damaged = bytearray(data[: chance.choice([len(data), chance.randrange(len(data))]) or 1])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        (tmp_path / "model").write_bytes(damaged)
        try:
            load(tmp_path / "model")
        except LitesmithError:
            refused += 1
    assert refused > 200


@pytest.mark.skipif(not DEBUG_INFO.is_dir(), reason="needs the shared MLIR files")
def test_an_error_is_reported_at_the_source_line_with_its_callers():
    (graph,) = DEBUG_INFO.glob("*.pbtxt")
    output = "MobilenetV1/MobilenetV1/Conv2d_0/BatchNorm/FusedBatchNorm"
    with pytest.raises(ConversionError) as caught:
        load(graph, Selection(outputs=[output], debug_info=f"{graph}.debug"))
    wanted = [line.removeprefix("# CHECK: ") for line in graph.read_text().splitlines() if line.startswith("# CHECK")]
    assert [line for line in str(caught.value).splitlines() if not line.startswith(" ")] == wanted


@pytest.mark.parametrize(
    ("selector", "branches", "message"),
    [
        (constant("i", "int_val: 0", dtype="DT_INT32"), "i: 3", "calls the function 3"),
        (constant("i", "float_val: nan"), 'list { func { name: "f" } }', "no integer"),
    ],
)
def test_a_case_with_a_wrong_index_or_wrong_branches(imported, selector, branches, message):
    case = node("y", "Case", "i", attrs=f'attr {{ key: "branches" value {{ {branches} }} }}')
    with pytest.raises(ConversionError, match=message):
        imported(selector + case + 'library { function { signature { name: "f" } } }', outputs=["y"])


@pytest.mark.parametrize("ending", ["", ":0"])
def test_a_signatures_keys_may_be_spelled_like_tensors(tmp_path, ending):
    """The output's key is the name of another node, which must not be taken for it."""
    info = 'key: "{}" value {{ name: "{}" dtype: DT_FLOAT tensor_shape {} }}'.format
    sides = f"inputs {{ {info('x:0', 'x:0', shape(-1, 3))} }} outputs {{ {info('product:0', 'y:0', shape(-1, 3))} }}"
    meta = f'graph_def {{ {GRAPH} }} signature_def {{ key: "serving_default" value {{ {sides} }} }}'
    (tmp_path / "saved_model.pbtxt").write_text(f"meta_graphs {{ {meta} }}")
    for outputs in ([], [f"product{ending}"]):
        module = load(tmp_path, Selection([InputSpec(f"x{ending}", (1, 3))], outputs))
        assert module.entries[0].arguments[0].shape == (1, 3)
        assert Interpreter(module).run({"x:0": np.ones((1, 3), np.float32)})["product:0"].tolist() == [[1, 0, 0]]
