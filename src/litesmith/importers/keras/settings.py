"""Every key that a built-in layer's configuration may have. A layer with any other key is refused.

A key that the lowering ignored could change what the layer computes, as a new release of Keras may add one at any
time. The tests hold this table against `get_config` of the installed releases.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

_OF_EVERY_LAYER = frozenset({"name", "trainable", "dtype", "batch_input_shape", "dynamic"})
FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
"""The endings of keys that only training uses."""


class Settings(NamedTuple):
    """The keys of one layer class."""

    read: frozenset[str]
    harmless: frozenset[str]
    """Keys that cannot change a result at inference, or that only restate the shapes of the weights."""
    only: Mapping[str, Any]
    """Keys that convert only with Keras's default value."""
    always: frozenset[str]
    """Keys that every release writes. In an .h5 file, which names no modules, a class without one is a custom one."""

    def knows(self, key: str) -> bool:
        return any(key in keys for keys in (_OF_EVERY_LAYER, *self[:3])) or key.endswith(FOR_TRAINING)


SETTINGS: dict[str, Settings] = {}


def _declare(kinds: str, read: str = "", harmless: str = "", **only: Any) -> None:
    """Declares the settings of layer classes. `#` in a name stands for each rank, and `!` marks a key in `always`."""
    always = frozenset(key[:-1] for key in f"{read} {harmless}".split() if key.endswith("!"))
    read_keys, harmless_keys = (frozenset(keys.replace("!", "").split()) for keys in (read, harmless))
    settings = Settings(read_keys, harmless_keys, only, always)
    SETTINGS.update({kind.replace("#", rank): settings for kind in kinds.split() for rank in "123"})


# LoRA is merged into the kernel when a file is written or read, and the quantization mode is evident from the weights.
_MERGED = "lora_rank lora_alpha quantization_config"
_WINDOW = "strides! padding! data_format dilation_rate"
_CONVOLUTION = f"{_WINDOW} activation! use_bias!"
_RANDOM = "seed rng_type"
_CELL = "activation! use_bias! dropout recurrent_dropout"
_GATED_CELL = f"{_CELL} recurrent_activation! separate_gates"
_CELL_HARMLESS = f"implementation unit_forget_bias {_RANDOM}"
_LOOP = "return_sequences! return_state unroll go_backwards stateful time_major zero_output_for_mask num_constants"
_LOOP_HARMLESS = f"input_dim input_length {_CELL_HARMLESS}"

_declare("Functional", "input_layers output_layers layers")
_declare("Sequential", "build_input_shape layers")
_declare("InputLayer", "batch_shape sparse ragged", "optional", type_spec=None)
_declare("Pipeline", "layers")
_declare("TimeDistributed", "layer!")
_declare("SpectralNormalization", "layer!", "power_iterations!")

_declare("QuantizeAnnotate", "layer!", "quantize_config!")
_declare("QuantizeWrapper QuantizeWrapperV2", "layer! quantize_config!")
_declare("QuantizeLayer", "quantizer!")
_declare("QuantizeAwareActivation", "activation! num_bits narrow_range")
_declare("NoOpActivation")
_declare("PruneLowMagnitude", "layer!", "pruning_schedule! block_size block_pooling_type sparsity_m_by_n")
_declare(
    "ClusterWeights ClusterWeightsRNN ClusterWeightsMHA",
    "layer! preserve_sparsity",
    "number_of_clusters! cluster_centroids_init cluster_gradient_aggregation cluster_per_channel",
)

_declare("Dense", "units! activation! use_bias", _MERGED)
_declare("TernaryDense", "activation! use_bias threshold!", "units!")
_declare("EinsumDense", "equation! activation! bias_axes output_shape!", _MERGED)
_declare("Embedding", "mask_zero! output_dim!", f"input_dim! input_length sparse {_MERGED}")
_declare(
    "ReversibleEmbedding",
    "mask_zero! output_dim! tie_weights! logit_soft_cap",
    f"input_dim! reverse_dtype {_MERGED}",  # Half precision computes in float32 here too.
)
_declare("Masking", "mask_value!")
_declare("Identity Add Average Subtract Multiply Maximum Minimum")
_declare("Concatenate UnitNormalization", "axis!")
_declare("Dot", "axes! normalize")
_declare("ActivityRegularization", "", "l1! l2!")
_declare("Dropout AlphaDropout GaussianDropout SpatialDropout#D", "rate!", f"noise_shape data_format {_RANDOM}")
_declare("GaussianNoise", "stddev!", _RANDOM)
_declare("StochasticDepth", "drop_path_rate!")
_declare("LayerScale", "", "projection_dim! init_values")
_declare("CustomScaleLayer", "scale!")

