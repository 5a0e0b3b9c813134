"""Architectures from transformers with small random configs, exported to `.pt2` with what eager PyTorch computes."""

from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith

TOLERANCE = 1e-4
VOCABULARY = 99

# Each config takes those of these settings that it has.
SMALL = {
    "vocab_size": VOCABULARY, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 8, "intermediate_size": 48, "embedding_size": 32, "d_model": 32, "d_kv": 8,
    "d_ff": 48, "hidden_dim": 48, "encoder_layers": 2, "decoder_layers": 2, "num_decoder_layers": 2,
    "encoder_attention_heads": 4, "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48,
    "ffn_dim": 48, "word_embed_proj_dim": 32, "image_size": 32, "patch_size": 8, "use_cache": False,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1,
}  # fmt: skip
WAVES = {"conv_dim": (16, 16, 16), "conv_stride": (4, 3, 2), "conv_kernel": (8, 4, 3), "num_conv_pos_embeddings": 16,
         "num_conv_pos_embedding_groups": 2}  # fmt: skip
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 2, 1]}
BACKBONE = {"model_type": "resnet", "embedding_size": 8, **STAGES, "out_features": ["stage2", "stage3", "stage4"]}


class Architecture(NamedTuple):
    """A class of transformers, the kind of its inputs, the settings beyond `SMALL`, and its dynamic sizes."""

    model: str
    inputs: str
    settings: dict = {}  # noqa: RUF012 - a NamedTuple's default
    dynamic: tuple[str, ...] = ()


