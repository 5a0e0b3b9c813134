"""JAX functions, called op by op on the CPU: XLA's simplifier, which `jit` would bring in, regroups arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import export

from litesmith.importers.live.naming import flat_names
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import Signatures, SourceRuntime


class JaxRuntime(SourceRuntime):
    """Takes a function of arrays, or a `jax.export.Exported`."""

    name = f"JAX {jax.__version__}"

    def __init__(self, function: Any, signatures: Signatures) -> None:
        self._function = function
        [self._names] = signatures.values()

    def _run(self, calls: Sequence[Call]) -> Outputs:
        with jax.default_device(jax.devices("cpu")[0]):
            results = [self._call([jax.numpy.asarray(inputs[n]) for n in self._names.inputs]) for _, inputs in calls]
        return [dict(zip(self._names.outputs, map(np.asarray, each), strict=True)) for each in results]

    def _call(self, arrays: list[Any]) -> list[Any]:
        if not isinstance(self._function, export.Exported):
            return list(flat_names(self._function(*arrays)).values())
        exported = self._function
        # The module leaves out the arguments that the function does not use.
        given = dict(zip(exported.module_kept_var_idx, arrays, strict=True))
        leaves = [given[i] if i in given else _zeros(aval) for i, aval in enumerate(exported.in_avals)]
        arguments, keywords = jax.tree.unflatten(exported.in_tree, leaves)
        return list(jax.tree.leaves(exported.call(*arguments, **keywords)))


def _zeros(aval: Any) -> Any:
    return np.zeros([size if isinstance(size, int) else 1 for size in aval.shape], aval.dtype)
