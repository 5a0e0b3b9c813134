"""Quantization: parameters, calibration, repair, search and the guard, with a back end for each kind of output.

The modules at this level know no dialect. `lite` makes `.tflite` models of them, and `serving` SavedModels.
"""

from litesmith.quantize.options import QuantizeOptions

__all__ = ["QuantizeOptions"]
