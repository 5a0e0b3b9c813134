"""What `opt` writes to a .tflite file and reads back, though `convert` has no use for it."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official

from litesmith.dialects.tfl.external import ExternalConstant
from litesmith.driver.opt import Opt, OptOptions, as_flatbuffer
from litesmith.errors import ConversionError
from litesmith.importers import Selection, load
from litesmith.ir.text import parse, print_module
from support.converting import run_in_litert
from support.rules import op_names

T = "tensor<2x3xf32>"
X = np.arange(6, dtype="f4").reshape(2, 3) - 2
WHOLE = "layerStats = dense<[-4.0, 8.0]> : tensor<2xf32>"
BY_ROW = f"{WHOLE}, axisStats = dense<[[-4.0, 0.0], [1.0, 8.0]]> : tensor<2x2xf32>, axis = 0 : i64"


def main(body, arguments=f"%x: {T}", rest=""):
    return parse(f"func.func @main({arguments}) -> {T} {{\n{body}\nreturn %y : {T}\n}}\n{rest}", "test.mlir")


def read_back(data):
    return Opt(OptOptions(), print).import_flatbuffer(data, Selection())


def statistics(result, operand, attrs):
    return f'{result} = "quantfork.stats"({operand}) {{{attrs}}} : ({T}) -> {T}\n'


@pytest.mark.parametrize(("attrs", "lows", "highs"), [(WHOLE, [-4], [8]), (BY_ROW, [-4, 1], [0, 8])])
def test_ranges(attrs, lows, highs, tmp_path):
    module = main(
        statistics("%0", "%x", attrs) + f'%1 = "tfl.neg"(%0) : ({T}) -> {T}\n' + statistics("%y", "%1", WHOLE)
    )
    data = as_flatbuffer(module)
    recorded = official.ModelT.InitFromPackedBuf(data).subgraphs[0].tensors[0].quantization
    assert (list(recorded.min), list(recorded.max)) == (lows, highs)
    read = read_back(data)
    assert op_names(read) == ["stats", "neg", "stats"]
    got, want = (each.functions[0].body.first.attrs for each in (read, module))
    assert {key: repr(value) for key, value in got.items()} == {key: repr(value) for key, value in want.items()}
    np.testing.assert_array_equal(run_in_litert(read, X)[0], -X)
    (tmp_path / "model.tflite").write_bytes(data)
    assert op_names(load(tmp_path / "model.tflite")) == ["neg"]


def test_a_tensor_holds_one_range():
    with pytest.raises(ConversionError, match="has a scale or another range"):
        as_flatbuffer(main(statistics("%0", "%x", WHOLE) + statistics("%y", "%0", BY_ROW)))


def with_external(fields):
    return main(f"""
        %w = "tfl.external_const"() {{external_buffer = #tfl.external_buffer<{fields}>}} : () -> {T}
        %y = tfl.mul %x, %w {{fused_activation_function = "NONE"}} : {T}""")


def test_an_external_buffer(tmp_path):
    module = with_external('group_name = "weights.bin", offset = 64, length = 24, packing = ""')
    data = as_flatbuffer(module)
    model = official.ModelT.InitFromPackedBuf(data)
    (buffer,), graph = model.externalBuffers, model.subgraphs[0]
    assert graph.tensors[graph.operators[0].inputs[1]].externalBuffer == buffer.id > 0
    assert (model.externalBufferGroups[buffer.group].name, buffer.offset, buffer.length) == (b"weights.bin", 64, 24)
    read = parse(print_module(read_back(data)), "read.mlir").functions[0].body.first
    assert isinstance(read, ExternalConstant)
    assert read.buffer == module.functions[0].body.first.buffer
    (tmp_path / "model.tflite").write_bytes(data)
    with pytest.raises(ConversionError, match="keeps its data in another file"):
        load(tmp_path / "model.tflite")


def test_an_external_buffer_needs_its_place():
    with pytest.raises(ConversionError, match="a group_name, an offset and a length"):
        with_external('group_name = "weights.bin"').functions[0].body.first.verify()


BRANCHES = "".join(
    f'func.func private @{op}(%x: {T}) -> {T} {{\n%y = "tfl.{op}"(%x) : ({T}) -> {T}\nreturn %y : {T}\n}}\n'
    for op in ("neg", "abs")
)


@pytest.mark.parametrize(
    ("type", "condition", "is_true"),
    [
        ("i1", np.array(True), True),
        ("i1", np.array(False), False),
        ("i32", np.array(0, "i4"), False),
        ("2xi1", np.array([False, False]), True),  # In TensorFlow, a tensor with axes is true unless it is empty.
    ],
)
def test_a_tensorflow_branch(type, condition, is_true):
    attrs = "then_branch = @neg, else_branch = @abs, is_stateless = true"
    body = f'%y = "tf.If"(%c, %x) {{{attrs}}} : (tensor<{type}>, {T}) -> {T}'
    read = read_back(as_flatbuffer(main(body, f"%c: tensor<{type}>, %x: {T}", BRANCHES)))
    np.testing.assert_array_equal(run_in_litert(read, condition, X)[0], -X if is_true else abs(X))
