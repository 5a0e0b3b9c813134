"""Quantization: one driver, `quantizer`, and a back end for each output form.

The modules at this level know no dialect. `lite` makes `.tflite` models, and `serving` SavedModels and GraphDefs.
"""

from litesmith.quantize.options import QuantizeOptions

__all__ = ["QuantizeOptions"]
