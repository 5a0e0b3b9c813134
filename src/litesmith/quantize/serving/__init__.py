"""Quantization for TensorFlow and XLA servers: from tf ops to tf ops, to be written as a SavedModel.

The order is: prepare, lift each layer into a function, calibrate, annotate types, swap the functions' bodies, lower.
"""
