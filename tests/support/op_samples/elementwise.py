"""Arithmetic, comparison, logic, activations and casts."""

import numpy as np

from support.op_samples.sample import Fixed, bools, call, complexes, f32, floats, i32, ints, positive

HALVES = f32([-2.5, -1.5, -0.5, -0.2, 0, 0.5, 0.7, 1.5, 2.5, 8388609])
ODD_VALUES = f32([np.nan, np.inf, -np.inf, 0, -1.5, 3e38])
DIVIDENDS, DIVISORS = i32([[7, -7, 7, -7, 0, 6, -6, 2**31 - 1, -(2**31)]]), i32([2, 2, -2, -2, 3, -3, 3, 7, 7])
ZEROS_LEFT, ZEROS_RIGHT = f32([0, 0, 0, 2, -3, 0.5]), f32([0, -1, 2, 0.5, 3, 0])
INTEGER_TYPES = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32)


def any_bits(dtype, *shape):
    return ints(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype)


UNARY = """
    Abs Neg Exp Expm1 Square Sin Cos Tanh Sigmoid Relu Elu Selu Softplus Softsign Sign Erf Erfc Atan Sinh Cosh Asinh
    Identity StopGradient PreventGradient Snapshot ZerosLike OnesLike DeepCopy GuaranteeConst"""
