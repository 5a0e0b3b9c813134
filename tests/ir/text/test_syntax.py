"""Attributes, types and locations read as what they mean and print back; broken text gets one located message."""

import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from litesmith.errors import ConversionError
from litesmith.importers.mlir import verify_text
from litesmith.ir import Dense, Frame, Quantization, Type, dtypes
from litesmith.ir.attributes import ShapeAttr
from litesmith.ir.text import parse, print_module

HERE = Path(__file__).parent


def read(attribute):
    return parse(f"module attributes {{a = {attribute}}} {{}}").attrs["a"]


def write(value):
    module = parse("module {}")
    module.attrs["a"] = value
    return print_module(module).split("\n")[1].removeprefix("module attributes {a = ").removesuffix("} {")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3 : i32", -3),
        ("5.000000e-01 : f32", 0.5),
        ("0x4C300000 : f32", 46137344.0),
        ("0.797884583 : f32", float(np.float32(0.797884583))),
        ("1.23456703E-5 : f32", float(np.float32(1.234567e-5))),
        ("0.0078431372549019607 : f64", 2 / 255),
        ("0xFF800000 : f32", -np.inf),
        ('"a\\22b\\0A\\\\\\C3\\A9"', 'a"b\n\\é'),
        ('"\\FF"', "\udcff"),
        ('[1, "x", [true], 2 : i32]', (1, "x", (True,), 2)),
        ("array<i64: 1, -2>", (1, -2)),
        ("array<i1>", ()),
        ('@"a b"', "a b"),
        ("#tf_type.shape<2x?>", ShapeAttr((2, -1))),
        ("#tf_type.shape<*>", ShapeAttr(None)),
        ("#tf_type.func<@f, {n = 1 : i64}>", "f"),
        ("#tfl<mirror_pad_attr REFLECT>", "REFLECT"),
        ('#tfl<const_bytes : "0x00FF">', b"\x00\xff"),
        ("bf16", dtypes.BF16),
        ("tensor<0x3xcomplex<f32>>", Type(dtypes.C64, (0, 3))),
        ("tensor<!tf_type.resource<tensor<2xf32>>>", Type(dtypes.RESOURCE.holding(Type(dtypes.F32, (2,))), ())),
        (
            "tensor<2x!quant.uniform<i8<-127:127>:f32:0, {5.000000e-01,2.500000e-01:-3}>>",
            Type(dtypes.I8, (2,), Quantization(dtypes.I8, (0.5, 0.25), (0, -3), 0, (-127, 127))),
        ),
        (
            "tensor<1x4x!quant.uniform<i4:f32:{0:1, 1:2}, {{5.000000e-01, 2.500000e-01}}>>",
            Type(dtypes.I4, (1, 4), Quantization(dtypes.I4, (0.5, 0.25), (0, 0), block_size=2)),
        ),
    ],
)
def test_an_attribute_reads_as_its_value_and_prints_as_it_was(text, value):
    assert read(text) == value
    assert write(read(text)) == text


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        ("dense<7> : tensor<2xi32>", [7, 7]),
        ("dense<[255, -1]> : tensor<2xi8>", [-1, -1]),
        ('dense<"0x0100FEFF"> : tensor<2xi16>', [1, -2]),
        ('dense<"0x0F07"> : tensor<2xi4>', [-1, 7]),
        ('dense<"0x05"> : tensor<3xi1>', [True, False, True]),
        ("dense<[0x3C00, 2.0]> : tensor<2xf16>", [1.0, 2.0]),
        ("dense<[(1.0,-2.0)]> : tensor<1xcomplex<f32>>", [1 - 2j]),
        ('dense<["0x", "a>"]> : tensor<2x!tf_type.string>', [b"0x", b"a>"]),
        ("dense<> : tensor<0x2xf32>", []),
        ("dense<[[1, 2],  // a row\n [3, 4]]> : tensor<2x2xui8>", [[1, 2], [3, 4]]),
        (
            f'#tf_type<tensor_proto : "0x{b"tftensor$int_val: 1 int_val: 5".hex()}"> : tensor<3x!tf_type.qint8>',
            [1, 5, 5],
        ),
    ],
)
def test_elements(text, elements):
    assert read(text).array().tolist() == elements
    assert read(write(read(text))).array().tolist() == elements


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(
        [dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64, dtypes.I64, dtypes.U16, dtypes.C64, dtypes.QINT8]
    ),
    st.sampled_from([(), (3,), (2, 1, 4), (101,)]),
    st.integers(0, 2**32),
)
def test_any_bits_survive_printing(dtype, shape, seed):
    raw = random.Random(seed).randbytes(int(np.prod(shape)) * dtype.numpy.itemsize)
    array = np.frombuffer(raw, dtype.numpy).reshape(shape)
    with np.errstate(invalid="ignore"):
        back = read(write(Dense.of(array, dtype))).array()
        assert np.array_equal(back != back, array != array)
        assert back[back == back].tobytes() == array[array == array].tobytes()


def test_negative_zero_is_no_splat_of_zero():
    assert write(Dense.of([0.0, -0.0], dtypes.F32)) == "dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf32>"


def test_a_splat_is_never_expanded():
    assert write(read("dense<1> : tensor<1000000x1000000xi32>")) == "dense<1> : tensor<1000000x1000000xi32>"


def test_a_quantized_splat_is_never_expanded():
    shape = "1000000x1000000"
    text = f'"tfl.pseudo_qconst"() {{value = dense<-1> : tensor<{shape}xi8>}} : () -> '
    constant = parse(f"{text} tensor<{shape}x!quant.uniform<u8:f32, 0.5>>").body.first.result.constant
    assert (constant.dtype, constant.uniform()) == (dtypes.U8, 255)


