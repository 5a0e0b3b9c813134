"""Writes the table of op signatures from the installed TensorFlow's registry. Run it when TensorFlow gains ops."""

import re
from pathlib import Path

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_registry

from litesmith.formats.tensorflow import data_types
from litesmith.formats.tensorflow.op_signatures import TABLE_PATH, Argument, from_op_def

# TensorFlow 1's optimizers, input pipelines and accelerators' plumbing. They are still imported, with guessed types.
LEFT_OUT = re.compile(
    "Dataset|TPU|^(Sparse)?Apply|BoostedTrees|Experimental|Collective|Nccl|SparseCore|Queue|Reader|Barrier|"
    "Accumulator|Stage|Embedding|MultiDevice|Infeed|Outfeed|Sdca|Anonymous|Minibatch|XlaSparse|CandidateSampler|"
    "Writer|^Write|Requantize$"
)
UNLISTED = (
    "CustomAggregator",
    "DumpTensor",
    "InfeedDequeueTuple",
    "OutfeedEnqueueTuple",
    "_FusedConv2D",
    "_FusedMatMul",
    "_FusedBatchNormEx",
    "_FusedDepthwiseConv2dNative",
    "Requantize",
    "UniformRequantize",
)
TYPE_NAMES = list(data_types.NUMBERS)


def spell(argument: Argument) -> str:
    count = f"{argument.count_attr}*" if argument.count_attr else ""
    return f"{'&' * argument.is_reference}{argument.name}:{count}{argument.type_attr or TYPE_NAMES[argument.data_type]}"


def line(name: str) -> str:
    signature = from_op_def(op_def_registry.get(name))
    attrs = []
    for attr, kind in signature.attr_kinds.items():
        default = signature.defaults.get(attr)
        spelled = "" if default is None else f"={TYPE_NAMES[default] if kind == 'type' else default}"
        attrs.append(f"{attr}:{kind}{spelled}")
    parts = [[name], map(spell, signature.inputs), map(spell, signature.outputs), attrs]
    return "; ".join([*map(" ".join, parts), *["stateful"] * signature.is_stateful]).rstrip()


def main() -> None:
    listed = {name for name in (*dir(tf.raw_ops), *dir(gen_xla_ops)) if not LEFT_OUT.search(name)}
    names = sorted(name for name in listed.union(UNLISTED) if op_def_registry.get(name))
    header = f"# Written by tools/write_op_signatures.py from the op registry of TensorFlow {tf.__version__}."
    Path(TABLE_PATH).write_text("\n".join([header, *map(line, names), ""]), encoding="ascii")


if __name__ == "__main__":
    main()
