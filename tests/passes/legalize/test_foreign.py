"""Flex and custom ops, through the command line."""

import pytest
from flatbuffers import flexbuffers

from litesmith.cli.main import main
from support.tflite_files import operator_names, unpack

MIXED = """
func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = "tf.Relu"(%x) : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = OP : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}"""
TENSORFLOWS = '"tf.BatchMatrixInverse"(%0)'
OFF_THE_LIST = '"tf.MatrixSquareRoot"(%0)'
USERS = '"tf.Mine"(%0) {gain = 1.5 : f32, taps = [1, 2], mode = "fast", exact = true, kind = i32}'


@pytest.fixture
def convert(tmp_path, capsys):
    def convert(text, *flags):
        """The file, or None; and the messages."""
        (source := tmp_path / "model.mlir").write_text(text)
        status = main(["convert", str(source), "-o", str(output := tmp_path / "model.tflite"), *flags])
        return None if status else unpack(output.read_bytes()), capsys.readouterr().err

    return convert


def custom_ops(model):
    operators = [op for graph in model.subgraphs for op in graph.operators]
    codes = [model.operatorCodes[op.opcodeIndex].customCode for op in operators]
    return {code.decode(): bytes(op.customOptions) for code, op in zip(codes, operators, strict=True) if code}


def test_only_what_has_no_builtin_becomes_flex_and_is_listed(convert):
    model, said = convert(MIXED.replace("OP", TENSORFLOWS), "--allow-flex")
    assert operator_names(model) == ["RELU", "CUSTOM"]
    assert "needs the Flex delegate, for BatchMatrixInverse" in said
    assert "inconclusive" in said


def test_a_type_that_no_kernel_takes_becomes_flex(convert):
    text = """func.func @main(%x: WORDS, %y: WORDS) -> WORDS {
      %0 = "tf.AddV2"(%x, %y) : (WORDS, WORDS) -> WORDS
      return %0 : WORDS
    }""".replace("WORDS", "tensor<2x!tf_type.string>")
    assert convert(text)[0] is None
    assert list(custom_ops(convert(text, "--allow-flex")[0])) == ["FlexAddV2"]


def test_a_custom_op_gets_its_attributes_as_options(convert):
    model, said = convert(MIXED.replace("OP", USERS), "--allow-custom")
    options = flexbuffers.Loads(custom_ops(model)["Mine"])
    assert options == {"gain": 1.5, "taps": [1, 2], "mode": "fast", "exact": True, "kind": 2}
    assert "register kernels for the custom ops Mine" in said


@pytest.mark.parametrize(
    ("op", "flags", "message"),
    [
        (TENSORFLOWS, [], "--allow-flex"),
        (USERS, [], "--allow-custom"),
        (USERS, ["--allow-flex"], "--allow-custom"),
        (OFF_THE_LIST, ["--allow-flex"], "the Flex delegate lacks it too"),
        (TENSORFLOWS, ["--allow-flex", "--target", "micro"], "no Flex delegate"),
    ],
)
def test_refusals_show_the_way_out(convert, op, flags, message):
    model, said = convert(MIXED.replace("OP", op), *flags)
    assert model is None
    assert message in said


@pytest.mark.slow
def test_flex_ops_are_the_nodes_that_tensorflow_writes(tmp_path):
    tf = pytest.importorskip("tensorflow")
    from tensorflow.python.framework import op_def_registry

    def nodes(model):
        """With the defaults filled in, as the delegate does."""
        decoded = {}
        for code, options in custom_ops(model).items():
            name, data = flexbuffers.GetRoot(options).AsVector
            node = tf.compat.v1.NodeDef.FromString(bytes(data.AsStringBytes))
            attrs = {a.name: a.default_value for a in op_def_registry.get(node.op).attr if a.HasField("default_value")}
            decoded[code] = name.AsString, node.op, list(node.input), attrs | dict(node.attr)
        return decoded

    @tf.function(input_signature=[tf.TensorSpec([8, 8]), tf.TensorSpec([2], tf.string)])
    def run(x, words):
        joined = tf.strings.join([words, tf.strings.lower(words)], separator="-")
        return tf.strings.to_hash_bucket_fast(joined, 7), tf.strings.as_string(x, precision=2), tf.random.poisson([], x)

    tf.saved_model.save(tf.Module(), source := str(tmp_path / "model"), run.get_concrete_function())
    converter = tf.lite.TFLiteConverter.from_saved_model(source)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    assert main(["convert", source, "-o", str(output := tmp_path / "ours.tflite"), "--allow-flex"]) == 0
    theirs = nodes(unpack(converter.convert()))
    assert len(theirs) == 5
    assert nodes(unpack(output.read_bytes())) == theirs
