import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.errors import ConversionError
from litesmith.exporters.tflite import operator_table, tflite_bytes, write_tflite
from litesmith.ir import Block, Dense, Function, Module, Quantization, Return, Type, dtypes, op_class
from litesmith.ir.text import parse, print_module
from support.rules import TflGraph, build
from support.tflite_files import metadata, operator_names, runner, unpack

F32 = dtypes.F32
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def data_offsets(data):
    model = official.Model.GetRootAs(data)
    buffers = (model.Buffers(index) for index in range(model.BuffersLength()))
    return [buffer._tab.Vector(buffer._tab.Offset(4)) for buffer in buffers if buffer.DataLength()]


def test_a_transposed_weight_and_a_dynamic_batch():
    weights, x = normal(700, 300), normal(5, 700)
    data = tflite_bytes(build(lambda g: g.fully_connected(g.input(None, 700), g.constant(weights.T))))
    tensor = unpack(data).subgraphs[0].tensors[0]
    assert (list(tensor.shape), list(tensor.shapeSignature)) == ([1, 700], [-1, 700])
    np.testing.assert_allclose(runner(data)(x)[0], x @ weights, atol=1e-3)


def test_signatures_keep_their_order_and_share_weights():
    weights, functions = Dense.of(normal(5000)), []
    for key, combine in (("second", "mul"), ("first", "add")):
        g = TflGraph(Block())
        z, a = g.input(5000), g.input(5000)
        g.create(Return, [getattr(g, combine)(z, g.constant(weights)), a])
        functions.append(Function.create(key, g.block))
        functions[-1].export_as(key, ["z", "a"], ["y", "b"])
    data = tflite_bytes(Module.create(functions))
    signatures = unpack(data).signatureDefs
    assert [each.signatureKey for each in signatures] == [b"second", b"first"]
    assert [item.name for item in signatures[0].inputs + signatures[0].outputs] == [b"z", b"a", b"y", b"b"]
    assert len(data) < 2 * 5000 * 4
    a, z = normal(5000), normal(5000)
    assert np.array_equal(runner(data, "first")(a, z), [a, z + weights.array()])


def test_buffers_are_aligned_and_equal_ones_stored_once():
    weights = normal(6000)
    nearly = np.append(weights[:-1], np.float32(9))
    constants = [weights, normal(1), nearly, weights.copy(), nearly.copy()]
    data = tflite_bytes(build(lambda g: [g.add(g.input(6000), array) for array in constants]))
    assert all(offset % 16 == 0 for offset in data_offsets(data))
    assert len(data) < 3 * weights.nbytes
    for got, array in zip(runner(data)(*[np.zeros(6000, np.float32)] * 5), constants, strict=True):
        assert (got == array).all()


def test_a_deferred_weight_is_computed_once_and_the_bytes_repeat():
    calls = []
    weights = [Dense.deferred(dtypes.F32, (5000,), lambda n=n: calls.append(n) or np.full(5000, n)) for n in (1, 2)]
    module = build(lambda g: [g.add(g.input(5000), g.constant(each)) for each in weights])
    text = print_module(module, elide_above=8)
    calls.clear()
    first = tflite_bytes(module)
    assert calls == [1, 2]
    assert tflite_bytes(module) == first
    assert print_module(module, elide_above=8) == text


def test_a_model_past_the_limit_keeps_its_weights_outside_the_flatbuffer():
    weights, file = normal(100, 100), io.BytesIO()
    write_tflite(build(lambda g: g.add(g.add(g.input(100, 100), weights), 1)), file, flatbuffer_limit=10_000)
    model = unpack(file.getvalue())
    (outside,) = (buffer for buffer in model.buffers if buffer.offset)
    assert (outside.offset % 16, outside.size) == (0, weights.nbytes)
    assert metadata(model)["buffer_location"] == b"outside flatbuffers"
    assert np.array_equal(runner(file.getvalue())(np.zeros_like(weights))[0], weights + 1)


@pytest.mark.parametrize(
    "quant",
    [
        Quantization(dtypes.I8, (0.5, 0.25, 1.0, 2.0), (0,) * 4, axis=0),
        Quantization(dtypes.I4, (0.5, 0.25, 1.0, 2.0), (0,) * 4, axis=0),
        Quantization(dtypes.I4, tuple(2.0**-n for n in range(8)), (0,) * 8, block_size=32),
    ],
    ids=["per-axis", "int4", "blockwise"],
)
def test_quantized_weights(quant):
    stored, x = RANDOM.integers(-7, 8, (4, 64)), np.sign(normal(2, 64))

    def make(g):
        weights = quantized_constant(g, Dense.of(stored, quant.storage), quant)
        return g.fully_connected(g.input(2, 64), weights)

    real = stored * np.repeat(np.reshape(quant.scales, (4, -1)), quant.block_size or 64, 1)
    np.testing.assert_allclose(runner(tflite_bytes(build(make)))(x)[0], x @ real.T, atol=0.02 * abs(x @ real.T).max())


