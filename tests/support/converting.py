"""Converts a module that a test has built, and runs it."""

import warnings

from litesmith.driver.options import Options
from litesmith.driver.stages import to_tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import run_passes


def converted(module, target="litert"):
    with warnings.catch_warnings(action="ignore"):
        run_passes(module, to_tfl(Options(target=target)))
    return module


def run_in_litert(module, *inputs, reference_kernels=False):
    """The outputs of a tfl module, in order. It runs in this process, which is quick."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF if reference_kernels else OpResolverType.AUTO
    runner = Interpreter(
        model_content=tflite_bytes(module), experimental_op_resolver_type=kernels
    ).get_signature_runner()
    entry = module.entries[0]
    outputs = runner(**dict(zip(entry.input_names, inputs, strict=True)))
    return [outputs[name] for name in entry.output_names]