@pytest.mark.parametrize(
    "line",
    [
        f'"a.b"(%x#{"9" * 5000}) : (tensor<f32>) -> ()',
        f'"a.b"() : () -> () loc("f":{"9" * 5000}:1)',
        f"%0 = stablehlo.slice %x [0:{'9' * 5000}] : tensor<f32>",
        f"%0 = stablehlo.reverse %x, dims = [{2**63}] : tensor<f32>",
        f'"mhlo.reverse"(%x) {{dimensions = dense<0> : tensor<{2**40}xi64>}} : (tensor<f32>) -> ()',
        f"%0 = tf_executor._SwitchN %x, %x of {2**40} : tensor<f32>",
        f"tf_device.replicate {{n = {2**40}}} {{ tf_device.return %x : tensor<f32> }}",
    ],
    ids=lambda line: line[:24],
)
def test_a_number_that_is_far_too_large_is_a_message(line):
    with pytest.raises(ConversionError, match=r"in\.mlir:2:"):
        parse(f"func.func @f(%x: tensor<f32>) {{\n{line}\nreturn\n}}", "in.mlir")


def test_each_question_mark_is_a_size_of_its_own():
    (function,) = parse("func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) { return }").functions
    assert function.arguments[0].type != function.arguments[1].type


def test_locations_keep_the_node_its_stack_and_the_tensors_names():
    location = 'loc(fused["Split:", "cut"(callsite("model.py":27:1 at "train.py":28:1))])'
    module = parse(f'%0:2 = "acme.op"() : () -> (i1, i1) {location}')
    op = module.body.first
    assert (op.location.source_op, op.location.frames) == (
        "Split",
        (Frame("model.py", 27, 1), Frame("train.py", 28, 1)),
    )
    assert [result.name for result in op.results] == ["cut", "cut:1"]
    assert location in print_module(module, locations=True)


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ('%0 = "tf.Abs"(%x : (tensor<f32>) -> tensor<f32>', 18, "expected ',' or ')'"),
        ('%0 = "tf.Abs"(%y) : (tensor<f32>) -> tensor<f32>', 15, "use of undeclared SSA value name '%y'"),
        ('%x = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>', 1, "redefinition of SSA value '%x'"),
        ('%0 = "tf.Abs"(%x) : (tensor<i32>) -> tensor<f32>', 21, "operand #0 is used as 'tensor<i32>'"),
        ('%0:2 = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>', 8, "the op has 1 results, but 2 are named"),
        ('%0 = "tf.Abs"(%x#1) : (tensor<f32>) -> tensor<f32>', 15, "'%x' has no result #1"),
        ("%0 = arith.constant dense<[1, 2]> : tensor<3xi32>", 21, "the elements have the shape [2]"),
        ("%0 = arith.constant dense<300> : tensor<i8>", 21, "300 does not fit i8"),
        ("%0 = arith.constant dense<1.5> : tensor<i8>", 21, "expected an integer of type i8"),
        ("%0 = arith.constant dense<1> : tensor<2xfloat>", 41, "expected a type"),
        ('"a.b"() {k = #missing} : () -> ()', 14, "undefined alias '#missing'"),
        ("%0 = scf.for %i = %x to %x", 6, "the custom form of 'scf.for' is not known"),
    ],
)
def test_a_syntax_error_has_its_place_and_a_caret(line, column, message):
    with pytest.raises(ConversionError) as raised:
        parse(f"func.func @f(%x: tensor<f32>) {{\n{line}\nreturn\n}}", "in.mlir")
    first, shown, caret = str(raised.value).split("\n")
    assert first.startswith(f"in.mlir:2:{column}: error: {message}")
    assert (shown, caret) == (line, " " * (column - 1) + "^")


def test_a_result_that_is_not_the_declared_one_is_refused():
    with pytest.raises(ConversionError, match="declares result 0 as 'tensor<i32>', but it is 'tensor<f32>'"):
        parse("func.func @f(%x: tensor<f32>) -> tensor<i32> { return %x : tensor<f32> }")


def test_deep_nesting_is_a_message():
    with pytest.raises(ConversionError, match="nested too deeply"):
        read("[" * 5000)


def test_a_stored_file_of_format_1_prints_as_it_is():
    text = (HERE / "samples" / "format_1.mlir").read_text("utf-8")
    assert print_module(parse(text), locations=True) == text


def test_a_later_format_is_refused():
    with pytest.raises(ConversionError, match="format 2, and this litesmith reads up to 1"):
        parse("// litesmith MLIR text, format 2\nmodule {}")


@pytest.mark.parametrize("name", ["custom_forms.mlir", "hlo_forms.mlir", "verifier.mlir"])
def test_damaged_text_is_read_or_refused_but_never_crashes(name):
    chunks = (HERE / name).read_text("utf-8").split("// -----")
    chunks = ["\n".join(line for line in chunk.split("\n") if "// " not in line) for chunk in chunks]
    dice = random.Random(0)
    for _ in range(600):
        text = dice.choice(chunks)
        start, source = dice.randrange(len(text)), dice.randrange(len(text))
        damaged = text[:start] + text[source : source + dice.randrange(4)] + text[start + dice.randrange(8) :]
        try:
            verify_text(module := parse(damaged))
        except ConversionError:
            continue
        assert print_module(parse(printed := print_module(module))) == printed
