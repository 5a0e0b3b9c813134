"""Ops that tf and tfl share. A rewrite that is rooted at one of these serves both dialects."""

from litesmith.ops.common.base import *
from litesmith.ops.common.blocks import *
from litesmith.ops.common.builder import *
from litesmith.ops.common.elementwise import *
from litesmith.ops.common.indexing import *
from litesmith.ops.common.joining import *
from litesmith.ops.common.products import *
from litesmith.ops.common.reductions import *
from litesmith.ops.common.resizing import *
from litesmith.ops.common.shapes import *
from litesmith.ops.common.slicing import *
