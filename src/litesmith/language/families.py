"""Reads each family's config.json and weights into a `Decoder`. The defaults are those of transformers."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError, UsageError
from litesmith.language.checkpoint import Checkpoint
from litesmith.language.decoder import Activation, Decoder, Layer, Norm, Projection, Rotary
from litesmith.language.options import DEFAULT_CONTEXT
from litesmith.language.rotary import read_rotary
from litesmith.language.settings import Settings, read_json

_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu", "swish": "silu", "relu": "relu", "gelu": "gelu", "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}  # fmt: skip

# These concern training, generation, other heads or other programs, and leave the logits as they are.
_HARMLESS = """
    _attn_implementation_autoset _name_or_path _num_labels architectures attention_dropout attn_implementation
    attn_pdrop auto_map bos_token_id cache_implementation chunk_size_feed_forward do_sample dtype embd_pdrop
    eos_token_id gradient_checkpointing id2label initializer_range is_llama_config label2id max_length n_ctx n_special
    output_attentions output_hidden_states output_past pad_token_id predict_special_tokens pretraining_tp problem_type
    reorder_and_upcast_attn resid_pdrop return_dict summary_activation summary_first_dropout summary_proj_to_labels
    summary_type summary_use_proj task_specific_params torch_dtype transformers.js_config transformers_version
    unsloth_fixed unsloth_version use_cache
""".split()  # noqa: SIM905
_HARMLESS_IF_OFF = """
    add_cross_attention attention_bias is_encoder_decoder lm_head_bias mlp_bias rope_interleaved
    use_bidirectional_attention use_mrope
