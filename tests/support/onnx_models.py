"""Builds ONNX models, and holds what litesmith makes of them against ONNX Runtime.

assert_node("Add", [floats(2, 3), Const(floats(3))])
assert_node("Split", [floats(4, 2)], outputs=2, opset=11, axis=0, split=[1, 3])
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from litesmith.importers import load
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert

OPSET = 23


class Const(NamedTuple):
    """An operand that is an initializer. Python's ints and floats become int64 and float32."""

    data: object


def floats(*shape, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=-9, high=10, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def as_array(data):
    array = np.asarray(data)
    return array.astype(np.float32) if array.dtype == np.float64 and not hasattr(data, "dtype") else array


def value_info(name, array=None, dynamic=()):
    """The declaration of a tensor like `array`, with these axes dynamic; without an array, of any type."""
    if array is None:
        return onnx.ValueInfoProto(name=name)
    axes = range(array.ndim) if dynamic is True else dynamic
    shape = [None if axis in axes else size for axis, size in enumerate(array.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def model_of(nodes, inputs, outputs, constants=None, *, opset=OPSET, dynamic=(), functions=()):
    """A model of these nodes. `inputs` and `constants` are arrays by name, and `outputs` are names.

    `dynamic` lists the dynamic axes of the first input, or has them by the inputs' names. True stands for all axes.
    """
    dynamic = dynamic if isinstance(dynamic, dict) else {next(iter(inputs), ""): dynamic}
    graph = helper.make_graph(
        nodes,
        "model",
        [value_info(name, array, dynamic.get(name, ())) for name, array in inputs.items()],
        [value_info(name) for name in outputs],
        [numpy_helper.from_array(as_array(data), name) for name, data in (constants or {}).items()],
    )
    opsets = {"": opset, "ai.onnx.ml": 3, "com.microsoft": 1} | {function.domain: 1 for function in functions}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)


def node_model(op_type, operands, *, outputs=1, opset=OPSET, dynamic=(), domain="", **attrs):
    """A model of one node, and its inputs `x0`, `x1` and so on. An operand is an array, a `Const` or None."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    constants = {name: operand.data for name, operand in given.items() if isinstance(operand, Const)}
    inputs = {name: as_array(operand) for name, operand in given.items() if name not in constants}
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op_type, names, results, domain=domain, **attrs)
    return model_of([node], inputs, results, constants, opset=opset, dynamic=dynamic), inputs


def imported(model, *selection):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        return load(path, *selection)


def run_in_onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def run_in_reference(model, inputs):
    """The outputs in ONNX's own NumPy implementation, for what ONNX Runtime has no kernel for."""
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run(None, inputs)


def assert_model(model, *calls, tolerance=1e-5, oracle=run_in_onnx_runtime):
    """Holds the inferred shapes, the interpreter and the converted file in LiteRT against the oracle on each call.

    Returns the converted module.
    """
    source, module = imported(model), converted(imported(model))
    for inputs in calls:
        wanted = [np.asarray(each) for each in oracle(model, inputs)]
        for value, array in zip(source.entries[0].body.results, wanted, strict=True):
            assert not value.type.shape_conflicts(array.shape), f"inferred {value.type}, but it is {array.shape}"
        _assert_close("the interpreter", Interpreter(source).run(inputs).values(), wanted, tolerance)
        ordered = [inputs[name] for name in module.entries[0].input_names]
        _assert_close("LiteRT", run_in_litert(module, *ordered), wanted, tolerance)
    return module


def assert_node(op_type, operands, *, tolerance=1e-5, oracle=run_in_onnx_runtime, **settings):
    """`assert_model` on a `node_model`."""
    return assert_model(*node_model(op_type, operands, **settings), tolerance=tolerance, oracle=oracle)


def op_names(module):
    """The operators of a converted module in order, without their dialect."""
    ops = (op for op in module.entries[0].walk() if op.results and op.result.constant is None)
    return [op.source_name for op in ops if op.source_name != "no_value"]


def _assert_close(runner, found, wanted, tolerance):
    for index, (got, want) in enumerate(zip(found, wanted, strict=True)):
        where = f"output {index} in {runner}"
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{where}: {got.dtype}{got.shape}"
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where)
