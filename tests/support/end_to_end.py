"""Holds an imported model, and the .tflite file made of it, against what its own framework computes."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

import litesmith
from litesmith.importers import load
from litesmith.ir.verifier import verify
from litesmith.runtime.interpreter import Interpreter


def imported(path):
    """The model as the reference interpreter runs it: a function from a list of inputs to a list of outputs."""
    module = load(path)
    verify(module)
    interpreter = Interpreter(module)
    return lambda arrays: interpreter.call(module.entries[0], arrays)


class Converted:
    """The same for the converted file in LiteRT."""

    def __init__(self, path):
        self.interpreter = LiteRT(model_content=bytes(litesmith.convert(path, verify=False)))
        self.ops = [op["op_name"] for op in self.interpreter._get_ops_details() if op["op_name"] != "DELEGATE"]

    def __call__(self, arrays):
        inputs = self.interpreter.get_input_details()
        if any(tuple(tensor["shape"]) != array.shape for tensor, array in zip(inputs, arrays, strict=True)):
            for tensor, array in zip(inputs, arrays, strict=True):
                self.interpreter.resize_tensor_input(tensor["index"], array.shape, strict=True)
        self.interpreter.allocate_tensors()
        for tensor, array in zip(inputs, arrays, strict=True):
            self.interpreter.set_tensor(tensor["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(tensor["index"]) for tensor in self.interpreter.get_output_details()]


def assert_same(got, wanted, names=None, tolerance=1e-4):
    """Names every output that differs, since one model holds many cases."""
    faults = []
    for name, have, want in zip(names or range(len(wanted)), got, map(np.asarray, wanted), strict=True):
        is_exact = want.dtype.kind in "iub"
        if have.shape != want.shape or (have.dtype != want.dtype and (is_exact or have.dtype.kind in "iub")):
            faults.append(f"{name}: {have.dtype}{have.shape}, not {want.dtype}{want.shape}")
            continue
        have, want = have.astype(np.complex128), want.astype(np.complex128)
        limit = 0 if is_exact else tolerance * np.abs(want[np.isfinite(want)]).max(initial=1e-6)
        if not np.allclose(have, want, rtol=0, atol=limit, equal_nan=True):
            faults.append(f"{name}: off by {np.abs(have - want).max():.2g}, where the peak is {np.abs(want).max():.2g}")
    assert not faults, "\n".join(faults)
