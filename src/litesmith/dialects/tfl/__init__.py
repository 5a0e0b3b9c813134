"""The tfl dialect. This namespace has the tensor builtins; other subjects, such as control flow, load on demand."""

from litesmith.dialects.tfl.activation import *
from litesmith.dialects.tfl.affine import *
from litesmith.dialects.tfl.arrays import *
from litesmith.dialects.tfl.base import *
from litesmith.dialects.tfl.builder import *
from litesmith.dialects.tfl.detection import *
from litesmith.dialects.tfl.elementwise import *
from litesmith.dialects.tfl.indexing import *
from litesmith.dialects.tfl.reductions import *
