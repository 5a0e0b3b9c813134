"""The onnx dialect: each op in the form of its newest opset, with ONNX's names for attributes.

An op of another domain has that in its name: `onnx.com.microsoft.Gelu`. This namespace has the ops on tensors; other
subjects load on demand.
"""

# ruff: noqa: F403
from litesmith.dialects.onnx.base import *
from litesmith.dialects.onnx.elementwise import *
from litesmith.dialects.onnx.indexing import *
from litesmith.dialects.onnx.products import *
from litesmith.dialects.onnx.reductions import *
from litesmith.dialects.onnx.searching import *
from litesmith.dialects.onnx.shapes import *
from litesmith.dialects.onnx.slicing import *
