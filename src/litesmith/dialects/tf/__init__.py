"""The tf dialect. This namespace has the everyday ops; the rarer ones stay in their modules, which load on demand."""

from litesmith.dialects.tf.builder import *
from litesmith.dialects.tf.convolution import *
from litesmith.dialects.tf.graph import *
from litesmith.dialects.tf.layers import *
from litesmith.dialects.tf.products import *
from litesmith.dialects.tf.shared import *
