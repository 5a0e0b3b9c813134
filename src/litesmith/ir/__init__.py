"""The intermediate representation: values, ops, regions, types and constants, and the machinery that rewrites them."""

from litesmith.ir.builder import Builder
from litesmith.ir.builtin import Call, CallOp, ConstantOp, Declared, Function, Module, Return, Terminator, op_class
from litesmith.ir.core import Block, Effect, Machine, Op, Value
from litesmith.ir.declarations import Attr, Operand, Operands, OptionalOperand
from litesmith.ir.dense import Dense
from litesmith.ir.dims import Dim, Shape, Sym, Unknown
from litesmith.ir.dtypes import Array, DType
from litesmith.ir.location import Frame, Location
from litesmith.ir.passes import Pass, define_pass, run_passes
from litesmith.ir.quantization import Quantization
from litesmith.ir.rewrite import Outcome, Patterns, Skip, erase_dead_ops, rewrite
from litesmith.ir.types import Type
from litesmith.ir.work import Work

__all__ = [
    "Array", "Attr", "Block", "Builder", "Call", "CallOp", "ConstantOp", "DType", "Declared", "Dense", "Dim",
    "Effect", "Frame", "Function", "Location", "Machine", "Module", "Op", "Operand", "Operands", "OptionalOperand",
    "Outcome", "Pass", "Patterns", "Quantization", "Return", "Shape", "Skip", "Sym", "Terminator", "Type", "Unknown",
    "Value", "Work", "define_pass", "erase_dead_ops", "op_class", "rewrite", "run_passes",
]  # fmt: skip
