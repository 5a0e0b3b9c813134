"""Telling formats apart, and selecting by name in formats that are cut after they are read."""

import numpy as np
import pytest

from litesmith.errors import ConversionError, UsageError
from litesmith.importers import Format, InputSpec, Selection, detect, load
from litesmith.importers.cutting import cut
from litesmith.importers.tensorflow.debug_info import SourceStacks
from litesmith.runtime.interpreter import Interpreter
from support.serving_models import conv_net, mlp


@pytest.mark.parametrize(
    ("content", "format"),
    [
        (b"\x1c\0\0\0TFL3", Format.TFLITE),
        (b"\x89HDF\r\n\x1a\n\0", Format.KERAS),
        (b"ML\xefR\x0d\0", Format.STABLEHLO),
        (b"\x08\x01\x12\x00", Format.SAVED_MODEL),
        (b"\x0a\x08\x0a\x01x\x12\x03Neg", Format.GRAPHDEF),
        (b"# a comment\nnode {\n}", Format.GRAPHDEF_TEXT),
        (b"// RUN: x\nfunc.func @main() { return }", Format.MLIR),
        (b'#loc = loc("a")\nmodule {}', Format.MLIR),
    ],
)
def test_the_content_tells_the_format(tmp_path, content, format):
    (tmp_path / "model.tflite").write_bytes(content)
    assert detect(tmp_path / "model.tflite") is format


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"Dear diary", "no model"), (b"\x7fELF\2\1\1\0", "no model"), (b"\x0a\x7f\x0a\x01", "truncated")],
)
def test_other_files_get_a_line_that_says_what_they_are(tmp_path, content, message):
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(ConversionError, match=f"model.pb: .*{message}"):
        load(tmp_path / "model.pb")


def test_a_module_is_cut_at_named_values():
    whole, part, x = mlp(), mlp(), np.ones((2, 40), np.float32)
    tensors = {}
    Interpreter(whole).run({"x": x}, watch=lambda value, array: tensors.update({value.name: array}))
    cut(part, Selection([InputSpec("layer0")], ["layer1:0"]))
    assert (part.entries[0].input_names, part.entries[0].output_names) == (["layer0"], ["layer1"])
    np.testing.assert_array_equal(Interpreter(part).run({"layer0": tensors["layer0"]})["layer1"], tensors["layer1"])


def test_shapes_are_inferred_anew_for_another_input():
    module = conv_net()
    cut(module, Selection([InputSpec("x", (2, 20, 20, 3))], ["layer1"]))
    assert module.entries[0].body.results[0].shape == (2, 9, 9, 16)


def test_a_shape_that_the_model_cannot_take_is_refused():
    with pytest.raises(ConversionError, match="depths 41 and 40 differ"):
        cut(mlp(), Selection([InputSpec("x", (1, 41))]))
    with pytest.raises(UsageError, match="no tensor named 'layer9'"):
        cut(mlp(), Selection(outputs=["layer9"]))


def test_a_chosen_signature_may_call_one_that_is_not(tmp_path):
    (tmp_path / "two.mlir").write_text("""
        func.func @negated(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = "tf.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
          return %0 : tensor<2xf32>
        }
        func.func @outer(%x: tensor<2xf32>) -> tensor<2xf32> {
          %0 = call @negated(%x) : (tensor<2xf32>) -> tensor<2xf32>
          return %0 : tensor<2xf32>
        }""")
    module = load(tmp_path / "two.mlir", Selection(signatures=["outer"]))
    assert [function.signature_key for function in module.entries] == ["outer"]
    assert Interpreter(module).run({"input_0": np.float32([1, -2])})["output_0"].tolist() == [-1, 2]


def test_a_file_of_comments_is_no_debug_info(tmp_path):
    (tmp_path / "script.py").write_text(f"# {'# ' * 60}\nprint()\n")
    with pytest.raises(ConversionError, match="no GraphDebugInfo"):
        SourceStacks.read(tmp_path / "script.py")
