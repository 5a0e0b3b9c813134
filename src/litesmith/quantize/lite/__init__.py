"""The back end for `.tflite` files: from float tfl ops to quantized ones.

compose -> calibrate -> plan precisions -> repair -> assign types -> annotate -> fuse -> finish

`plan` and `assign` only decide. `annotate`, `fuse` and `finish` only edit, and also run as upstream's passes.
"""
