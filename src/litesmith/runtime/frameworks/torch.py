"""PyTorch modules and exported programs, run eagerly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from litesmith.dialects.aten import ELEMENT_TYPES
from litesmith.importers.live.torch_module import at_inference, device_of, keyword_order
from litesmith.importers.pytorch.program import UPDATED
from litesmith.ir import Array
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import Signatures, SourceRuntime


class TorchRuntime(SourceRuntime):
    """Takes an `nn.Module` or an `ExportedProgram`, and leaves its state as it was."""

    name = f"PyTorch {torch.__version__.partition('+')[0]}"

    def __init__(self, model: Any, signatures: Signatures, *, has_state: bool) -> None:
        self._program = model if isinstance(model, torch.export.ExportedProgram) else None
        self._module = model if self._program is None else model.module()
        self._has_state = has_state
        if self._program is None:
            self.advice = (
                "torch.export may have missed something, such as an assignment to a submodule's buffer, "
                f"which copy_() avoids; if not, {self.advice}"
            )
        [self._names] = signatures.values()
        narrow = (x.dtype for x in self._module.parameters() if x.is_floating_point() and x.element_size() < 4)
        self.precision = max((torch.finfo(dtype).eps for dtype in narrow), default=0.0)

    def _run(self, calls: Sequence[Call]) -> Outputs:
        module = self._module
        attributes = (x for each in module.modules() for x in vars(each).values() if isinstance(x, torch.Tensor))
        tensors = [*module.parameters(), *module.buffers(), *attributes] if self._has_state else []
        with at_inference(module):
            saved = [(tensor, tensor.clone()) for tensor in tensors]
            buffers = [(each, dict(each._buffers)) for each in module.modules()]  # `forward` may assign new ones.
            try:
                return [self._call(inputs) for _, inputs in calls]
            finally:
                for tensor, initial in saved:
                    tensor.copy_(initial)
                for each, initial in buffers:
                    each._buffers.update(initial)

    def _call(self, arrays: Any) -> dict[str, Array]:
        inputs = {name: _tensor(arrays[name]).to(device_of(self._module)) for name in self._names.inputs}
        arguments, keywords = self._arguments(inputs)
        leaves = [leaf for leaf in pytree.tree_leaves(self._module(*arguments, **keywords)) if leaf is not None]
        leaves += [inputs[name.removesuffix(UPDATED)] for name in self._names.outputs[len(leaves) :]]
        return dict(zip(self._names.outputs, map(_array, leaves), strict=True))

    def _arguments(self, inputs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        if self._program is None:
            return ((), inputs) if keyword_order(self._module, list(inputs)) else (list(inputs.values()), {})
        given, leaves = iter(inputs.values()), []
        for spec in self._program.graph_signature.input_specs:
            if spec.kind.name == "USER_INPUT":
                is_tensor = isinstance(spec.arg, torch.export.graph_signature.TensorArgument)
                leaves.append(
                    spec.arg.value if hasattr(spec.arg, "value") else next(given) if is_tensor else next(given).item()
                )
        arguments, keywords = pytree.tree_unflatten(leaves, self._program.call_spec.in_spec)
        return arguments, keywords


def _tensor(array: Array) -> Any:
    """A copy, as the model may write to it. It goes through bytes, since PyTorch does not take NumPy's bfloat16."""
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.zeros(array.shape, dtype=dtype)
    return torch.frombuffer(bytearray(array.tobytes()), dtype=dtype).reshape(array.shape)


def _array(result: Any) -> Array:
    tensor = torch.as_tensor(result).detach().cpu().resolve_conj().resolve_neg()
    dtype = ELEMENT_TYPES[str(tensor.dtype).removeprefix("torch.")]
    return np.array((tensor.float() if dtype.is_float and dtype.bits < 32 else tensor).numpy(), dtype.numpy)
