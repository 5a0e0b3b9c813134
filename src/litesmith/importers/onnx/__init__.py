"""Imports ONNX models into the onnx dialect."""

from litesmith.importers.onnx.model import import_onnx

__all__ = ["import_onnx"]
