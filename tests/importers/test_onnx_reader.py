"""What the ONNX reader makes of a file: its boundary, its weights, its functions, and its refusals."""

import importlib.util
import shutil

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import litesmith
from litesmith.errors import ConversionError, UsageError
from litesmith.importers import InputSpec, Selection, load
from litesmith.ir import text
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted
from support.onnx_models import (
    Const,
    assert_model,
    assert_node,
    floats,
    imported,
    model_of,
    node_model,
    op_names,
    run_in_reference,
)
from support.onnx_seeds import save_seeds

WEIGHT = floats(80, 70)


def model(body, opset=18, others=""):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]> main {body} {others}')


def dense_layer():
    return node_model("MatMul", [floats(2, 80), Const(WEIGHT)])[0]


def constant_in(module):
    return next(op.result.constant for op in module.walk() if op.results and op.result.constant is not None)


def refusal(source, *selection):
    with pytest.raises(ConversionError) as raised:
        converted(imported(source, *selection))
    return str(raised.value)


# Inputs and outputs.


def test_names_order_and_types_are_kept():
    source = model("""(int64[2] z, uint8[2] unused, float[2] a, float[2] w) => (second, first, a, w)
        <float[2] w = {1, 2}> { first = Neg(z) second = Add(a, w) }""")
    source.graph.input[0].name = source.graph.node[0].input[0] = "ids/z:0"
    inputs = {"ids/z:0": np.array([1 << 40, 2]), "unused": np.zeros(2, np.uint8), "a": floats(2)}
    entry = assert_model(source, inputs).entries[0]
    assert (entry.input_names, entry.output_names) == (list(inputs), ["second", "first", "a", "w"])


def sizes_of(shapes, *specs):
    source = model(f"({shapes}) => (y) {{ y = Neg(a) }}")
    return [value.shape for value in imported(source, Selection(specs)).entries[0].arguments]


def test_dimensions_of_one_name_are_one_size():
    (batch, length), (other_batch, other_length, anonymous) = sizes_of("float[N, T] a, float[N, S, ?] b")
    assert batch == other_batch and len({batch, length, other_length, anonymous}) == 4


def test_a_name_that_one_shape_repeats_is_a_placeholder():
    (first, second), (third,) = sizes_of("float[D, D] a, float[D] b")
    assert len({first, second, third}) == 3


def test_a_given_size_holds_wherever_its_name_is():
    (batch, length), other = sizes_of("float[N, T] a, float[T, N] b", InputSpec("a", (-1, 7)))
    assert length == other[0] == 7
    assert batch != other[1], "a size that is given as dynamic is its own"
    assert sizes_of("float[N] a, float[N] b", InputSpec("a", (3,)), InputSpec("b", (1,))) == [(3,), (1,)]


def test_stale_declared_shapes_are_ignored():
    source = model("(float[2, 3] x) => (float[1, 3] y) <float[1, 3] t> { t = Neg(x) y = Abs(t) }")
    assert imported(source).entries[0].body.results[0].shape == (2, 3)


def test_nodes_out_of_order():
    source = model("(float[2] x) => (y) { y = Add(b, a) b = Exp(a) a = Neg(x) }")
    assert_model(source, {"x": floats(2)})


# Weights.


@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("count", [5, 20_001])
@pytest.mark.parametrize(
    "dtype",
    [
        *(np.float32, np.float64, np.float16, np.complex64, np.bool_, np.int8, np.uint16, np.int64, np.uint64),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2),
    ],
)
def test_every_way_to_store_a_tensor(dtype, count, is_raw):
    array = (np.arange(count) % 11 - 5).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = numpy_helper.from_array(array, "w") if is_raw else helper.make_tensor("w", kind, [count], array)
    source = model_of([], {}, ["w"])
    source.graph.initializer.append(tensor)
    found = constant_in(imported(source)).array()
    np.testing.assert_array_equal(found, array.astype(found.dtype))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    source = model_of([], {}, ["w"])
    parts = numpy_helper.from_array(np.float32([3, 4]), "w"), numpy_helper.from_array(np.array(indices))
    source.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert constant_in(imported(source)).array().tolist() == [[0, 3, 0], [0, 0, 4]]


