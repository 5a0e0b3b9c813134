"""Writes a module of tfl ops as a .tflite file."""

from litesmith.exporters.tflite.model import tflite_bytes, write_tflite

__all__ = ["tflite_bytes", "write_tflite"]
