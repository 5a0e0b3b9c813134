"""The set of lowerings. The modules of this package add to it, and `lowering` imports them all."""

from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Patterns

RULES = Patterns(TfBuilder)
