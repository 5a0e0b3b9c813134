"""The op definitions: each op's checks, its shape rule and its NumPy meaning.

An op that tf and tfl share is defined in `common`, and each dialect gives it a name. A dialect's core ops load with its
package, and its other modules when the registry is asked for a name that it does not have yet.
"""

from litesmith.ir import registry

registry.add_package("litesmith.dialects.tf", "tf")
registry.add_package("litesmith.dialects.tfl", "tfl")
registry.add_package("litesmith.dialects.stablehlo", "stablehlo", "mhlo", "chlo")
registry.add_package("litesmith.dialects.onnx", "onnx")
registry.add_package("litesmith.dialects.aten", "aten")
registry.add_package("litesmith.dialects.other", registry.ANY_DIALECT)
