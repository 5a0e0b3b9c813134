"""Infers how a file from the time of TensorFlow 1 upsamples images.

Bilinear UpSampling2D aligns the first pixels in standalone Keras, and in `tf.keras` up to TensorFlow 1.14. From 1.15
it aligns pixel centres. TensorFlow 1.13 to 2.1 all report Keras 2.2.4-tf, so the release is inferred from other keys.
"""

from __future__ import annotations

from litesmith.importers.keras.config import LayerSpec


def note_pixel_centers(model: LayerSpec) -> None:
    """Sets `half_pixel_centers` on each UpSampling2D, to None if the file does not determine it."""
    for layer in model.walk():
        if layer.kind == "UpSampling2D" and layer.config.get("interpolation") == "bilinear":
            layer.config["half_pixel_centers"] = _has_half_pixel_centers(model)


def _has_half_pixel_centers(model: LayerSpec) -> bool | None:
    if model.version.is_standalone or model.version < (2, 2, 4):
        return False
    configs = [layer.config for layer in model.walk()]
    initializers = [value for config in configs for key, value in config.items() if key.endswith("_initializer")]
    has_dtypes = ["dtype" in each.get("config", ()) for each in initializers if isinstance(each, dict)]
    # An input says whether it is ragged from 1.15 on, except in 2.0. An initializer has a dtype only in TensorFlow 1.
    if any("ragged" in config for config in configs) or (has_dtypes and not any(has_dtypes)):
        return True
    return False if has_dtypes and any("sparse" in config for config in configs) else None
