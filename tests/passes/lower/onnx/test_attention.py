import numpy as np
import pytest

from litesmith.errors import ConversionError
from support.converting import converted
from support.onnx_models import Const, assert_model, assert_node, floats, imported, node_model, run_in_reference

QKV = [floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6)]
PAST = [floats(2, 2, 4, 8), floats(2, 2, 4, 6)]
BLIND_ROW = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], bool)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("others", "attrs"),
    [
        ([], {"scale": 0.3}),
        ([], {"is_causal": 1}),
        ([], {"softcap": 2.0}),
        ([BLIND_ROW], {}),
        ([np.where(BLIND_ROW, floats(2, 1, 3, 5), np.float32(-np.inf))], {"is_causal": 1}),
        ([floats(4, 3, 9), *PAST], {"is_causal": 1, "outputs": 4, "qk_matmul_output_mode": 3}),
    ],
)
def test_attention(others, attrs, dynamic):
    axes = {name: [0, 2] for name in ("x0", "x1", "x2", "x4", "x5")} if dynamic else ()
    assert_node("Attention", [*QKV, *others], dynamic=axes, **attrs)


@pytest.mark.parametrize(
    ("others", "attrs"),
    [
        ([floats(3, 4), None, None, np.array([4, 2])], {"is_causal": 1}),
        ([None, *PAST], {"left_window_size": 2, "right_window_size": 1, "outputs": 3}),
        *(([floats(3, 5)], {"softcap": 2.0, "outputs": 4, "qk_matmul_output_mode": mode}) for mode in (1, 2)),
    ],
)
def test_the_newest_attention(others, attrs):
    assert_node("Attention", [*QKV, *others], opset=25, oracle=run_in_reference, **attrs)


def test_heads_that_lie_side_by_side():
    def operands(batch, length):
        return [floats(batch, length, 8), floats(batch, length + 1, 4), floats(batch, length + 1, 6)]

    attrs = {"q_num_heads": 2, "kv_num_heads": 1, "dynamic": dict.fromkeys(("x0", "x1", "x2"), (0, 1))}
    model, inputs = node_model("Attention", operands(2, 3), **attrs)
    assert_model(model, inputs, node_model("Attention", operands(1, 5), **attrs)[1])


def test_an_older_opset_is_refused_where_releases_disagree():
    model, _ = node_model("Attention", QKV, softcap=2.0, is_causal=1, opset=23)
    with pytest.raises(ConversionError, match="opset 25 or later"):
        converted(imported(model))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [0, 4])
def test_rotary_embedding(interleaved, rotated):
    half, attrs = (rotated or 8) // 2, {"interleaved": interleaved, "rotary_embedding_dim": rotated}
    tables = [Const(floats(9, half, seed=seed)) for seed in (1, 2)]
    positions, dynamic = np.array([[0, 1, 2], [8, 3, 5]]), {"x0": [0, 2], "x3": [0, 1]}
    assert_node("RotaryEmbedding", [floats(2, 4, 3, 8), *tables, positions], dynamic=dynamic, **attrs)
    angles = [floats(2, 3, half, seed=seed) for seed in (1, 2)]
    assert_node("RotaryEmbedding", [floats(2, 3, 16), *angles], num_heads=2, **attrs)
