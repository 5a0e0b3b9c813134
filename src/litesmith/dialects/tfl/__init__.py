"""The tfl dialect. This namespace has the everyday ops; the rarer ones stay in their modules, which load on demand."""

from litesmith.dialects.tfl.activation import *
from litesmith.dialects.tfl.affine import *
from litesmith.dialects.tfl.builder import *
from litesmith.dialects.tfl.shared import *
