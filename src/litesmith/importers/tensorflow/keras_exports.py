"""Finds random layers that are still active in a Keras 3 export.

`model.export()` calls a model without `training`, and the augmentation layers take that to mean training. The export
then gives another result on each call, where `model.predict` does not.
"""

from __future__ import annotations

import re
import warnings

from litesmith.dialects.common.state import Handle, Write
from litesmith.errors import ConversionError
from litesmith.ir import Function, Value

_SEED_STATE = "seed_generator_state"
_AUGMENTATION = re.compile(
    r"(aug_mix|cut_mix|mix_up|mosaic|rand_augment|solarization|random_(brightness|color_\w+?|contrast|crop"
    r"|elastic_transform|erasing|flip|gaussian_blur|grayscale|hue|invert|perspective|posterization|rotation"
    r"|saturation|sharpness|shear|translation|zoom))(_\d+)*"
)
"""The names that Keras gives augmentation layers. An export records no classes."""

_REMEDY = (
    "convert the .keras file, or export the model for inference: archive = keras.export.ExportArchive(); "
    "archive.track(model); archive.add_endpoint('serve', lambda x: model(x, training=False), input_signature); "
    "archive.write_out(path)"
)


def refuse_active_augmentation(entry: Function) -> None:
    """Raises if this inference signature augments its images, and warns if another Keras layer in it is random."""
    seeded = [_is_seed(op.resource) for op in entry.walk() if isinstance(op, Write)]
    if not seeded or not all(seeded):  # A signature that changes weights trains, and may augment on purpose.
        return
    draws = [op.location for op in entry.walk() if op.name.startswith("tf.Stateless") and "Random" in op.name]
    found = {scope: at for at in reversed(draws) for scope in at.name.split("/") if _AUGMENTATION.fullmatch(scope)}
    if found:
        raise ConversionError(
            f"this Keras 3 export still applies random augmentation ({', '.join(sorted(found))}), "
            "so its results change from call to call and are not those of model.predict",
            at=found[min(found)],
            hint=_REMEDY,
        )
    if draws:
        warnings.warn(
            f"a Keras layer draws random numbers at '{draws[0].name}', so the results change from call to call. "
            f"If it is an augmentation layer, {_REMEDY}",
            stacklevel=2,
        )


def _is_seed(resource: Value) -> bool:
    handle = resource.made_by(Handle)
    return handle is not None and _SEED_STATE in handle.shared_name
