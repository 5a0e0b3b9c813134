"""The tf dialect. This namespace has the everyday ops; the rarer ones stay in their modules, which load on demand."""

from litesmith.ops.tf.builder import *
from litesmith.ops.tf.convolution import *
from litesmith.ops.tf.graph import *
from litesmith.ops.tf.layers import *
from litesmith.ops.tf.products import *
from litesmith.ops.tf.shared import *
