"""If, Loop, Scan, sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, parser

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_models import assert_model, floats, imported, op_names


def model(text, opset=18):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> main {text}')


def count(number):
    return np.array(number, np.int64)


def test_branches_read_the_values_around_them():
    branching = model("""(float[N, 3] x, bool[1] flag) => (y, z) <float two = {2}> {
        doubled = Mul(x, two)
        y, z = If(flag) <
            then_branch = a () => (p, q) { p = Add(doubled, x) q = Identity(x) },
            else_branch = b () => (r, s) { r = Concat<axis = 0>(x, doubled) s = Constant<value = float[1, 1] {5}>() }>
    }""")
    assert_model(branching, *({"x": floats(2, 3), "flag": np.array([flag])} for flag in (True, False)))


def test_a_branch_that_is_not_taken_need_not_fit_the_shapes():
    branching = model("""(float[N, M] x, bool flag) => (y) <float[2, 1] narrow = {1, 2}, float[3, 1] wide = {3, 4, 5}> {
        y = If(flag) <
            then_branch = a () => (p) { p = MatMul(x, narrow) }, else_branch = b () => (q) { q = MatMul(x, wide) }>
    }""")
    assert_model(branching, *({"x": floats(1, size), "flag": np.array(size == 2)} for size in (2, 3)))


SQUEEZE_IF_ONE = """
    size = Shape<start = -1>(x)
    is_one = Equal(size, one)
    squeezed = If(is_one) <
        then_branch = a () => (p) { p = Squeeze(x, last) }, else_branch = b () => (q) { q = Identity(x) }>
