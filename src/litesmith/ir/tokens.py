"""The types of the values that only order ops, in the tf_executor dialect."""

from litesmith.ir.types import OpaqueType

CONTROL = OpaqueType("!tf_executor.control")
TOKEN = OpaqueType("!tf_executor.token")
