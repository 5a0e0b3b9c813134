"""The back end for tfl: from a float module to the quantized one that goes into a `.tflite` file.

float graph -> compose -> calibrate -> plan -> repair -> assign types -> annotate -> fuse -> guard

`plan` and `assign` only decide. `annotate`, `fuse` and `finish` only edit, and are upstream's passes too.
"""

from litesmith.quantize.lite.quantizer import Outcome, quantize

__all__ = ["Outcome", "quantize"]
