"""Each op once: its checks, its shape rule and its NumPy meaning.

An op that tf and tfl share is defined in `common`, and each dialect gives it a name. A module in a dialect's
package is imported only when a name is asked for that the everyday ops do not have.
"""

from litesmith.ir import registry

registry.add_package("litesmith.dialects.tf", "tf")
registry.add_package("litesmith.dialects.tfl", "tfl")
registry.add_package("litesmith.dialects.stablehlo", "stablehlo", "mhlo", "chlo")
registry.add_package("litesmith.dialects.other", registry.ANY_DIALECT)
