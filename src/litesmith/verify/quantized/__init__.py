"""Compares a quantized model with its float form: a measure for each kind of output, limits, and the guard."""
