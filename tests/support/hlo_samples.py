"""A use of each StableHLO op that converts, as a line or two of MLIR on the arguments of `FUNCTION`."""

import re

import numpy as np

INPUTS = [
    np.float32([[0.25, 1.5, 2.5], [0.75, 3.25, 1.125]]),
    np.float32([[-1.5, 0.5, 2.0], [3.0, -0.25, 1.0]]),
    np.int32([[5, -3, 1 << 20], [0, 7, -1]]),
    np.int32([1, 0]),
]
FUNCTION = """
func.func @main(%x: F, %y: F, %i: I, %at: tensor<2xi32>) -> {type} {{
  %zero = stablehlo.constant dense<0.0> : S
  %one = stablehlo.constant dense<1> : N
  %shape = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %ones = stablehlo.constant dense<1> : tensor<2xi32>
  %row = stablehlo.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %p = stablehlo.compare LT, %x, %y : (F, F) -> tensor<2x3xi1>
  %z = stablehlo.complex %x, %y : Z
  {body}
  return %r : {type}
}}
func.func private @twice(%x: F) -> F {{
  %0 = stablehlo.add %x, %x : F
  return %0 : F
}}
"""
_TYPES = {
    "F": "tensor<2x3xf32>",
    "I": "tensor<2x3xi32>",
    "Z": "tensor<2x3xcomplex<f32>>",
    "S": "tensor<f32>",
    "N": "tensor<i32>",
    "V": "tensor<2xi32>",
    "R": "tensor<3xf32>",
    "Q": "tensor<2x3x!quant.uniform<i8:f32, 0.125>>",
}
_ADD = "({ ^bb0(%a: S, %b: S): %s = stablehlo.add %a, %b : S stablehlo.return %s : S })"
_EITHER = "({ stablehlo.return %x : F }, { stablehlo.return %y : F })"
_ROWS = "#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"
_CONVOLUTION = """{dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>, batch_group_count = 1 : i64,
    feature_group_count = 1 : i64}"""
_IMAGES = "%u = stablehlo.reshape %x : (F) -> tensor<2x1x3xf32>\n%w = stablehlo.reshape %y : (F) -> tensor<2x1x3xf32>\n"
_QUANTIZED = "%q = stablehlo.uniform_quantize %x : (F) -> Q\n"
_TUPLE = '%t = "stablehlo.tuple"(%x, %y) : (F, F) -> tuple<F, F>\n'


def _each(names, rest):
    return {name: f'%r = "stablehlo.{name}"{rest}' for name in names.split()}


