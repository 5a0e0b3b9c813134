"""The tfl dialect. This namespace has the everyday ops; the rarer ones stay in their modules, which load on demand."""

from litesmith.ops.tfl.activation import *
from litesmith.ops.tfl.affine import *
from litesmith.ops.tfl.builder import *
from litesmith.ops.tfl.shared import *
