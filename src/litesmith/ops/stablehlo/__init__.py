"""The StableHLO dialect, with its twin MHLO and the common ops of CHLO."""

# ruff: noqa: F403
from litesmith.ops.stablehlo.base import *
from litesmith.ops.stablehlo.control import *
from litesmith.ops.stablehlo.elementwise import *
from litesmith.ops.stablehlo.indexing import *
from litesmith.ops.stablehlo.products import *
from litesmith.ops.stablehlo.reductions import *
from litesmith.ops.stablehlo.shapes import *