""".split()  # noqa: SIM905

_TABLE_PARTS = 16
"""A table is read in so many ranges of tokens, each of which can have its own precision."""


class _Family(NamedTuple):
    """How a family differs from Llama."""

    longest: int = 2048
    epsilon: float = 1e-6
    kv_heads: int | None = None
    head_size: int | None = None
    window: int | None = None
    has_qkv_bias: bool = False
    has_head_norms: bool = False
    is_fused: bool = False
    is_gemma: bool = False


_FAMILIES = {
    "llama": _Family(),
    "mistral": _Family(131072, kv_heads=8, window=4096),
    "qwen2": _Family(32768, kv_heads=32, window=4096, has_qkv_bias=True),
    "qwen3": _Family(32768, kv_heads=32, head_size=128, window=4096, has_head_norms=True),
    "gemma2": _Family(8192, kv_heads=4, head_size=256, window=4096, is_gemma=True),
    "gemma3_text": _Family(131072, kv_heads=4, head_size=256, window=4096, has_head_norms=True, is_gemma=True),
    "phi3": _Family(4096, epsilon=1e-5, is_fused=True),
    "gpt2": _Family(1024, epsilon=1e-5),
}


def read_decoder(folder: Path, context: int | None = None, adapter: Path | None = None) -> Decoder:
    """The model in `folder`, for a cache of `context` tokens. Its matrices are mapped, and not read."""
    if (folder / "adapter_config.json").exists():
        if not (folder / "config.json").exists():
            hint = "convert its base model, and give this folder with --lora"
            raise ConversionError("it is an adapter, and no whole model", hint=hint, file=str(folder))
        adapter = adapter or folder
    config = Settings(read_json(folder / "config.json"), folder / "config.json")
    family, name = config.choice("model_type", _FAMILIES), config.get("model_type")
    if config.get("quantization_config"):
        raise config.error("the model is quantized already", "convert the model from before it was quantized")
    longest = config.count("n_positions" if name == "gpt2" else "max_position_embeddings", family.longest)
    if context is not None and context > longest:
        raise UsageError(f"--context {context} is more than the {longest} positions that the model has")
    context, weights = context or min(DEFAULT_CONTEXT, longest), Checkpoint(folder, adapter)
    decoder = (_gpt2 if name == "gpt2" else _llama)(config, family, weights, longest, context)
    config.require_all_read(_HARMLESS, _HARMLESS_IF_OFF)
    weights.require_all_taken()
    return decoder


def _llama(config: Settings, family: _Family, weights: Checkpoint, longest: int, context: int) -> Decoder:
    name, width, inner = config.get("model_type"), config.count("hidden_size"), config.count("intermediate_size")
    heads, epsilon = config.count("num_attention_heads"), config.number("rms_norm_eps", family.epsilon)
    kv_heads = int(config.optional_number("num_key_value_heads", family.kv_heads) or heads)
    size = config.count("head_dim", family.head_size or width // heads)
    if not kv_heads or heads % kv_heads:
        raise config.error(f"{heads} heads cannot share {kv_heads} key and value heads evenly")
    has_bias = name in ("llama", "qwen3", "gemma2", "gemma3_text") and config.flag("attention_bias")
    has_mlp_bias = name == "llama" and config.flag("mlp_bias")

    def norm(name: str, size: int = width) -> Norm:
        return Norm(weights.array(f"{name}.weight", size) + np.float32(family.is_gemma), epsilon)

    def project(name: str, sources: dict[str, list[int]], width: int, has_bias: bool) -> Projection:
        scope = name.rpartition(".")[0]
        parts = [weights.matrices(f"{scope}.{source}.weight", rows, width) for source, rows in sources.items()]
        biases = [weights.array(f"{scope}.{source}.bias", sum(rows)) for source, rows in sources.items() if has_bias]
        return Projection(name, sum(parts, ()), np.concatenate(biases) if biases else None)

    qkv = {"q_proj": [heads * size], "k_proj": [kv_heads * size], "v_proj": [kv_heads * size]}
    gate_up = {"gate_proj": [inner], "up_proj": [inner]}
    if family.is_fused:
        qkv, gate_up = {"qkv_proj": [rows for (rows,) in qkv.values()]}, {"gate_up_proj": [inner, inner]}
    scale = (config.number("query_pre_attn_scalar", 256) if family.is_gemma else size) ** -0.5
    local, full = _rotaries(config, size, longest, context)
    layers = []
    for index, window in enumerate(_windows(config, family)):
        at = f"layers.{index}"
        layer = Layer(
            norm(f"{at}.input_layernorm"),
            project(f"{at}.self_attn.qkv_proj", qkv, width, has_bias or family.has_qkv_bias),
            project(f"{at}.self_attn.o_proj", {"o_proj": [width]}, heads * size, has_bias),
            norm(f"{at}.pre_feedforward_layernorm" if family.is_gemma else f"{at}.post_attention_layernorm"),
            project(f"{at}.mlp.gate_up_proj", gate_up, width, has_mlp_bias),
            project(f"{at}.mlp.down_proj", {"down_proj": [width]}, inner, has_mlp_bias),
            scale,
            local if window else full,
            window if window and window < context else None,
        )
        if family.has_head_norms:
            query_norm, key_norm = (norm(f"{at}.self_attn.{side}_norm", size) for side in "qk")
            layer = layer._replace(query_norm=query_norm, key_norm=key_norm)
        if family.is_gemma:
            first, second = (norm(f"{at}.post_{step}_layernorm") for step in ("attention", "feedforward"))
            layer = layer._replace(post_attention_norm=first, post_mlp_norm=second)
        layers.append(layer)
    embedding, head = _tables(config, weights, "embed_tokens", width, tied_by_default=family.is_gemma)
    key, default = ("hidden_activation", "gelu_pytorch_tanh") if family.is_gemma else ("hidden_act", "silu")
    activation = config.choice(key, _ACTIVATIONS, default)
    decoder = Decoder(name, embedding, tuple(layers), norm("norm"), head, heads, kv_heads, size, activation, context)
    if name == "phi3" and config.get("interpolate_factor", 1) != 1:
        raise config.error("an 'interpolate_factor' other than 1 is not supported")
    if not family.is_gemma:
        return decoder
    config.get("hidden_act")  # Gemma's files have it, and its code reads only `hidden_activation`.
    score_cap = config.optional_number("attn_logit_softcapping", 50 if name == "gemma2" else None)
    if score_cap and name != "gemma2":
        raise config.error("'attn_logit_softcapping' is not supported for Gemma 3, whose attention has no cap")
    logit_cap = config.optional_number("final_logit_softcapping", 30 if name == "gemma2" else None)
    return decoder._replace(embedding_scale=width**0.5, score_cap=score_cap, logit_cap=logit_cap)


def _windows(config: Settings, family: _Family) -> list[int | None]:
    """For each layer, its sliding window if it has one."""
    name, count = config.get("model_type"), config.count("num_hidden_layers")
    window = None if name == "llama" else int(config.optional_number("sliding_window", family.window) or 0) or None
    if name in ("qwen2", "qwen3"):
        window, first = window if config.flag("use_sliding_window") else None, config.get("max_window_layers", 28)
        if not isinstance(first, int):
            raise config.error("'max_window_layers' must be a whole number")
        slides = [index >= first for index in range(count)]
    elif family.is_gemma:
        config.get("_sliding_window_pattern")  # It is saved beside the `layer_types` that it gave.
        period = 2 if name == "gemma2" else config.count("sliding_window_pattern", 6)
        slides = [(index + 1) % period > 0 for index in range(count)]
    else:
        return [window] * count
    if (kinds := config.get("layer_types")) is not None:
        known = ("full_attention", "sliding_attention")
        if not isinstance(kinds, list) or len(kinds) != count or any(kind not in known for kind in kinds):
            raise config.error(f"'layer_types' must list {' or '.join(known)} for each of the {count} layers")
        slides = [kind == "sliding_attention" for kind in kinds]
    return [window if is_sliding else None for is_sliding in slides]


def _rotaries(config: Settings, head_size: int, longest: int, context: int) -> tuple[Rotary, Rotary]:
    """Those of the sliding layers and of the others. Transformers 4 and 5 store them differently."""

    def read(parameters: dict[str, Any]) -> Rotary:
        return read_rotary(Settings(parameters, config.file), head_size, longest, context)

    name, given, scaling = config.get("model_type"), config.mapping("rope_parameters"), config.mapping("rope_scaling")
    if name == "gemma3_text":
        by_kind = Settings(given, config.file)
        local = {"rope_theta": config.number("rope_local_base_freq", 1e4)} | by_kind.mapping("sliding_attention")
        full = {"rope_theta": config.number("rope_theta", 1e6)} | by_kind.mapping("full_attention") | scaling
        by_kind.require_all_read()
        return read(local), read(full)
    rope = {"rope_theta": config.number("rope_theta", 1e4)} | (scaling or given)
    if name == "phi3":
        rope.setdefault("partial_rotary_factor", config.number("partial_rotary_factor", 1))
        rope["original_max_position_embeddings"] = config.count("original_max_position_embeddings", 4096)
        if rope.get("rope_type", rope.get("type")) in ("su", "yarn"):  # Its earlier names.
            rope["rope_type"] = "longrope"
    elif rope.get("partial_rotary_factor", 1) != 1:
        raise config.error(f"'partial_rotary_factor' is not supported for {name}")
    return read(rope), read(rope)


def _tables(
    config: Settings, weights: Checkpoint, name: str, width: int, *, tied_by_default: bool
) -> tuple[Projection, Projection]:
    """The embedding and the head."""
    size = config.count("vocab_size")
    step = -(-size // (64 * _TABLE_PARTS)) * 64
    rows = [min(step, size - start) for start in range(0, size, step)]
    embedding = Projection(name, weights.matrices(f"{name}.weight", rows, width))
    is_tied = config.flag("tie_word_embeddings", tied_by_default)
    if is_tied and weights.adapted & {f"{name}.weight", "lm_head.weight"}:
        raise config.error("the adapter changes a tied table", "merge it in PEFT, and convert the saved model")
    if is_tied and "lm_head.weight" not in weights:
        return embedding, embedding
    head = Projection("lm_head", weights.matrices("lm_head.weight", rows, width))
    pairs = zip(head.parts, embedding.parts, strict=True)
    is_copy = is_tied and all(np.array_equal(a.data.array(), b.data.array()) for a, b in pairs)
    return embedding, embedding if is_copy else head


def _gpt2(config: Settings, family: _Family, weights: Checkpoint, longest: int, context: int) -> Decoder:
    width, heads = config.count("n_embd", 768), config.count("n_head", 12)
    inner, epsilon = config.count("n_inner", 4 * width), config.number("layer_norm_epsilon", family.epsilon)
    if width % heads:
        raise config.error(f"{width} channels cannot be split into {heads} heads")

    def norm(name: str) -> Norm:
        return Norm(weights.array(f"{name}.weight", width), epsilon, weights.array(f"{name}.bias", width))

    def project(name: str, rows: list[int], width: int) -> Projection:
        parts = weights.matrices(f"{name}.weight", rows, width, transposed=True)
        return Projection(name, parts, weights.array(f"{name}.bias", sum(rows)))

    scale = (width // heads) ** -0.5 if config.flag("scale_attn_weights", True) else 1.0
    layers = tuple(
        Layer(
            norm(f"h.{index}.ln_1"),
            project(f"h.{index}.attn.c_attn", [width] * 3, width),
            project(f"h.{index}.attn.c_proj", [width], width),
            norm(f"h.{index}.ln_2"),
            project(f"h.{index}.mlp.c_fc", [inner], width),
            project(f"h.{index}.mlp.c_proj", [width], inner),
            scale / (index + 1 if config.flag("scale_attn_by_inverse_layer_idx") else 1),
        )
        for index in range(config.count("n_layer", 12))
    )
    embedding, head = _tables(config, weights, "wte", width, tied_by_default=True)
    activation = config.choice("activation_function", _ACTIVATIONS, "gelu_new")
    decoder = Decoder("gpt2", embedding, layers, norm("ln_f"), head, heads, heads, width // heads, activation, context)
    return decoder._replace(positions=weights.array("wpe.weight", longest, width)[:context])
