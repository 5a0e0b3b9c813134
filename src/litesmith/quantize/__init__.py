"""Quantization parameters, calibration, repair and search: one core for every back end."""
