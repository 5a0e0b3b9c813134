"""Removes the flattening before a dense layer, which a microcontroller does by copying the tensor within its arena."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Module, Outcome, Patterns, Skip, define_pass, rewrite

FLATTENING = Patterns(TflBuilder)


@define_pass("tfl-drop-flattening")
def drop_flattening(module: Module) -> None:
    """Lets dense layers cut their inputs into rows themselves. Delegates do not take that; LiteRT Micro does."""
    rewrite(module, FLATTENING, folding=False)


@FLATTENING.on(tfl.FullyConnected)
def read_before_flattening(dense: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(flatten(x)) -> fully_connected(x)"""
    flatten = dense.x.made_only_for_this_by(common.Reshaping)
    if flatten is None or flatten.x.type.quant != dense.x.type.quant:
        return None
    if dense.x.rank != 2 or not flatten.x.type.is_static or not 2 <= flatten.x.rank <= 4:
        return Skip("it does not make a matrix of a tensor with two to four fixed axes")
    attrs = dense.attrs | {"keep_num_dims": False}
    return b.create(tfl.FullyConnected, [flatten.x, *dense.operands[1:]], attrs, types=[dense.result.type]).result