BATCH, BOTH = ("batch",), ("batch", "length")
ARCHITECTURES = {
    # Vision.
    "resnet": Architecture("ResNetForImageClassification", "image", {"embedding_size": 8, **STAGES}, BATCH),
    "convnext": Architecture("ConvNextModel", "image", {**STAGES, "patch_size": 4, "num_hidden_layers": 4}),
    "convnextv2": Architecture("ConvNextV2Model", "image", {**STAGES, "patch_size": 4, "num_hidden_layers": 4}),
    "regnet": Architecture("RegNetModel", "image", {**STAGES, "embedding_size": 8, "groups_width": 8}),
    "mobilenet_v2": Architecture("MobileNetV2Model", "image", {"depth_multiplier": 0.25}),
    "mobilevit": Architecture("MobileViTModel", "large image", {"patch_size": 2, "hidden_sizes": [16, 16, 16]}),
    "efficientnet": Architecture(
        "EfficientNetModel", "large image", {"width_coefficient": 0.25, "depth_coefficient": 0.3, "hidden_dim": 320}
    ),
    "vit": Architecture("ViTForImageClassification", "image", {}, BATCH),
    "dinov2": Architecture("Dinov2Model", "image", {"image_size": 56}),
    "beit": Architecture("BeitModel", "image", {"use_relative_position_bias": True}),
    "swin": Architecture(
        "SwinModel", "image", {"patch_size": 2, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4}
    ),
    "segformer": Architecture(
        "SegformerForSemanticSegmentation",
        "large image",
        {**STAGES, "num_attention_heads": [1, 2, 2, 4], "decoder_hidden_size": 16},
    ),
    "poolformer": Architecture("PoolFormerModel", "image", STAGES),
    "clip_vision": Architecture("CLIPVisionModel", "image"),
    "yolos": Architecture("YolosForObjectDetection", "image", {"image_size": [48, 48], "num_detection_tokens": 5}),
    "detr": Architecture("DetrForObjectDetection", "large image", {"backbone_config": BACKBONE, "num_queries": 5}),
    "swinv2": Architecture(
        "Swinv2Model",
        "image",
        {"patch_size": 2, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4},
    ),
    "levit": Architecture(
        "LevitModel",
        "large image",
        {"image_size": 64, "patch_size": 16, "hidden_sizes": [32, 48, 64], "depths": [1, 1, 1]},
    ),
    "cvt": Architecture("CvtModel", "large image", {"embed_dim": [8, 12, 24], "depth": [1, 2, 3]}, BATCH),
    "focalnet": Architecture("FocalNetModel", "image", {"patch_size": 2, "embed_dim": 8, "depths": [1, 1, 1, 1]}),
    "mobilevitv2": Architecture("MobileViTV2Model", "large image", {"patch_size": 2, "width_multiplier": 0.25}),
    "bit": Architecture("BitModel", "image", {"hidden_sizes": [32, 32], "depths": [1, 1], "num_groups": 2}),
    "siglip_vision": Architecture("SiglipVisionModel", "image", {}, BATCH),
    "videomae": Architecture("VideoMAEModel", "video", {"num_frames": 4}),
    "swin2sr": Architecture(
        "Swin2SRForImageSuperResolution",
        "image",
        {"patch_size": 1, "embed_dim": 8, "depths": [2], "num_heads": [2], "num_hidden_layers": 1},
    ),
    "glpn": Architecture(
        "GLPNForDepthEstimation",
        "large image",
        {**STAGES, "num_attention_heads": [1, 2, 2, 4], "decoder_hidden_size": 8},
    ),
    # Text.
    "bert": Architecture("BertModel", "text", {}, BOTH),
    "roberta": Architecture("RobertaForSequenceClassification", "text", {}, BOTH),
    "distilbert": Architecture("DistilBertModel", "text", {}, BOTH),
    "albert": Architecture("AlbertModel", "text"),
    "mobilebert": Architecture("MobileBertModel", "text", {"intra_bottleneck_size": 16, "true_hidden_size": 16}),
    "deberta_v2": Architecture(
        "DebertaV2Model", "text", {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8}
    ),
    "mpnet": Architecture("MPNetModel", "text", {}, BOTH),
    "modernbert": Architecture("ModernBertModel", "text", {"local_attention": 8}),
    "gpt2": Architecture("GPT2LMHeadModel", "text", {}, BOTH),
    "llama": Architecture("LlamaForCausalLM", "text", {}, BOTH),
    "qwen3": Architecture("Qwen3ForCausalLM", "text", {}, BOTH),
    "gemma2": Architecture("Gemma2ForCausalLM", "text", {"sliding_window": 4}),
    "bloom": Architecture("BloomForCausalLM", "text"),
    "opt": Architecture("OPTForCausalLM", "text"),
    "t5": Architecture("T5ForConditionalGeneration", "translation", {}, BOTH),
    "bart": Architecture("BartModel", "translation"),
    "xlnet": Architecture("XLNetModel", "text", {"d_head": 8, "d_inner": 48, "use_mems_eval": False}),
    "convbert": Architecture("ConvBertModel", "text"),
    "fnet": Architecture("FNetModel", "ids"),
    "funnel": Architecture("FunnelModel", "text", {"block_sizes": [1, 1], "d_head": 8, "d_inner": 48}),
    "roformer": Architecture("RoFormerModel", "text", {}, BOTH),
    "gpt_neox": Architecture("GPTNeoXForCausalLM", "text", {}, BOTH),
    "gptj": Architecture("GPTJForCausalLM", "text", {"rotary_dim": 4}, BOTH),
    "phi3": Architecture("Phi3ForCausalLM", "text", {}, BOTH),
    "mixtral": Architecture(
        "MixtralForCausalLM", "text", {"num_local_experts": 4, "experts_implementation": "batched_mm"}
    ),
    "mamba": Architecture("MambaForCausalLM", "ids", {"state_size": 4}),
    "rwkv": Architecture("RwkvForCausalLM", "ids", {"attention_hidden_size": 32}),
    # Audio.
    "speech_to_text": Architecture("Speech2TextModel", "spoken", {"input_feat_per_channel": 16, "conv_channels": 16}),
    "wav2vec2_bert": Architecture("Wav2Vec2BertModel", "features", {"feature_projection_input_dim": 16}, BATCH),
    "dac": Architecture(
        "DacModel",
        "mono",
        {
            "encoder_hidden_size": 4,
            "downsampling_ratios": [2, 4],
            "decoder_hidden_size": 16,
            "n_codebooks": 2,
            "codebook_size": 16,
        },
    ),
    "whisper": Architecture("WhisperModel", "mel", {"num_mel_bins": 16, "max_source_positions": 20}),
    "wav2vec2": Architecture("Wav2Vec2ForCTC", "wave", WAVES, BOTH),
    "hubert": Architecture("HubertModel", "wave", WAVES),
    "wavlm": Architecture("WavLMModel", "wave", WAVES),
    "wav2vec2_conformer": Architecture("Wav2Vec2ConformerModel", "wave", WAVES),
    "ast": Architecture("ASTForAudioClassification", "frames", {"max_length": 40, "num_mel_bins": 16}, BATCH),
    "sew": Architecture("SEWModel", "wave", WAVES),
    "data2vec_audio": Architecture("Data2VecAudioModel", "wave", {**WAVES, "num_conv_pos_embeddings": 2}),
}


