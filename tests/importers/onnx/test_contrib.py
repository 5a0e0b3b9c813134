"""The ops of the domain com.microsoft, against ONNX Runtime."""

import functools

import numpy as np
import pytest

from litesmith.errors import ConversionError
from support import onnx_models
from support.converting import converted
from support.onnx_models import Const, assert_model, floats, imported, integers

assert_node = functools.partial(onnx_models.assert_node, domain="com.microsoft", tolerance=1e-4)
node_model = functools.partial(onnx_models.node_model, domain="com.microsoft")


def weights(*shape, seed=0):
    return Const(floats(*shape, seed=seed) / 2)


@pytest.mark.parametrize(
    ("op_type", "others", "attrs"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [weights(4)], {}),
        ("FastGelu", [weights(4)], {}),
        ("QuickGelu", [], {}),
        ("FusedMatMul", [floats(2, 5, 3)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [floats(4, 3, 5)], {"transBatchA": 1, "transBatchB": 1}),
        ("FusedConv", [weights(2, 3, 2)], {"activation": "Clip", "activation_params": [-0.5, 1.0]}),
        ("FusedConv", [weights(2, 3, 2), None, floats(2, 2, 3)], {"activation": "Relu"}),
        ("SimplifiedLayerNormalization", [weights(4)], {"domain": "", "opset": 16}),
        ("SkipLayerNormalization", [floats(1, 3, 4), weights(4), weights(4, seed=1), weights(4, seed=2)], {}),
    ],
)
def test_fused_op(op_type, others, attrs):
    assert_node(op_type, [floats(2, 3, 4), *others], **attrs)


def test_fused_gemm():
    assert_node("FusedGemm", [floats(2, 3), weights(3, 4), weights(4)], activation="LeakyRelu", activation_alpha=0.3)


def test_a_skip_norm_also_returns_its_sum():
    model, inputs = node_model(
        "SkipSimplifiedLayerNormalization", [floats(2, 3, 4), floats(2, 3, 4) + 1, weights(4)], outputs=4
    )
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    assert_model(model, inputs)


def test_embeddings():
    tokens, segments = (integers(2, 3, low=0, high=high, dtype=np.int32) for high in (7, 2))
    tables = [weights(rows, 4) for rows in (7, 5, 2)]
    operands = [tokens, segments, *tables, weights(4), weights(4, seed=1), np.int32([[1, 1, 0], [1, 0, 0]])]
    assert_node("EmbedLayerNormalization", operands, outputs=3, dynamic=dict.fromkeys(("x0", "x1", "x7"), True))


def test_quantized_embeddings():
    tokens, segments = (integers(2, 3, low=0, high=high, dtype=np.int32) for high in (7, 2))
    shapes = [(7, 4), (5, 4), (2, 4), (4,), (4,)]
    stored = [Const(integers(*shape, low=0, high=256, dtype=np.uint8, seed=seed)) for seed, shape in enumerate(shapes)]
    scales, zeros = [Const(0.01 * step) for step in range(1, 6)], [Const(np.uint8(100 + step)) for step in range(5)]
    assert_node("QEmbedLayerNormalization", [tokens, segments, *stored, None, *scales, *zeros], outputs=2)


@pytest.mark.parametrize(
    "mask",
    [None, np.int32([3, 1]), np.int32([3, 2, 1, 0]), np.int32([[1, 0, 1], [0, 1, 1]]), np.int32([np.eye(3)] * 2)],
)
def test_attention_masks(mask):
    assert_node("Attention", [floats(2, 3, 4), weights(4, 24), weights(24), mask], num_heads=2, dynamic=[0, 1])


def test_attention_with_a_past_and_with_other_sizes():
    x = floats(2, 3, 4)
    assert_node(
        "Attention",
        [x, weights(4, 24), weights(24), None, floats(2, 2, 2, 5, 4)],
        num_heads=2,
        unidirectional=1,
        outputs=2,
    )
    operands = [x, weights(4, 14), weights(14), None, None, floats(1, 2, 3, 3)]
    assert_node("Attention", operands, num_heads=2, qkv_hidden_sizes=[4, 4, 6], scale=0.3)


def test_quantized_attention():
    x, matrix = integers(2, 3, 4, low=0, high=128, dtype=np.uint8), integers(4, 24, low=-60, high=60, dtype=np.int8)
    operands = [x, Const(matrix), weights(24), Const(0.02), Const(0.01), np.int32([3, 2]), Const(np.uint8(60))]
    assert_node("QAttention", operands, num_heads=2)


def test_multi_head_attention():
    query, bias, mask = floats(2, 3, 8), weights(22), np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]])
    assert_node(
        "MultiHeadAttention", [query, floats(2, 5, 8), floats(2, 5, 6), bias, mask, floats(2, 1, 3, 5)], num_heads=2
    )
    assert_node("MultiHeadAttention", [query, floats(2, 2, 5, 4), floats(2, 2, 5, 4, seed=1), weights(24)], num_heads=2)
    past = [floats(2, 2, 2, 4, seed=seed) for seed in (1, 2)]
    operands = [query, query + 1, -query, None, mask, None, *past]
    assert_node("MultiHeadAttention", operands, num_heads=2, unidirectional=1, outputs=3)


@pytest.mark.parametrize("positions", [np.array([2]), np.array([[0, 4, 2], [1, 1, 5]])])
def test_rotary_embedding(positions):
    tables = [weights(9, 2, seed=seed) for seed in (1, 2)]
    assert_node("RotaryEmbedding", [floats(2, 3, 8), positions, *tables])
    assert_node(
        "RotaryEmbedding", [floats(2, 2, 3, 8), positions, *tables], rotary_embedding_dim=4, num_heads=2, interleaved=1
    )


@pytest.mark.parametrize(
    ("is_packed", "attrs"), [(False, {}), (True, {"do_rotary": 1}), (False, {"local_window_size": 2, "softcap": 2.0})]
)
def test_grouped_query_attention_over_a_prompt_and_further_tokens(is_packed, attrs):
    def node(length, capacity, lengths):
        batch = len(lengths)
        qkv = [floats(batch, length, width, seed=seed) for seed, width in enumerate((64, 32, 32))]
        qkv = [np.concatenate(qkv, 2), None, None] if is_packed else qkv
        past = [floats(batch, 2, capacity, 16, seed=seed) for seed in (1, 2)]
        tables = [weights(9, 8, seed=seed) for seed in (1, 2)] if "do_rotary" in attrs else []
        dynamic = {"x3": [0, 2], "x4": [0, 2], "x5": [0]} | dict.fromkeys(("x0", "x1", "x2"), (0, 1))
        operands = [*qkv, *past, np.int32(lengths) - 1, np.int32(max(lengths)), *tables]
        return node_model(
            "GroupQueryAttention", operands, num_heads=4, kv_num_heads=2, outputs=3, dynamic=dynamic, **attrs
        )

    calls = [node(3, 0, [3, 3]), node(1, 3, [4, 2]), node(2, 8, [5])]
    assert_model(calls[0][0], *(inputs for _, inputs in calls), tolerance=1e-4)


def test_an_unknown_attribute_is_refused():
    with pytest.raises(ConversionError, match="does not know its attribute 'beta'"):
        converted(imported(node_model("QuickGelu", [floats(2)], beta=1.0)[0]))