"""


def test_a_branch_whose_rank_no_later_op_takes_is_dropped():
    squeezing = model(f"""(float[N, 2, T] x) => (y) <int64[1] one = {{1}}, int64[1] last = {{-1}},
        float[2, 2] w = {{1, 2, 3, 4}}> {{ {SQUEEZE_IF_ONE} grown = Exp(squeezed) y = Gemm(grown, w) }}""")
    assert "if" not in op_names(assert_model(squeezing, {"x": floats(3, 2, 1)}))


def test_the_ops_after_branches_of_two_ranks_run_in_either():
    squeezing = model(f"""(float[N, 2, T] x) => (y) <int64[1] one = {{1}}, int64[1] last = {{-1}}> {{
        {SQUEEZE_IF_ONE}
        half = Constant<value_float = 0.5>()
        turned = Transpose(squeezed)
        scaled = Mul(turned, half)
        flat = Flatten(scaled)
        y = Add(flat, half)
    }}""")
    names = op_names(assert_model(squeezing, {"x": floats(3, 2, 1)}, {"x": floats(3, 2, 4)}))
    assert names.count("if") == 1 and names[-1] == "add"


def test_a_branch_that_cannot_take_the_shapes_is_dropped_with_a_warning():
    from litesmith.passes.lower.onnx import legalize_onnx

    module = imported(
        model("""(float[2, 3] x, bool flag) => (y) {
            [choice] y = If(flag) <then_branch = a () => (p) { p = MatMul(x, x) },
                else_branch = b () => (q) { q = Neg(x) }>
        }""")
    )
    with pytest.warns(UserWarning, match="only the else-branch of the If 'choice'"):
        legalize_onnx(module)
    assert op_names(module) == ["Neg"]


LOOP_BODY = """body = step (int64 turn, bool going, float[N] total) => (bool more, float[N] next, float[N] row) {{
    number = Cast<to = 1>(turn)
    row = Mul(total, number)
    next = Add(total, x)
    {}
}}"""
STOPS = "peak = ReduceMax<keepdims = 0>(next) more = Less(peak, limit)"


@pytest.mark.parametrize(
    ("controls", "test"),
    [
        ('n, ""', "more = Identity(going)"),
        ("n, yes", "more = Identity(going)"),
        ("three, yes", "more = Identity(yes)"),
        ("n, go", STOPS),
        ('"", go', STOPS),
    ],
)
@pytest.mark.parametrize("size", ["2", "N"])
def test_loops(controls, test, size):
    loop = model(f"""(float[{size}] x, int64 n, bool go) => (last, rows)
        <float limit = {{6}}, bool yes = {{1}}, int64 three = {{3}}> {{
        last, rows = Loop({controls}, x) <{LOOP_BODY.format(test)}>
    }}""")
    x = floats(2, low=0.5, high=1)
    assert_model(loop, *({"x": x, "n": count(n), "go": np.array(True)} for n in (1, 4, 30)))


def test_a_loop_that_never_runs():
    loop = model(f"""(float[2] x, int64 n, bool go) => (last, rows) <float limit = {{6}}> {{
        last, rows = Loop(n, go, x) <{LOOP_BODY.format(STOPS).replace("[N]", "[2]")}>
    }}""")
    assert_model(loop, *({"x": floats(2), "n": count(n), "go": np.array(go)} for n, go in ((0, True), (3, False))))


def test_a_variable_that_grows_in_nested_loops():
    loop = model("""(float[1, 2] x, int64 n) => (y) {
        y = Loop(n, "", x) <body = outer (int64 i, bool c, float[A, 2] a) => (bool d, float[B, 2] b) {
            d = Identity(c)
            b = Loop(i, "", a) <body = inner (int64 j, bool e, float[C, 2] f) => (bool g, float[D, 2] h) {
                g = Identity(e)
                mean = ReduceSum(f, zero)
                h = Concat<axis = 0>(f, mean)
            }>
        }>
    }""")
    loop.graph.initializer.append(helper.make_tensor("zero", 7, [1], [0]))
    assert_model(loop, *({"x": floats(1, 2), "n": count(n)} for n in (1, 4)))


@pytest.mark.parametrize(
    "orders",
    [
        "",
        ", scan_input_directions = [1, 1], scan_output_directions = [1]",
        ", scan_input_directions = [1, 0], scan_input_axes = [1, -2], scan_output_axes = [-1]",
        ", scan_input_directions = [1, 1]",
    ],
)
@pytest.mark.parametrize("size", ["3", "N"])
def test_scans(orders, size):
    scan = model(f"""(float[3] start, float[{size}, {size}] a, float[{size}, 3] b) => (last, rows) {{
        last, rows = Scan(start, a, b) <num_scan_inputs = 2{orders},
            body = step (float[3] state, float[3] p, float[3] q) => (float[3] next, float[3] row) {{
                scaled = Mul(state, p)
                next = Add(scaled, q)
                row = Tanh(next)
            }}>
    }}""")
    assert_model(scan, {"start": floats(3), "a": floats(3, 3), "b": floats(3, 3, seed=1)})


def test_the_batched_scan_of_opset_8():
    text = """(float[2, 3] start, float[2, 4, 3] a) => (last, rows) {
        last, rows = Scan("", start, a) <num_scan_inputs = 1, directions = [1],
            body = step (float[3] state, float[3] p) => (float[3] next, float[3] row) {
                next = Add(state, p)
                row = Neg(next)
            }>
    }"""
    assert_model(model(text, opset=8), {"start": floats(2, 3), "a": floats(2, 4, 3)})


def test_a_sequence_of_known_length_vanishes():
    sequences = model("""(float[N, 5] x) => (picked, joined, stacked, length)
        <int64 two = {2}, int64 last = {-1}, int64 zero = {0}> {
        parts = SplitToSequence<axis = 1>(x, two)
        picked = SequenceAt(parts, last)
        fewer = SequenceErase(parts, zero)
        more = SequenceInsert(fewer, x, last)
        joined = ConcatFromSequence<axis = -1>(more)
        length = SequenceLength(more)
        columns = SplitToSequence<axis = 1, keepdims = 0>(x)
        stacked = ConcatFromSequence<axis = 0, new_axis = 1>(columns)
    }""")
    assert "while" not in op_names(assert_model(sequences, {"x": floats(3, 5)}))


@pytest.mark.parametrize(
    ("item", "join"),
    [
        ("Mul(x, number)", "axis = 1, new_axis = 1"),
        ("Mul(x, number)", "axis = 1"),
        ("Slice(x, zero, stop, zero)", "axis = 0"),
        ("Slice(x, zero, stop, one)", "axis = 1"),
    ],
)
def test_a_sequence_that_a_loop_fills(item, join):
    loop = model(
        f"""(float[4, 4] x, int64 n) => (joined, final, length)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64 last = {{-1}}> {{
        empty = SequenceEmpty()
        full = Loop(n, "", empty) <body = step (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {{
            d = Identity(c)
            number = Cast<to = 1>(i)
            stop = Add(i, one)
            item = {item}
            t = SequenceInsert(s, item)
        }}>
        joined = ConcatFromSequence<{join}>(full)
        final = SequenceAt(full, last)
        length = SequenceLength(full)
    }}""".replace("seq(float)", "seq(float[P, Q])")
    )
    assert_model(loop, *({"x": floats(4, 4), "n": count(n)} for n in (1, 3)))


@pytest.mark.parametrize("split", ["<axis = 0, keepdims = 0>(x)", "<axis = 1>(x)", "(x, two)"])
def test_a_dynamic_number_of_parts(split):
    parts = model(f"""(float[N, M] x, int64 n) => (y, length) <int64 two = {{2}}> {{
        parts = SplitToSequence{split}
        y = SequenceAt(parts, n)
        length = SequenceLength(parts)
    }}""")
    assert_model(parts, *({"x": floats(5, 3), "n": count(n)} for n in (0, -1)))


def test_a_sequence_is_no_output():
    with pytest.raises(ConversionError, match="an output of the model"):
        converted(imported(model("(float[2] x) => (y) { y = SequenceConstruct(x, x) }")))


def test_optionals_are_resolved():
    optional = model("""(float[2] x) => (y, has, lacks) {
        some = Optional(x)
        has = OptionalHasElement(some)
        lacks = OptionalHasElement()
        held = OptionalGetElement(some)
        y = Neg(held)
    }""")
    assert op_names(assert_model(optional, {"x": floats(2)})) == ["neg"]
