"""Imports the programs of `torch.export` into the aten dialect."""

from litesmith.importers.pytorch.program import import_pt2

__all__ = ["import_pt2"]
