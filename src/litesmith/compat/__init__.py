"""The interface of `tf.lite`'s converter, so that a conversion script needs only its import changed."""

from typing import Any

from litesmith.compat.converter import TFLiteConverter
from litesmith.compat.settings import OpsSet, Optimize, RepresentativeDataset, TargetSpec

__all__ = ["OpsSet", "Optimize", "RepresentativeDataset", "TFLiteConverter", "TargetSpec"]


def __getattr__(name: str) -> Any:
    """`Interpreter` is LiteRT's own. With it, this module can stand in for `tf.lite` in a whole script."""
    if name != "Interpreter":
        raise AttributeError(f"module 'litesmith.compat' has no attribute '{name}'")
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter
