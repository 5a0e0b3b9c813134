"""The StableHLO dialect, with the equivalent ops of MHLO and the common ops of CHLO."""

# ruff: noqa: F403
from litesmith.dialects.stablehlo.base import *
from litesmith.dialects.stablehlo.control import *
from litesmith.dialects.stablehlo.elementwise import *
from litesmith.dialects.stablehlo.indexing import *
from litesmith.dialects.stablehlo.products import *
from litesmith.dialects.stablehlo.reductions import *
from litesmith.dialects.stablehlo.shapes import *