BINARY = "Add AddV2 Sub Mul Maximum Minimum SquaredDifference"
COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
DIVISIONS = ["Div", "FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "Mod"]

SAMPLES = [
    *(call(op, floats(3, 5) * 2) for op in UNARY.split()),
    *(call(op, positive(3, 5)) for op in ("Log", "Log1p", "Sqrt", "Rsqrt", "Reciprocal", "Inv")),
    *(call(op, floats(3, 5, low=-0.99, high=0.99)) for op in ("Asin", "Acos", "Atanh", "Tan", "Erfinv")),
    *(call(op, floats(4, 9, low=-4, high=9), tolerance=2e-5) for op in ("Lgamma", "Digamma")),
    *(call(op, floats(4, 9) * 6) for op in ("BesselI0", "BesselI1", "BesselI0e", "BesselI1e", "Relu6")),
    *(call(op, HALVES[:-1]) for op in ("Floor", "Ceil", "Round", "Rint", "Sign")),
    *(call(op, ODD_VALUES) for op in ("IsNan", "IsInf", "IsFinite")),
    *(call(op, ints(2, 5, dtype=t)) for op in ("Abs", "Neg", "Square", "Sign", "Round", "Relu") for t in ("i4", "i8")),
    *(call(op, floats(2, 5, dtype=t), tolerance=2e-3) for op in ("Exp", "Erf", "Tanh", "Neg") for t in ("f2", "f8")),
    *(call(op, bools(2, 3)) for op in ("LogicalNot", "ZerosLike", "OnesLike")),
    call("Rint", HALVES, tolerance=0),
    call("Softplus", f32([-100, -20, 0, 20, 100])),
    call("Acosh", positive(3, 5) + 1),
    call("Ndtri", floats(3, 5, low=0.001, high=0.999)),
    call("LeakyRelu", floats(3, 5)),
    call("LeakyRelu", floats(3, 5), alpha=1.5),
    call("CheckNumerics", floats(3), message="finite"),
    call("CheckNumericsV2", floats(3), message="finite"),
    call("EnsureShape", floats(2, 3), shape=[2, None]),
    call("IdentityN", (floats(3), ints(2))),
    call("PlaceholderWithDefault", floats(3), shape=[3]),
    *(call(op, floats(2, 1, 4), floats(3, 1)) for op in [*BINARY.split(), "Div", "RealDiv", "Atan2"]),
    *(call(op, ints(2, 1, 4, dtype=t), ints(3, 1, dtype=t)) for op in BINARY.split() for t in ("i4", "i8")),
    *(call(op, any_bits(t, 9), any_bits(t, 9)) for op in ("AddV2", "Sub", "Mul", "Maximum") for t in INTEGER_TYPES),
    *(
        call(op, floats(2, 2, 1, 1, 2, 2, 1, 2, 3), floats(1, 1, 2, 3, 1, 1, 2, 2, 3), dynamic="none")
        for op in BINARY.split()
    ),
    *(
        call(op, floats(2, 3, dtype=t), floats(3, dtype=t), tolerance=2e-3)
        for op in ("Sub", "Mul")
        for t in ("f2", "f8")
    ),
    *(call(op, DIVIDENDS.astype(t), DIVISORS.astype(t)) for op in DIVISIONS for t in ("i4",)),
    *(call(op, DIVIDENDS.astype("i8") * 1001, DIVISORS.astype("i8")) for op in ("FloorMod", "TruncateMod")),
    *(call(op, DIVIDENDS.astype("i8"), DIVISORS.astype("i8")) for op in ("FloorDiv", "Div", "TruncateDiv")),
    *(call(op, floats(3, 4) * 5, f32([0.7, -0.7, 2, -3])) for op in DIVISIONS),
    *(call(op, ints(3, 4, high=-6).astype(t), ints(4, high=-6).astype(t)) for op in COMPARISONS for t in ("f4", "i8")),
    *(call(op, floats(2, 1, 2, 1, 3), floats(1, 2, 1, 3, 1), dynamic="none") for op in ("Less", "Equal", "FloorMod")),
    *(call(op, bools(3, 4), bools(4)) for op in ("LogicalAnd", "LogicalOr", "Equal", "NotEqual")),
    *(call(op, ZEROS_LEFT, ZEROS_RIGHT) for op in ("DivNoNan", "Xdivy", "Xlogy", "Xlog1py")),
    call("DivNoNan", floats(2, 3), Fixed(f32([2, 0, -1]))),
    call("DivNoNan", floats(2, 3), 4.0),
    call("MulNoNan", ODD_VALUES, f32([0, 0, 1, 2, 0, 0])),
    call("Pow", positive(3, 4), floats(4)),
    call("Pow", floats(3, 4), 3.0),
    call("Pow", ints(3, 4), ints(4, low=0, high=4)),
    call("ApproximateEqual", f32([1, 1, 1]), f32([1, 1.000001, 1.1])),
    call("AddN", (floats(2, 3), floats(2, 3), floats(2, 3))),
    call("AddN", (ints(3, dtype="i8"), ints(3, dtype="i8"))),
    call("ClipByValue", floats(3, 4), -1.0, 0.5),
    call("ClipByValue", ints(3, 4), ints(3, 4), ints(3, 4)),
    *(call(op, floats(3, 4), floats(3, 4)) for op in ("TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReluGrad")),
    *(
        call(op, any_bits(t, 3, 8), any_bits(t, 8))
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
        for t in INTEGER_TYPES
    ),
    *(call(op, any_bits(t, 3, 8)) for op in ("Invert", "PopulationCount") for t in INTEGER_TYPES),
    *(call("BitwiseAnd", any_bits("i4", 3, 8), mask) for mask in (255, 0x0FF0, -8, 0x5A5A, 0)),
    *(
        call(op, any_bits(t, 2, 8), np.array([0, 1, 3, 7, 8, 15, 31, 70], t))
        for op in ("LeftShift", "RightShift")
        for t in INTEGER_TYPES
    ),
    *(call(op, any_bits("i4", 2, 8), 5) for op in ("LeftShift", "RightShift")),
    call("Select", bools(2, 3), floats(2, 3), floats(2, 3)),
    call("Select", bools(3), floats(3, 3), floats(3, 3)),
    call("Select", bools(), ints(3, 2), ints(3, 2)),
    call("SelectV2", bools(3, 1), floats(2, 1, 4), floats(4)),
    call("SelectV2", bools(3), bools(3), bools(3)),
    call("SelectV2", bools(2, 1, 2, 1, 2, 1), floats(1, 2, 1, 2, 1, 3), floats(3), dynamic="none"),
    *(call("Cast", floats(2, 5, low=0, high=9), DstT=t) for t in ("int32", "int64", "uint8", "bool", "half", "double")),
    *(call("Cast", any_bits("i4", 2, 5), DstT=t) for t in ("float32", "int8", "uint16", "int64", "complex64")),
    call("Cast", bools(2, 5), DstT="float32"),
    call("Cast", floats(2, 5) * 3, DstT="int32"),
    call("Cast", complexes(2, 5), DstT="float32"),
    call("Bitcast", floats(2, 3), type="int32"),
    call("Bitcast", any_bits("i4", 2, 3), type="uint8"),
    call("Bitcast", any_bits("u1", 3, 4), type="int32", dynamic="batch"),
    call("BitwiseAnd", i32(777), [255, 255]),
    *(
        call(op, *np.meshgrid(f32(a), f32(x)), tolerance=tolerance)
        for op in ("Igamma", "Igammac")
        for a, x, tolerance in (
            ([0.01, 0.5, 1, 3.9, 4, 11, -1], [0, 1e-3, 0.7, 1.1, 2, 4.5, 12, 40, np.inf, -1], 1e-5),
            ([300, 1000], [250, 299, 302, 340, 990, 1050], 1e-3),  # TensorFlow is this far off.
        )
    ),
    call(
        "Betainc",
        *np.meshgrid(f32([0.1, 1, 4.5, 30]), f32([0.3, 2, 25]), f32([0, 0.02, 0.4, 0.9, 1, 2])),
        tolerance=5e-5,
    ),
    call("Zeta", f32([[1.5], [2], [3], [9], [1], [0.5]]), f32([0.7, 1, 3, 40, -1.5]), tolerance=1e-5),
    call("Polygamma", f32([[0], [1], [2], [3]]), f32([0.9, 1.5, 3, 40]), tolerance=1e-5),
]