_declare("Activation", "activation!")
_declare("ReLU", "max_value! negative_slope threshold")
_declare("LeakyReLU", "alpha negative_slope")
_declare("ELU", "alpha!")
_declare("ThresholdedReLU", "theta!")
_declare("PReLU", "", "shared_axes!")
_declare("Softmax", "axis! robust_masking")

_declare("Conv#D", _CONVOLUTION, f"filters! kernel_size! groups rank {_MERGED}")
_declare("Conv#DTranspose", f"{_CONVOLUTION} output_padding", "filters! kernel_size! rank", groups=1)
_declare("DepthwiseConv#D SeparableConv#D", _CONVOLUTION, "filters kernel_size! depth_multiplier! rank groups")
_declare(
    "LocallyConnected#D",
    "kernel_size! strides! activation! use_bias! data_format implementation",
    "filters!",
    padding="valid",
)
_declare("MaxPooling#D AveragePooling#D", "pool_size! strides! padding! data_format")
_declare("AdaptiveMaxPooling#D AdaptiveAveragePooling#D", "output_size! data_format!")
_declare("GlobalMaxPooling#D GlobalAveragePooling#D", "data_format keepdims")

_declare("Flatten", "data_format")
_declare("Reshape", "target_shape!")
_declare("Permute", "dims!")
_declare("RepeatVector", "n!")
_declare("ZeroPadding#D", "padding! data_format")
_declare("Cropping#D", "cropping! data_format")
_declare("UpSampling#D", "size! data_format interpolation half_pixel_centers")

_declare(
    "BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization",
    "axis! epsilon! center! scale! renorm virtual_batch_size",
    "momentum! renorm_clipping renorm_momentum synchronized fused adjustment",
)
_declare("LayerNormalization", "axis! epsilon! center! scale! rms_scaling")
_declare("GroupNormalization", "groups! axis! epsilon! center! scale!")
_declare("RMSNormalization", "axis! epsilon!")

_declare("SimpleRNNCell", f"units! {_CELL}", _CELL_HARMLESS)
_declare("LSTMCell", f"units! {_GATED_CELL}", _CELL_HARMLESS)
_declare("GRUCell", f"units! {_GATED_CELL} reset_after", _CELL_HARMLESS)
_declare("ConvLSTMCell", f"{_GATED_CELL} {_WINDOW}", f"filters! kernel_size! rank {_CELL_HARMLESS}")
_declare("CuDNNLSTMCell CuDNNGRUCell", "units!", _CELL_HARMLESS)
_declare("StackedRNNCells", "cells")
_declare("RNN", f"cell! {_LOOP}", _LOOP_HARMLESS)
_declare("SimpleRNN", f"units! {_CELL} {_LOOP}", _LOOP_HARMLESS)
_declare("LSTM", f"units! {_GATED_CELL} {_LOOP}", _LOOP_HARMLESS)
_declare("GRU", f"units! {_GATED_CELL} reset_after {_LOOP}", _LOOP_HARMLESS)
_declare("ConvLSTM#D", f"{_GATED_CELL} {_WINDOW} {_LOOP}", f"filters! kernel_size! {_LOOP_HARMLESS}")
_declare("CuDNNLSTM CuDNNGRU", f"units! {_LOOP}", _LOOP_HARMLESS)
_declare("Bidirectional", "layer! backward_layer merge_mode!", num_constants=0)

_HEADS = "use_bias dropout! use_gate sliding_window"
_declare(
    "MultiHeadAttention",
    f"{_HEADS} num_heads! key_dim! value_dim! output_shape attention_axes! softmax_robust_masking",
    f"query_shape key_shape value_shape {_RANDOM}",
)
_declare(
    "GroupedQueryAttention GroupQueryAttention", f"{_HEADS} num_query_heads! num_key_value_heads! head_dim!", _RANDOM
)
_declare("Attention", "use_scale! score_mode dropout causal", _RANDOM)
_declare("AdditiveAttention", "use_scale! dropout causal", _RANDOM)