def example(kind, rng, batch, length):
    """The keyword arguments of one call. `length` is in tokens, or in fifties of samples."""
    tokens = {
        "input_ids": rng.integers(3, VOCABULARY, (batch, length)),
        "attention_mask": (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64),
    }
    decoder = {"decoder_input_ids": rng.integers(3, VOCABULARY, (batch, 5))}

    def noise(*shape):
        return rng.standard_normal((batch, *shape), np.float32)

    return {
        "image": {"pixel_values": noise(3, 32, 32)},
        "large image": {"pixel_values": noise(3, 64, 64)},
        "video": {"pixel_values": noise(4, 3, 32, 32)},
        "text": tokens,
        "ids": {"input_ids": tokens["input_ids"]},
        "translation": tokens | decoder,
        "mel": {"input_features": noise(16, 40)} | decoder,
        "frames": {"input_values": noise(40, 16)},
        "features": {"input_features": noise(40, 16)},
        "spoken": {"input_features": noise(40, 16)} | decoder,
        "wave": {"input_values": noise(50 * length)},
        "mono": {"input_values": noise(1, 50 * length)},
    }[kind]


def build(architecture):
    """The model, with every parameter and statistic made random, so that none can be dropped unnoticed."""
    import torch
    import transformers

    kind = getattr(transformers, architecture.model)
    defaults = kind.config_class()
    fields = defaults.to_dict().keys() | defaults.attribute_map.keys()
    small = {
        key: x for key, x in SMALL.items() if key in fields and not isinstance(getattr(defaults, key), (list, tuple))
    }
    torch.manual_seed(0)
    model = kind(kind.config_class(**small | architecture.settings)).eval()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif name.endswith("running_mean"):
                tensor.normal_(0, 0.1)
        for tensor in model.parameters():
            if tensor.ndim > 1:
                tensor.normal_(0, tensor[0].numel() ** -0.5)
            else:
                tensor += 0.1 * torch.randn_like(tensor)
    return model


def export(architecture, folder):
    """Writes `model.pt2`, and in `io.npz` the inputs and the eager outputs of two calls."""
    import torch

    model, rng = build(architecture), np.random.default_rng(0)
    sizes = [(2, 12), (3 if "batch" in architecture.dynamic else 2, 17 if "length" in architecture.dynamic else 12)]
    calls = [example(architecture.inputs, rng, *each) for each in sizes]
    arrays = {}
    for index, inputs in enumerate(calls):
        with torch.no_grad():
            outputs = model(**{name: torch.from_numpy(array) for name, array in inputs.items()})
        arrays |= {f"{index}/in/{name}": array for name, array in inputs.items()}
        arrays |= {f"{index}/out/{name}": x.numpy() for name, x in outputs.items() if isinstance(x, torch.Tensor)}
    shapes = {
        name: dict.fromkeys(
            np.flatnonzero(np.subtract(x.shape, calls[1][name].shape)).tolist(), torch.export.Dim.DYNAMIC
        )
        for name, x in calls[0].items()
    }
    keywords = {name: torch.from_numpy(array) for name, array in calls[0].items()}
    program = torch.export.export(model, (), keywords, dynamic_shapes=shapes)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    np.savez(folder / "io.npz", **arrays)


def measure(folder, **options):
    """Converts an exported model. Gives the report, and LiteRT's worst error relative to an output's peak."""
    result = litesmith.convert(folder / "model.pt2", **options)
    run = Interpreter(model_content=bytes(result), num_threads=1).get_signature_runner()
    errors = []
    with np.load(folder / "io.npz") as arrays:
        for call in "01":
            inputs, expected = (
                {key[len(at) :]: arrays[key] for key in arrays if key.startswith(at)}
                for at in (f"{call}/in/", f"{call}/out/")
            )
            outputs = run(**inputs)
            for name, wanted in expected.items():
                assert (outputs[name].shape, outputs[name].dtype) == (wanted.shape, wanted.dtype), name
                errors.append(np.abs(outputs[name] - wanted).max() / np.abs(wanted).max())
    return result.report, np.max(errors)