def test_strings():
    words = np.array([b"", b"caf\xc3\xa9", b"\xff x"], object)
    data = tflite_bytes(build(lambda g: g.gather(g.constant(words), g.input(2, dtype=dtypes.I32))))
    assert runner(data)(np.array([2, 1], np.int32))[0].tolist() == [b"\xff x", b"caf\xc3\xa9"]


def rnn(g, state):
    operands = [g.input(1, 2), g.constant(np.eye(2, dtype="f")), g.constant(np.eye(2, dtype="f")), g.full([2], 0, F32)]
    types = [Type(F32, (1, 2))]
    return g.create(op_class("tfl.rnn"), [*operands, state], {"fused_activation_function": "NONE"}, types=types).result


def test_each_use_of_a_zero_state_is_a_variable_of_its_own():
    def make(g):
        zeros = g.full([1, 2], 0, F32)
        return [rnn(g, zeros), rnn(g, zeros)]

    run, x = runner(tflite_bytes(build(make))), np.ones((1, 2), np.float32)
    assert np.array_equal([run(x, 10 * x), run(x, 10 * x)], [[x, 10 * x], [2 * x, 20 * x]])


def test_a_state_that_is_not_zero_is_refused():
    with pytest.raises(ConversionError, match="not zero"):
        tflite_bytes(build(lambda g: rnn(g, g.full([1, 2], 1, F32))))


@pytest.mark.parametrize(("dilation", "version"), [(1, 1), (2, 2)])
def test_versions_and_the_least_runtime(dilation, version):
    def make(g):
        quant = Quantization(dtypes.U8, (0.1,), (0,))
        x = dequantize(g, g.block.add_argument(Type(dtypes.U8, (1, 8, 8, 2), quant)))
        return g.depthwise(x, dilation_h_factor=dilation)

    model = unpack(tflite_bytes(build(make)))
    assert [code.version for code in model.operatorCodes] == [1, version]
    assert metadata(model)["min_runtime_version"] == b"1.13.1".ljust(16, b"\0")


def test_a_late_operator_has_the_placeholder_as_its_byte_code():
    (code,) = unpack(tflite_bytes(build(lambda g: g.op(tfl.Gelu, g.input(2))))).operatorCodes
    assert (code.deprecatedBuiltinCode, code.builtinCode) == (127, 150)


def test_tensors_take_the_names_of_their_values():
    def make(g):
        values = [g.relu(g.input(2)), g.neg(g.input(2))]
        for value in values:
            value.name = "twin"
        return values

    names = [tensor.name for tensor in unpack(tflite_bytes(build(make))).subgraphs[0].tensors]
    assert names == [b"input_0", b"input_1", b"twin", b"twin;1"]


def test_custom_ops_metadata_and_appended_files():
    module = parse(
        """module attributes {tfl.metadata = {note = "text"}, tfl.appended_files = {"labels.txt" = "cat"}} {
          func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
            %0 = "tfl.custom"(%x) {custom_code = "Mine", custom_option = #tfl<const_bytes : "0x00FF">}
                : (tensor<2xf32>) -> tensor<2xf32>
            return %0 : tensor<2xf32>
          }
        }""",
        "test",
    )
    data = tflite_bytes(module)
    model = unpack(data)
    assert model.operatorCodes[0].customCode == b"Mine"
    assert bytes(model.subgraphs[0].operators[0].customOptions) == b"\0\xff"
    assert metadata(model)["note"] == b"text"
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"cat"
    assert [{index: op.name for index, op in ops.items()} for ops in operator_table(module)] == [{0: "tfl.custom"}]


CALLS = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = func.call @twice(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = func.call @twice(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = BODY : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


def test_calls_are_written_in_line():
    data = tflite_bytes(parse(CALLS.replace("BODY", '"tfl.add"(%x, %x)'), "test"))
    assert operator_names(unpack(data)) == ["ADD", "ADD"]
    assert runner(data)(np.array([1, 2], np.float32))[0].tolist() == [4, 8]


def test_everything_that_cannot_be_written_is_told_at_once():
    def make(g):
        huge = g.broadcast_to(g.input(1, 1), g.input(2, dtype=dtypes.I32))
        huge.type = huge.type.with_shape((1 << 31, 1))
        return [huge, g.create(op_class("tf.Svd"), [g.input(2)], types=[Type(F32, (2,))]).result]

    with pytest.raises(ConversionError, match=r"(?s)does not fit in 32 bits.*Svd has no builtin"):
        tflite_bytes(build(make))