_BODIES = {
    **_each(
        """abs cbrt ceil cosine exponential exponential_minus_one floor log log_plus_one logistic negate
        optimization_barrier round_nearest_afz round_nearest_even rsqrt sign sine sqrt tan tanh""",
        "(%x) : (F) -> F",
    ),
    **_each("add atan2 divide maximum minimum multiply power remainder subtract", "(%x, %y) : (F, F) -> F"),
    **_each("count_leading_zeros not popcnt", "(%i) : (I) -> I"),
    **_each("and or xor shift_left shift_right_arithmetic shift_right_logical", "(%i, %i) : (I, I) -> I"),
    **_each("bitcast_convert convert", "(%x) : (F) -> I"),
    **_each("imag real", "(%z) : (Z) -> F"),
    **_each("complex", "(%x, %y) : (F, F) -> Z"),
    **_each("is_finite", "(%x) : (F) -> tensor<2x3xi1>"),
    **_each("clamp", "(%zero, %y, %x) : (S, F, F) -> F"),
    **_each("select", "(%p, %x, %y) : (tensor<2x3xi1>, F, F) -> F"),
    "compare": "%r = stablehlo.compare GE, %x, %y : (F, F) -> tensor<2x3xi1>",
    "constant": "%r = stablehlo.constant dense<[1.0, 2.0, 3.0]> : R",
    **_each("reduce_precision", "(%x) {exponent_bits = 5 : i32, mantissa_bits = 10 : i32} : (F) -> F"),
    **_each(
        "batch_norm_inference",
        "(%x, %row, %row, %row, %row) {epsilon = 0.5 : f32, feature_index = 1 : i64} : (F, R, R, R, R) -> F",
    ),
    **_each("broadcast", "(%x) {broadcast_sizes = array<i64: 2>} : (F) -> tensor<2x2x3xf32>"),
    **_each("broadcast_in_dim", "(%at) {broadcast_dimensions = array<i64: 0>} : (V) -> I"),
    **_each("dynamic_broadcast_in_dim", "(%at, %shape) {broadcast_dimensions = array<i64: 0>} : (V, V) -> I"),
    **_each("iota", "() {iota_dimension = 1 : i64} : () -> F"),
    **_each("dynamic_iota", "(%shape) {iota_dimension = 1 : i64} : (V) -> F"),
    **_each("get_dimension_size", "(%x) {dimension = 1 : i64} : (F) -> N"),
    **_each("reshape", "(%x) : (F) -> tensor<6xf32>"),
    **_each("dynamic_reshape", "(%x, %shape) : (F, V) -> F"),
    **_each("transpose", "(%x) {permutation = array<i64: 1, 0>} : (F) -> tensor<3x2xf32>"),
    **_each("reverse", "(%x) {dimensions = array<i64: 1>} : (F) -> F"),
    **_each("concatenate", "(%x, %y) {dimension = 0 : i64} : (F, F) -> tensor<4x3xf32>"),
    "slice": "%r = stablehlo.slice %x [0:2, 0:3:2] : (F) -> tensor<2x2xf32>",
    **_each("dynamic_slice", "(%x, %one, %one) {slice_sizes = array<i64: 1, 2>} : (F, N, N) -> tensor<1x2xf32>"),
    **_each("real_dynamic_slice", "(%x, %at, %shape, %ones) : (F, V, V, V) -> tensor<?x?xf32>"),
    **_each("dynamic_update_slice", "(%x, %y, %one, %one) : (F, F, N, N) -> F"),
    "pad": "%r = stablehlo.pad %x, %zero, low = [1, 0], high = [0, 1], interior = [0, 1] : (F, S) -> tensor<3x6xf32>",
    **_each("dynamic_pad", "(%x, %zero, %at, %at, %ones) : (F, S, V, V, V) -> tensor<?x?xf32>"),
    **_each("gather", f"(%x, %at) {{dimension_numbers = {_ROWS}, slice_sizes = array<i64: 1, 3>}} : (F, V) -> F"),
    "dynamic_gather": f"""%sizes = stablehlo.constant dense<[1, 3]> : V
        %r = "stablehlo.dynamic_gather"(%x, %at, %sizes) {{dimension_numbers = {_ROWS}}} : (F, V, V) -> F""",
    **_each("torch_index_select", "(%x, %at) {dim = 0 : i64, batch_dims = 0 : i64} : (F, V) -> F"),
    **_each(
        "scatter",
        f"""(%x, %at, %y) {_ADD} {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}} : (F, V, F) -> F""",
    ),
    **_each("dot", "(%x, %row) : (F, R) -> tensor<2xf32>"),
    "dot_general": "%r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [1] : (F, F) -> tensor<2x2xf32>",
    **_each("einsum", '(%x, %y) {einsum_config = "ab,cb->ac"} : (F, F) -> tensor<2x2xf32>'),
    "convolution": f"""{_IMAGES}%r = "stablehlo.convolution"(%u, %w) {_CONVOLUTION}
        : (tensor<2x1x3xf32>, tensor<2x1x3xf32>) -> tensor<2x2x1xf32>""",
    "dynamic_conv": f"""{_IMAGES}%pad = stablehlo.constant dense<1> : tensor<1x2xi32>
        %r = "stablehlo.dynamic_conv"(%u, %w, %pad) {_CONVOLUTION}
        : (tensor<2x1x3xf32>, tensor<2x1x3xf32>, tensor<1x2xi32>) -> tensor<2x2x3xf32>""",
    **_each("fft", "(%z) {fft_type = #stablehlo<fft_type FFT>, fft_length = array<i64: 3>} : (Z) -> Z"),
    **_each("map", f"(%x, %y) {_ADD} {{dimensions = array<i64: 0, 1>}} : (F, F) -> F"),
    **_each("reduce", f"(%x, %zero) {_ADD} {{dimensions = array<i64: 0>}} : (F, S) -> R"),
    **_each(
        "reduce_window", f"(%x, %zero) {_ADD} {{window_dimensions = array<i64: 1, 2>}} : (F, S) -> tensor<2x2xf32>"
    ),
    **_each(
        "sort",
        """(%y) ({ ^bb0(%a: S, %b: S): %s = stablehlo.compare LT, %a, %b : (S, S) -> tensor<i1>
        stablehlo.return %s : tensor<i1> }) {dimension = 1 : i64} : (F) -> F""",
    ),
    **_each("case", f"(%one) {_EITHER} : (N) -> F"),
    "if": f"""%c = stablehlo.compare LT, %zero, %zero : (S, S) -> tensor<i1>
        %r = "stablehlo.if"(%c) {_EITHER} : (tensor<i1>) -> F""",
    "while": """%n, %r = stablehlo.while(%k = %one, %v = %x) : N, F
        cond { %c = stablehlo.compare LE, %k, %one : (N, N) -> tensor<i1> stablehlo.return %c : tensor<i1> }
        do { %l = stablehlo.add %k, %one : N %w = stablehlo.add %v, %y : F stablehlo.return %l, %w : N, F }
        // -> F""",
    "composite": '%r = stablehlo.composite "my.twice" %x {decomposition = @twice} : (F) -> F',
    **dict.fromkeys(
        ("tuple", "get_tuple_element"), _TUPLE + "%r = stablehlo.get_tuple_element %t[1] : (tuple<F, F>) -> F"
    ),
    **dict.fromkeys(
        ("uniform_quantize", "uniform_dequantize"), _QUANTIZED + "%r = stablehlo.uniform_dequantize %q : (Q) -> F"
    ),
}
OPS = sorted(_BODIES)


def text_of(op):
    """The module for one op. Its result has the type that the op's lines end in, and a capital stands for a type."""
    body = _BODIES[op]
    text = FUNCTION.format(body=body, type=body.split()[-1])
    return re.sub(r"\b[A-Z]\b", lambda letter: _TYPES[letter[0]], text)
