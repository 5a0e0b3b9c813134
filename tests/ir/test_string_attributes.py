"""A string attribute is a run of bytes in MLIR and in a GraphDef, and need not be valid UTF-8."""

import pytest
from flatbuffers import flexbuffers

from litesmith.dialects.nodedef.decoding import decode_attr
from litesmith.dialects.nodedef.encoding import encode_attr
from litesmith.formats.tensorflow import protos
from litesmith.formats.tflite.custom_options import flex_options, map_options, node_def_in
from litesmith.ir.attributes import string_bytes
from litesmith.ir.text import parse, print_module

pytestmark = pytest.mark.parametrize("data", [b"plain", "é€".encode(), b"\xff\x00\xc3", bytes(range(256))])


def test_mlir_text_keeps_the_bytes(data):
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    module = parse(f'module attributes {{x.key = "{escaped}"}} {{}}', "x.mlir")
    assert string_bytes(parse(print_module(module), "x.mlir").attrs["x.key"]) == data


def test_a_node_def_keeps_the_bytes(data):
    assert encode_attr(decode_attr(protos.new("AttrValue", s=data))) == {"s": data}


def test_custom_options_keep_the_bytes(data):
    text = decode_attr(protos.new("AttrValue", s=data))
    options = flexbuffers.GetRoot(map_options({"one": text, "many": [text]})).AsMap
    assert options["one"].AsStringBytes == options["many"].AsVector[0].AsStringBytes == data
    assert node_def_in(flex_options("Op", data)) == data
