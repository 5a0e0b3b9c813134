"""Which weights each built-in layer has."""

from __future__ import annotations

import re
from typing import NamedTuple

from litesmith.importers.keras.config import LayerSpec
from litesmith.importers.keras.settings import SETTINGS

_KERNEL_AND_BIAS = re.compile(r"(Ternary|Einsum)?Dense|(Depthwise)?Conv\dD(Transpose)?|LocallyConnected\dD")
_CELL = re.compile(r"(SimpleRNN|(CuDNN)?GRU|(CuDNN|Conv)?LSTM)Cell")
_AFFINE = re.compile(r"(Sync)?BatchNormalization(V\d)?|(Layer|Group)Normalization")
_MAY_STORE_STATE = (
    "Discretization", "IntegerLookup", "StringLookup", "CategoryEncoding", "QuantizeLayer", "QuantizeAwareActivation",
)  # fmt: skip


class Role(NamedTuple):
    """A weight of a layer, by the name that Keras gives it."""

    name: str
    is_learned: bool


def weight_roles(spec: LayerSpec) -> list[Role] | None:
    """A built-in layer's own weights, in the order of a .keras file.

    None is for custom layers, and for those that may store what inference does not read, such as a random seed.
    """
    if spec.is_operation:
        return []
    if spec.is_custom or spec.kind not in SETTINGS:
        return None
    learned, others = _names(spec)
    if spec.quantization is not None and learned:
        return _quantized(learned, spec.quantization)
    if not (learned or spec.parts) and (spec.kind in _MAY_STORE_STATE or "seed" in spec.config):
        return None
    return [*(Role(name, True) for name in learned), *(Role(name, False) for name in others)]


def _names(spec: LayerSpec) -> tuple[list[str], list[str]]:
    """Returns the names of the trainable weights, and those of the others."""
    config, kind = spec.config, spec.kind

    def named_if(name: str, key: str, default: bool = True) -> list[str]:
        return [name] * bool(config.get(key, default))

    bias = named_if("bias", "bias_axes", False) if kind == "EinsumDense" else named_if("bias", "use_bias")
    if _KERNEL_AND_BIAS.fullmatch(kind):
        return ["kernel", *bias], []
    if kind.startswith("SeparableConv"):
        return ["kernel", "pointwise_kernel", *bias], []
    if _CELL.fullmatch(kind):
        return ["kernel", "recurrent_kernel", *bias] * min(config.get("separate_gates", 1), 4), []
    if _AFFINE.fullmatch(kind):
        learned = ["gamma"] if config.get("rms_scaling") else named_if("gamma", "scale") + named_if("beta", "center")
        renorm = ["moving_stddev", "renorm_mean", "renorm_stddev"] * bool(config.get("renorm"))
        return learned, ["moving_mean", "moving_variance", *renorm] * ("Batch" in kind)
    match kind:
        case "Embedding" | "ReversibleEmbedding":
            return ["embeddings", *["reverse_embeddings"] * (not config.get("tie_weights", True))], []
        case "PReLU":
            return ["alpha"], []
        case "RMSNormalization":
            return ["scale"], []
        case "LayerScale":
            return ["gamma"], []
        case "Attention" | "AdditiveAttention":
            weighted = config.get("score_mode") == "concat"
            return named_if("scale", "use_scale", False) + ["concat_score_weight"] * weighted, []
        case "STFTSpectrogram":
            return [
                f"{part}_kernel" for part, other in (("real", "imag"), ("imag", "real")) if config["mode"] != other
            ], []
        case "Normalization":
            return [], ["mean", "variance", "count"] * (config.get("mean") is None)
        case "SpectralNormalization":
            return [], ["vector_u"]
    return [], []


def _quantized(learned: list[str], mode: str) -> list[Role]:
    """Returns a quantized layer's weights. Grouped modes such as `int4/128` add zero points and group indices."""
    (first, *rest), in_groups = learned, bool(re.fullmatch(r"int4/\d+", mode))
    zero = "zero_point" if first == "kernel" else f"{first}_zero"
    names = [first, *["bias"] * ("bias" in rest), f"{first}_scale", *[zero, "g_idx"] * in_groups]
    if "reverse_embeddings" in rest:
        names += ["reverse_embeddings", "reverse_embeddings_scale", *["reverse_embeddings_zero"] * in_groups]
    return [Role(name, name == "bias") for name in names]