_IMAGES = "data_format bounding_box_format"
_declare("Rescaling", "scale! offset")
_declare("Normalization", "axis! mean variance invert")
_declare(
    "Resizing",
    "height! width! interpolation! antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_value data_format",
    "bounding_box_format",
    fill_mode="constant",
)
_declare("CenterCrop", "height! width! data_format", "bounding_box_format")
_declare("RandomCrop", "height! width!", f"{_IMAGES} {_RANDOM}")
_declare("AutoContrast", "value_range!", _IMAGES)
_declare(
    "ContrastLimitedAdaptiveHistogramEqualization",
    "value_range! clip_limit! tile_grid_size! data_format",
    "bounding_box_format",
)
_declare("MaxNumBoundingBoxes", "max_number! fill_value", _IMAGES)
_declare("CategoryEncoding", "num_tokens! output_mode!", "sparse")
_declare("Discretization", "bin_boundaries! output_mode", "num_bins epsilon sparse")
_declare(
    "IntegerLookup StringLookup",
    "vocabulary invert! mask_token! num_oov_indices! oov_token output_mode max_tokens pad_to_max_tokens oov_method "
    "vocabulary_size vocabulary_dtype idf_weights salt",
    "sparse has_input_vocabulary encoding",  # The encoding only decodes what get_vocabulary() returns.
)
_declare("Hashing", "num_bins! salt! mask_value output_mode", "sparse")
_declare("HashedCrossing", "num_bins! output_mode!", "sparse")
_declare(
    "MelSpectrogram",
    "fft_length! sequence_stride! sequence_length! window! sampling_rate! num_mel_bins! min_freq! max_freq! "
    "power_to_db! top_db! mag_exp! min_power! ref_power!",
)
_declare(
    "STFTSpectrogram",
    "mode! frame_length! frame_step! padding! data_format expand_dims",
    "fft_length window periodic scaling",  # The weights hold the transform that these describe.
)

_FILL = "fill_mode fill_value interpolation"
AUGMENTATIONS = {
    "AugMix": "all_ops alpha chain_depth! factor interpolation num_chains",
    "CutMix": "factor!",
    "Equalization": "bins!",
    "MixUp": "alpha!",
    "Mosaic": "offset!",
    "RandAugment": "factor! interpolation num_ops",
    "RandomBrightness": "factor!",
    "RandomColorDegeneration": "factor!",
    "RandomColorJitter": "brightness_factor! contrast_factor hue_factor saturation_factor",
    "RandomContrast": "factor!",
    "RandomElasticTransform": f"factor! scale {_FILL}",
    "RandomErasing": "factor! fill_value scale",
    "RandomFlip": "mode!",
    "RandomGaussianBlur": "factor! kernel_size sigma",
    "RandomGrayscale": "factor!",
    "RandomHeight": "factor! interpolation",
    "RandomHue": "factor!",
    "RandomInvert": "factor!",
    "RandomPerspective": "factor! fill_value interpolation scale",
    "RandomPosterization": "factor!",
    "RandomRotation": f"factor! {_FILL}",
    "RandomSaturation": "factor!",
    "RandomSharpness": "factor!",
    "RandomShear": f"x_factor! y_factor {_FILL}",
    "RandomTranslation": f"height_factor! width_factor {_FILL}",
    "RandomWidth": "factor! interpolation",
    "RandomZoom": f"height_factor! width_factor {_FILL}",
    "Solarization": "addition_factor! threshold_factor",
}
"""The layers that change images only in training, with their settings."""

for _kind, _keys in AUGMENTATIONS.items():
    _declare(_kind, "", f"{_keys} value_range {_IMAGES} {_RANDOM}")


def missing_setting(kind: str, config: Mapping[str, Any]) -> str | None:
    """A key that Keras's class of this name always writes, and that `config` lacks."""
    return min(SETTINGS[kind].always - config.keys(), default=None) if kind in SETTINGS else None


def unknown_setting(kind: str, config: Mapping[str, Any]) -> str | None:
    """Returns a key of `config` that the lowering would ignore although it may change the result, or None."""
    settings = SETTINGS[kind]
    for key, value in config.items():
        if not settings.knows(key) or (key in settings.only and value not in (None, settings.only[key])):
            return key
    return None
