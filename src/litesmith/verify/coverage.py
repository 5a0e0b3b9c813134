"""Tracks whether the outputs seen so far could have shown a fault. An empty or a constant one cannot."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array, Function
from litesmith.verify import metrics
from litesmith.verify.input_uses import outputs_fed_by_inputs
from litesmith.verify.reference import ReferenceRun

_SATURATION = 1e-3


class OutputCoverage:
    """What the runs that passed have shown of each output of some signatures."""

    def __init__(self, functions: list[Function], tolerance: float) -> None:
        self._tolerance = tolerance
        outputs = {
            (function.signature_key, name): is_fed and 0 not in (value.type.sizes or ())
            for function in functions
            for name, value, is_fed in zip(
                function.output_names, function.body.results, outputs_fed_by_inputs(function), strict=True
            )
        }
        # An output that no input could change is covered by one run.
        self._wanted = [key for key, can_vary in outputs.items() if can_vary] or list(outputs)
        self._uncovered = dict.fromkeys(self._wanted, "was never computed")
        self._saturated = set(self._wanted)
        self._seen: dict[tuple[str, str], dict[tuple[int, ...], Array]] = {key: {} for key in self._wanted}

    @property
    def shortfall(self) -> str:
        """Why an output is not covered yet; empty if all are."""
        return next((f"output '{name}' {why}" for (_, name), why in self._uncovered.items()), "")

    @property
    def is_complete(self) -> bool:
        """Whether each output is covered, and not only as a saturated softmax or sigmoid, which hides most errors."""
        return not self._uncovered and not self._saturated

    def add(self, reference: ReferenceRun, *, must_respond: bool = False, trusts_scalars: bool = False) -> None:
        """An output is covered once it has changed with the inputs or, unless `must_respond`, has unequal elements."""
        for call, outputs in zip(reference.calls, reference.outputs, strict=True):
            for name, array in outputs.items():
                key = (call.signature, name)
                if key in self._saturated and not _is_saturated(array):
                    self._saturated.discard(key)
                if key not in self._uncovered:
                    continue
                if not array.size:
                    self._uncovered[key] = "is empty"
                elif metrics.is_real(array) and not np.isfinite(array).all():
                    self._uncovered[key] = "is not finite"
                elif (
                    _differ(self._seen[key].setdefault(array.shape, array), array, self._tolerance)
                    or (not must_respond and _differ(array, np.full_like(array, array.flat[0]), self._tolerance))
                    or (trusts_scalars and array.size == 1)
                ):
                    del self._uncovered[key]
                else:
                    self._uncovered[key] = "is constant"


def _differ(a: Array, b: Array, tolerance: float) -> bool:
    return metrics.relative_error(a, b) > (min(tolerance, 1e-2) if metrics.is_real(a) else 0)


def _is_saturated(array: Array) -> bool:
    if array.dtype.kind != "f":
        return False
    magnitudes = np.abs(array)
    return bool((np.minimum(magnitudes, np.abs(magnitudes - 1)) < _SATURATION).all() and (magnitudes > 0.5).any())
