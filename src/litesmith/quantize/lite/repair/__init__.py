"""Repairs: changes that keep the float results and lower the quantization error. The search keeps those that help."""