@pytest.mark.parametrize("place", ["initializer", "node"])
def test_large_weights_stay_in_the_file(place, tmp_path):
    source = dense_layer()
    if place == "node":
        source.graph.node.insert(0, helper.make_node("Constant", [], ["x1"], value=source.graph.initializer.pop()))
    onnx.save(source, path := tmp_path / "model.onnx")
    weight = constant_in(load(path))
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(WEIGHT.tobytes()))
        file.write(np.float32(42).tobytes())
    assert weight.array().flat[0] == 42


def save_with_external_data(folder, location="weights.bin", **entries):
    folder.mkdir(exist_ok=True)
    onnx.save(dense_layer(), path := folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    source = onnx.load(path, load_external_data=False)
    for entry in source.graph.initializer[0].external_data:
        entry.value = {"location": location, **entries}.get(entry.key, entry.value)
    path.write_bytes(source.SerializeToString())
    return path


def test_external_data(tmp_path):
    path = save_with_external_data(tmp_path / "model")
    for given in (path, path.parent, shutil.make_archive(tmp_path / "packed", "zip", path.parent)):
        np.testing.assert_array_equal(constant_in(load(given)).array(), WEIGHT)


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "linked folder"])
def test_external_data_never_leads_outside(way, tmp_path):
    (outside := tmp_path / "other.bin").write_bytes(WEIGHT.tobytes())
    locations = {"relative": "../other.bin", "absolute": str(outside), "link": "link", "linked folder": "up/other.bin"}
    path = save_with_external_data(tmp_path / "model", locations[way])
    (path.parent / "link").symlink_to(outside)
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(ConversionError, match="outside"):
        load(path)


def test_a_model_and_its_data_may_both_be_links_into_a_cache(tmp_path):
    path = save_with_external_data(tmp_path / "blobs")
    (snapshot := tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "1f"), ("weights.bin", "2e")):
        (snapshot / name).symlink_to((path.parent / name).rename(path.parent / blob))
    np.testing.assert_array_equal(constant_in(load(snapshot / "model.onnx")).array(), WEIGHT)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "is missing"),
        ({"offset": "8"}, "is truncated"),
        ({"offset": "-8"}, "makes no sense"),
        ({"length": "12"}, "makes no sense"),
    ],
)
def test_external_data_that_does_not_fit(entries, message, tmp_path):
    with pytest.raises(ConversionError, match=message):
        load(save_with_external_data(tmp_path, **entries))


# Functions.

SCALED = """<domain: "own", opset_import: ["": 18, "own": 1]>
    Scaled<by: float = 2.0>(x, shift) => (y, has_shift) {
        c = Constant<value_float: float = @by>()
        y = Mul(x, c)
        has_shift = OptionalHasElement(shift)
    }
    <domain: "own", opset_import: ["": 18, "own": 1]>
    Twice<factor>(x) => (y) { t = own.Scaled<by: float = @factor>(x) y = own.Scaled(t, x) }"""


def test_local_functions_are_inlined():
    source = model("(float[2] x) => (y, z) { y = own.Twice<factor = 5.0>(x) z = own.Twice(x) }", others=SCALED)
    x = floats(2)
    assert_model(source, {"x": x}, oracle=lambda *_: [x * 10, x * 4])


def test_a_function_that_calls_itself():
    source = model("(float[2] x) => (y) { y = own.F(x) }", others='<domain: "own"> F(x) => (y) { y = own.F(x) }')
    assert "levels of nesting" in refusal(source)


def test_an_op_that_only_its_schema_defines(monkeypatch):
    operands = [floats(3, 4), Const(floats(2, 4, 5)), Const([[0], [1], [1]])]
    assert_node("GroupedMatMul", operands, opset=29, oracle=run_in_reference)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "pip install 'litesmith[onnx]'" in refusal(node_model("GroupedMatMul", operands, opset=29)[0])


def test_a_map_over_a_sequence():
    source = model("""(float[4, 2] x) => (y) {
        rows = SplitToSequence(x)
        mapped = SequenceMap(rows) <body = each (float[1, 2] row) => (float[1, 2] sum) { sum = Add(row, row) }>
        y = ConcatFromSequence<axis = 0>(mapped)
    }""")
    assert_model(source, {"x": floats(4, 2)})


