"""Writes a module of tfl ops as a .tflite file."""

from litesmith.exporters.tflite.model import operator_table, tflite_bytes, write_tflite

__all__ = ["operator_table", "tflite_bytes", "write_tflite"]
