"""MLIR text, in and out."""

from litesmith.ir.text.parser import parse
from litesmith.ir.text.printer import print_module

__all__ = ["parse", "print_module"]
