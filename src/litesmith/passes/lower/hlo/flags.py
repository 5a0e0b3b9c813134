"""Upstream's other names for steps of the StableHLO lowering."""

from __future__ import annotations

from litesmith.dialects.tf import xla
from litesmith.ir import Module, define_pass
from litesmith.passes.lower.hlo import legalize_hlo
from litesmith.passes.lower.stages import legalize_tf


@define_pass("tfl-legalize-hlo", "tfl-legalize-chlo")
def legalize_hlo_to_tfl(module: Module) -> None:
    """Lowers StableHLO, MHLO and CHLO to tfl ops, by way of tf ops."""
    legalize_hlo(module)
    legalize_tf(module)


@define_pass("tf-xla-call-module-deserialization")
def deserialize_xla_calls(module: Module) -> None:
    """Moves the functions in each XlaCallModule's bytecode into the module."""
    xla.deserialize_calls(module)


@define_pass("tf-xla-call-module-serialization")
def serialize_xla_calls(module: Module) -> None:
    """Moves the functions that each XlaCallModule calls into it, as bytecode."""
    xla.serialize_calls(module)
