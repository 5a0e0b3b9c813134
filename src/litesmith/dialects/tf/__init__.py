"""The tf dialect. This namespace has the core tensor ops; other subjects, such as lists or images, load on demand."""

from litesmith.dialects.tf.arrays import *
from litesmith.dialects.tf.builder import *
from litesmith.dialects.tf.convolution import *
from litesmith.dialects.tf.elementwise import *
from litesmith.dialects.tf.graph import *
from litesmith.dialects.tf.layers import *
from litesmith.dialects.tf.products import *
from litesmith.dialects.tf.reductions import *
