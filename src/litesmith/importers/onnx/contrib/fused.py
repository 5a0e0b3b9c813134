"""Spells the fused activations, layers and norms of ONNX Runtime's optimizer with standard ops."""

from __future__ import annotations

import functools

from litesmith.dialects import onnx
from litesmith.dialects.onnx.activations import Gelu, Swish
from litesmith.dialects.onnx.convolution import Conv
from litesmith.dialects.onnx.normalization import LayerNormalization, RMSNormalization
from litesmith.dialects.onnx.quantization import DequantizeLinear
from litesmith.dialects.tf import TfBuilder
from litesmith.importers.onnx.contrib.expansion import built, contrib, operands, settings
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Value, dtypes, op_class, registry


def _sum(node: Node, *terms: Value | None) -> Value:
    return functools.reduce(lambda x, y: built(node, onnx.Add, x, y)[0], filter(None, terms))


@upgrade(*contrib("Gelu", "BiasGelu", "FastGelu"))
def gelu(node: Node) -> list[Value]:
    settings(node)
    form = "tanh" if node.op_type.endswith("FastGelu") else "none"
    return built(node, Gelu, _sum(node, *operands(node, "!?")), approximate=form)


@upgrade(*contrib("QuickGelu"))
def quick_gelu(node: Node) -> list[Value]:
    return built(node, Swish, *operands(node, "!"), alpha=settings(node, alpha=1.702).alpha)


@upgrade(*contrib("FusedMatMul", "TransposeMatMul"))
def fused_matmul(node: Node) -> list[Value]:
    given, matrices = settings(node, alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0), []
    flags = ((given.transBatchA, given.transA), (given.transBatchB, given.transB))
    for matrix, (moves_batch, transposes) in zip(operands(node, "!!"), flags, strict=True):
        order = [*range(1, matrix.rank - 1), 0, matrix.rank - 1] if moves_batch else list(range(matrix.rank))
        order[-2:] = order[-2:][:: -1 if transposes else 1]
        matrices += built(node, onnx.Transpose, matrix, perm=tuple(order))
    (y,) = built(node, onnx.MatMul, *matrices)
    return [y if given.alpha == 1 else node.b.op(onnx.Mul, y, node.b.constant(given.alpha, y.dtype))]


@upgrade(*contrib("FusedConv", "FusedGemm"))
def layer_with_activation(node: Node) -> list[Value]:
    name, *given = node.attrs.pop("activation", "Identity"), *operands(node, "!!??")
    parameters = dict(zip(("alpha", "beta"), node.attrs.pop("activation_params", ()), strict=False))
    parameters |= {key: node.attrs.pop(f"activation_{key}", parameters.get(key)) for key in ("alpha", "beta", "gamma")}
    (y,) = built(node, Conv if node.op_type.endswith("Conv") else onnx.Gemm, *given[:3], **node.attrs)
    y = _sum(node, y, given[3])
    if name == "Clip":
        return built(node, onnx.Clip, y, *(node.b.constant(parameters[key], y.dtype) for key in ("alpha", "beta")))
    if name != "Identity" and not issubclass(registry.find(f"onnx.{name}") or object, onnx.Unary):
        raise Unsupported(f"litesmith does not know its activation '{name}'")
    return [y] if name == "Identity" else built(node, op_class(f"onnx.{name}"), y, **parameters)


@upgrade("SimplifiedLayerNormalization", *contrib("SimplifiedLayerNormalization"))
def simplified_layer_norm(node: Node) -> None:
    node.op_type = "RMSNormalization"


@upgrade(*contrib("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"))
def skip_layer_norm(node: Node) -> list[Value]:
    epsilon, is_simplified = settings(node, epsilon=1e-12).epsilon, "Simplified" in node.op_type
    x, skip, *parameters, bias = operands(node, "!!!?" if is_simplified else "!!!??")
    if any(node.outputs[1:3]):
        raise Unsupported("it has the outputs of training; export the model for inference")
    total = _sum(node, x, bias, skip)
    y = built(node, RMSNormalization if is_simplified else LayerNormalization, total, *parameters, epsilon=epsilon)[0]
    return [y, y, y, total]


@upgrade(*contrib("EmbedLayerNormalization", "QEmbedLayerNormalization"))
def embedding_with_layer_norm(node: Node) -> list[Value]:
    """The second result is the number of tokens in each sequence. In the quantized form all five parameters are."""
    is_quantized = "QEmbed" in node.op_type
    given = operands(node, "!?!!?!!?" + ("!!?!!" * 2 if is_quantized else "?"))
    tokens, segments, *parameters, mask = given[:8]
    epsilon, b = settings(node, epsilon=1e-12, mask_index_type=1).epsilon, node.b.switch_to(TfBuilder)
    positions = b.range(0, b.dim(tokens, 1)) if is_quantized or given[8] is None else given[8]
    for index, rows in enumerate((tokens, positions, segments)):
        parameters[index] = parameters[index] and rows and built(node, onnx.Gather, parameters[index], rows)[0]
    if is_quantized:
        stored = zip(parameters, given[8:13], given[13:], strict=True)
        parameters = [each[0] and built(node, DequantizeLinear, *each)[0] for each in stored]
    total = _sum(node, *parameters[:3])
    counts = b.fill([b.dim(tokens, 0)], 0) if mask is None else b.sum(b.cast(b.equal(mask, 1), dtypes.I32), 1)
    return [built(node, LayerNormalization, total, *parameters[3:], epsilon=epsilon)[0], counts, total]
