"""PyTorch modules and exported programs, by way of a `.pt2` file."""

from __future__ import annotations

import contextlib
import functools
import inspect
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from litesmith.errors import UsageError
from litesmith.importers import load
from litesmith.importers.live.naming import rename_signature
from litesmith.importers.pytorch.operators.activations import IN_TRAINING
from litesmith.importers.pytorch.program import UPDATED
from litesmith.importers.pytorch.registry import functional_name
from litesmith.importers.selection import InputSpec, Selection
from litesmith.ir import Module
from litesmith.ir.builtin import REFUSAL, UnknownOp

_EXAMPLE_BATCH = 2  # PyTorch takes a size of 1 to be fixed.
_EXAMPLE_EXTENTS = (64, 8, 256, 16384)  # For the other dynamic axes: a model may limit them from either side.
_MOST_ROUNDS = 5


def import_torch_object(model: Any, inputs: Sequence[InputSpec], folder: Path) -> Module:
    """Takes an `ExportedProgram`, or a module that `inputs` describes the arguments of."""
    if isinstance(model, torch.export.ExportedProgram):
        return _import_program(model, Selection(inputs), folder)
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"a {type(model).__name__} is not a model", hint="pass an nn.Module or an ExportedProgram")
    if isinstance(model, torch.jit.ScriptModule):
        raise UsageError("PyTorch cannot export TorchScript", hint="pass the nn.Module that it was made from")
    if not inputs or any(spec.shape is None for spec in inputs):
        example = next(iter(inspect.signature(model.forward).parameters), "x")
        hint = f"say what it takes: inputs={{'{example}': (1, 3, 224, 224)}}"
        raise UsageError("a PyTorch module does not know its inputs", hint=hint)
    if keywords := keyword_order(model, [spec.name for spec in inputs]):
        inputs = sorted(inputs, key=lambda spec: keywords.index(spec.name))
    with at_inference(model):
        program = _export(model, inputs, by_name=bool(keywords))
    module = _import_program(program, Selection(), folder)
    [entry] = module.entries
    renamed = {old + UPDATED: spec.name + UPDATED for old, spec in zip(entry.input_names, inputs, strict=True)}
    rename_signature(entry, [spec.name for spec in inputs], [renamed.get(name, name) for name in entry.output_names])
    return module


def keyword_order(model: Any, names: Sequence[str]) -> list[str]:
    """The names in the order of `forward`'s parameters. None if it has none of them, and so takes them by position."""
    parameters = inspect.signature(model.forward).parameters.values()
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    others = [name for name in names if name not in named]
    if len(others) == len(names) and not all(each.kind is each.VAR_KEYWORD for each in parameters):
        return []
    if others and not takes_any:
        raise UsageError(f"forward() has no parameter named '{others[0]}'", hint=f"it has {', '.join(named)}")
    return [name for name in named if name in names] + others


@contextlib.contextmanager
def at_inference(model: Any) -> Iterator[None]:
    """Puts a module into evaluation mode for a while, with the attention kernels that an export sees."""
    modes = {each: each.training for each in model.modules()}
    has_fast_path = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)  # It gives other numbers at padded positions.
        for each in modes:
            each.training = False  # A module that was made of an exported program has no `eval`.
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(has_fast_path)
        for each, mode in modes.items():
            each.training = mode


def device_of(model: Any) -> Any:
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), "cpu")


def _export(model: Any, inputs: Sequence[InputSpec], *, by_name: bool) -> Any:
    def attempt(extent: int) -> Any:
        examples, shapes = {}, torch.export.ShapesCollection()
        for name, shape, dtype in inputs:
            sizes = [size if size >= 0 else extent if axis else _EXAMPLE_BATCH for axis, size in enumerate(shape or ())]
            kind = getattr(torch, dtype.numpy_name if dtype else "float32")
            examples[name] = torch.zeros(sizes, dtype=kind, device=device_of(model))
            shapes[examples[name]] = {axis: torch.export.Dim.DYNAMIC for axis, n in enumerate(shape or ()) if n < 0}
        arguments = ((), examples) if by_name else (tuple(examples.values()), {})
        return torch.export.export(model, *arguments, dynamic_shapes=shapes if is_dynamic else None)

    is_dynamic = any(-1 in (spec.shape or ()) for spec in inputs)
    has_extents = any(-1 in (spec.shape or ())[1:] for spec in inputs)
    try:
        return attempt(_EXAMPLE_EXTENTS[0])
    except Exception:  # The user's own code has run, and may have raised anything.
        for extent in _EXAMPLE_EXTENTS[1:] * has_extents:
            with contextlib.suppress(Exception):
                return attempt(extent)
        raise


def _import_program(program: Any, selection: Selection, folder: Path) -> Module:
    """Has PyTorch decompose the operators that we lack, and those that it decomposes them into, as far as it can."""
    for turn in range(_MOST_ROUNDS):
        path = folder / f"model_{turn}.pt2"
        with warnings.catch_warnings(action="ignore"), _plain_containers(program):
            torch.export.save(program, path)
        module = load(path, selection)
        if not (table := _decompositions_for(module)) or turn + 1 == _MOST_ROUNDS:
            break
        try:
            with warnings.catch_warnings(action="ignore"):
                program = program.run_decompositions(table)
        except Exception:  # PyTorch cannot either, so the operators are reported as ones that we lack.
            break
    return module


@contextlib.contextmanager
def _plain_containers(program: Any) -> Iterator[None]:
    """Has the program take and return dicts and tuples for a while. PyTorch saves no class that lacks a saved name."""

    def skeleton(tree: Any) -> Any:
        if tree.is_leaf():
            return 0
        children = list(map(skeleton, tree.children()))
        keys = getattr(tree.context, "_fields", None) or getattr(tree.type, "__match_args__", None) or tree.context
        if isinstance(tree.context, list) and tree.context:  # A dict has its keys, and a dataclass two lists of them.
            keys = tree.context[0] if isinstance(tree.context[0], list) else tree.context
        has_keys = isinstance(keys, (list, tuple)) and len(keys) == len(children)
        return dict(zip(map(str, keys), children, strict=True)) if has_keys else tuple(children)

    call = program.module_call_graph[0].signature
    trees = call.in_spec, call.out_spec
    examples, program.example_inputs = program.example_inputs, None
    try:
        call.in_spec, call.out_spec = (pytree.tree_structure(skeleton(tree)) for tree in trees)
        yield
    finally:
        (call.in_spec, call.out_spec), program._example_inputs = trees, examples


def _decompositions_for(module: Module) -> dict[Any, Any]:
    lacking = {op.name for op in module.walk() if isinstance(op, UnknownOp) and op.attrs.get(REFUSAL) != IN_TRAINING}
    if not lacking:
        return {}
    known = {**torch._decomp.decomposition_table, **torch.export.default_decompositions()}
    table = {}
    for name, _, overload in (each.rpartition(".") for each in lacking):
        for spelling in filter(None, (name, functional_name(name))):
            with contextlib.suppress(AttributeError, KeyError):
                operator = functools.reduce(getattr, [*spelling.split("."), overload], torch.ops)
                table[operator] = known[operator]
    return table
