"""Passes from tf to tf that prepare a model for TensorFlow's own kernels."""
