"""Reads a .tflite file into the tfl dialect."""

from litesmith.importers.tflite.model import import_tflite

__all__ = ["import_tflite"]
