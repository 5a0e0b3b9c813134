"""Modules of tf ops, to a GraphDef or a SavedModel."""

from litesmith.exporters.tensorflow.graphdef import write_graphdef
from litesmith.exporters.tensorflow.saved_model import write_saved_model

__all__ = ["write_graphdef", "write_saved_model"]
