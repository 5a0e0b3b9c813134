"""Sampling an image at a grid of points."""

from __future__ import annotations

from litesmith.dialects.aten.base import shared
from litesmith.dialects.onnx import sampling

GridSampler = shared("grid_sampler", sampling.GridSample)
