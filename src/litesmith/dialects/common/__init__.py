"""Ops that tf and tfl share. A rewrite that is rooted at one of these serves both dialects."""

from litesmith.dialects.common.base import *
from litesmith.dialects.common.blocks import *
from litesmith.dialects.common.builder import *
from litesmith.dialects.common.elementwise import *
from litesmith.dialects.common.indexing import *
from litesmith.dialects.common.joining import *
from litesmith.dialects.common.products import *
from litesmith.dialects.common.reductions import *
from litesmith.dialects.common.resizing import *
from litesmith.dialects.common.shapes import *
from litesmith.dialects.common.slicing import *
