"""The aten dialect: the functional core of PyTorch's operators.

An op's operands have one element type, as the importer has applied PyTorch's promotion, and no op writes in place.
Sizes are i32 scalars and vectors. Subjects that few models need, such as spectra, load on demand.
"""

# ruff: noqa: F403
from litesmith.dialects.aten.base import *
from litesmith.dialects.aten.builder import *
from litesmith.dialects.aten.elementwise import *
from litesmith.dialects.aten.indexing import *
from litesmith.dialects.aten.layers import *
from litesmith.dialects.aten.tensors import *
