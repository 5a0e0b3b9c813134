"""Reads and runs .tflite files with LiteRT's own code."""

from ai_edge_litert import schema_py_generated as official
from ai_edge_litert.interpreter import Interpreter

OPERATOR_NAMES = {code: name for name, code in vars(official.BuiltinOperator).items() if name.isupper()}


def unpack(data):
    return official.ModelT.InitFromPackedBuf(bytes(data), 0)


def operator_names(model):
    codes = [model.operatorCodes[op.opcodeIndex] for graph in model.subgraphs for op in graph.operators or ()]
    return [OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes]


def metadata(model):
    return {item.name.decode(): bytes(model.buffers[item.buffer].data) for item in model.metadata}


def runner(data, signature=None):
    """A function from the inputs, in the order of their names, to the outputs in the order of theirs."""
    run = Interpreter(model_content=bytes(data)).get_signature_runner(signature)
    names = sorted(run.get_input_details())
    return lambda *inputs: [array for _, array in sorted(run(**dict(zip(names, inputs, strict=True))).items())]
