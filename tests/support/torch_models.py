"""Exports small PyTorch programs, and holds their import and their conversion against eager PyTorch."""

import warnings

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter as LiteRT
from torch.utils import _pytree as pytree

import litesmith
from litesmith.importers import load
from litesmith.runtime.interpreter import Interpreter


class Function(torch.nn.Module):
    """A function of tensors as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def randint(low, high, *shape, seed=0):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed))


def exported(model, inputs, other_inputs=None):
    """The program for `inputs`. A size that differs in `other_inputs` is dynamic."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    shapes = torch.export.ShapesCollection()
    inputs = tuple(x.clone() for x in inputs)
    for x, y in zip(inputs, other_inputs or (), strict=False):
        shapes[x] = {axis: torch.export.Dim.DYNAMIC for axis in range(x.ndim) if x.shape[axis] != y.shape[axis]}
    with warnings.catch_warnings(action="ignore"):
        return torch.export.export(module.eval(), inputs, dynamic_shapes=shapes if other_inputs else None)


def saved(program, folder):
    with warnings.catch_warnings(action="ignore"):
        torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def eager(model, inputs):
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        leaves = pytree.tree_leaves(model(*(x.clone() for x in inputs)))
    return [torch.as_tensor(leaf).resolve_conj().resolve_neg().numpy().copy() for leaf in leaves if leaf is not None]


def differences(found, expected, tolerance=2e-5):
    """What is wrong with each of the outputs `found`, by name."""
    wrong = {}
    for (name, x), y in zip(found.items(), expected, strict=False):
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            wrong[name] = f"{x.dtype}{list(x.shape)} is not {y.dtype}{list(y.shape)}"
            continue
        peak = np.abs(y[np.isfinite(y)]).max(initial=1) if y.dtype.kind in "fc" else 0
        close = np.isclose(x, y, tolerance, tolerance * peak, equal_nan=True) if peak else x == y
        if not close.all():
            wrong[name] = f"{x[~close][:3]} is not {y[~close][:3]}"
    return wrong


def assert_matches(path, model, calls, **options):
    """The imported graph and the converted file compute what `model` does, in a series of calls. Returns the result."""
    module = load(path)
    result = litesmith.convert(path, verify=False, **options)
    interpreter, litert = Interpreter(module), LiteRT(model_content=bytes(result)).get_signature_runner()
    [entry] = module.entries
    for inputs in calls:
        expected = eager(model, inputs)
        arrays = {name: x.numpy() for name, x in zip(entry.input_names, inputs, strict=True)}
        assert len(entry.output_names) >= len(expected)
        assert not (wrong := differences(interpreter.run(arrays), expected)), f"as imported: {wrong}"
        outputs = litert(**arrays)
        in_order = {name: outputs[name] for name in entry.output_names}
        assert not (wrong := differences(in_order, expected)), f"in LiteRT: {wrong}"
    return result


def assert_converts(model, folder, inputs, other_inputs=None, *, decomposed=False):
    """Exports a module or a function, and holds it against eager PyTorch on one or both sets of inputs."""
    program = exported(model, inputs, other_inputs)
    if decomposed:
        with warnings.catch_warnings(action="ignore"):
            program = program.run_decompositions()
    return assert_matches(saved(program, folder), model, [inputs, other_inputs or inputs])