# Refusals.


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("y = Neg<twice = 1>(x)", 18, "Neg cannot be converted: litesmith does not know its attribute 'twice'"),
        ("y = Add<broadcast = 1, axis = 0>(x, x)", 6, "does not know its attribute"),
        ("y = ReduceSum<axes = [0]>(x)", 13, "does not know its attribute 'axes'"),
        ('y = Flatten<axis = "last">(x)', 18, "its attribute 'axis' is of the wrong type"),
        ("y = Dropout(x)", 6, "it meant something else in opset 6"),
        ("y = Neg(x)", 99, "litesmith knows opsets up to"),
        ("y = own.Mystery(x)", 18, "Mystery has no builtin TFLite operator"),
        ("z, y = Neg(x)", 18, "only its first 1 outputs"),
        ('y = Add("", x)', 18, "requires operand #0"),
        ("y = RandomUniform<shape = [1099511627776]>()", 18, "too large for LiteRT"),
        ("y = Not(x)", 18, "is not defined for tensor<2x3xf32>"),
        ("y = Neg(nothing)", 18, "nothing computes the tensor 'nothing'"),
        ("y = Neg(z) z = Neg(y)", 18, "depend on their own outputs"),
        ("y = MatMul(x, x)", 18, "cannot multiply tensor<2x3xf32> by tensor<2x3xf32>"),
    ],
)
def test_refusals(node, opset, message):
    assert message in refusal(model(f"(float[2, 3] x) => (y) {{ {node} }}", opset))


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9995])
def test_a_truncated_file_gets_one_line(share, tmp_path):
    data = dense_layer().SerializeToString()
    (path := tmp_path / "model.onnx").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(ConversionError) as raised:
        load(path)
    assert str(raised.value).startswith(f"error: {path}: the file is truncated") and "\n" not in str(raised.value)


def test_a_tensor_whose_data_is_short():
    source = dense_layer()
    source.graph.initializer[0].dims[0] += 1
    assert "the tensor 'x1' does not fit" in refusal(source)


def test_an_input_that_is_no_tensor():
    assert "is not a tensor" in refusal(model("(seq(float[2]) x) => (y) { y = SequenceLength(x) }"))


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_an_error_names_the_node_and_its_line(exporter):
    source = model("(float[2] x) => (y) { [odd] y = own.Mystery(x) }")
    if exporter == "dynamo":
        lines = ['File "net.py", line 7, in forward', 'File "block.py", line 31, in forward', "  return mystery(x)"]
        source.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value="\n".join(lines))
    else:
        source.graph.node[0].doc_string = "/lib/torch/nn/functional.py(9): f\nblock.py(31): forward\nnet.py(7): forward"
    first, node, caller, _ = refusal(source).splitlines()
    assert first.startswith("block.py:31:0: error: Mystery") and "'odd'" in node and caller.startswith("net.py:7")


# The rest of the product.

BLOCKED = "(float[N, 2] x) => (y) { a = Neg(x) b = own.Mystery(a) y = Exp(b) }"


def test_a_cut_avoids_an_unknown_op():
    assert op_names(converted(imported(model(BLOCKED), Selection(outputs=["a"])))) == ["neg"]
    after = converted(imported(model(BLOCKED), Selection([InputSpec("b", (4, 2))])))
    assert (after.entries[0].input_names, op_names(after)) == (["b"], ["exp"])


def test_a_wrong_guess_at_the_type_of_an_unknown_op_blames_that_op():
    source = model("(float[4] x) => (y) { a = Neg(x) i = own.Pick(a) j = Abs(i) y = Gather(a, j) }")
    assert "Pick has no builtin" in refusal(source)
    assert op_names(converted(imported(source, Selection(outputs=["a"])))) == ["neg"]


def test_the_imported_model_survives_as_text(tmp_path):
    inputs = {"x": floats(3, 2), "n": np.array(2), "go": np.array(True)}
    module = load(list(save_seeds(tmp_path))[1])
    (path := tmp_path / "model.mlir").write_text(text.print_module(module))
    for got, wanted in zip(*(Interpreter(each).run(inputs).values() for each in (load(path), module)), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_against_onnx_runtime(tmp_path):
    onnx.save(dense_layer(), path := tmp_path / "model.onnx")
    check = litesmith.convert(path, against_source=True).report.check
    assert check.status == "passed" and check.reference.startswith("ONNX Runtime")
    with pytest.raises(UsageError, match="--against-source"):
        litesmith.convert(path, against_source=True, outputs=["y0"])
