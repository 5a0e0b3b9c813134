"""Whether agreement on some outputs means anything: a wrong file agrees on an empty or a constant output too."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array, Function
from litesmith.verify import metrics
from litesmith.verify.input_uses import outputs_fed_by_inputs
from litesmith.verify.reference_run import ReferenceRun

_SATURATION = 1e-3


class OutputCoverage:
    """What the trials that passed have shown of each output of some signatures."""

    def __init__(self, functions: list[Function]) -> None:
        outputs = {
            (function.signature_key, name): is_fed and 0 not in (value.type.sizes or ())
            for function in functions
            for name, value, is_fed in zip(
                function.output_names, function.body.results, outputs_fed_by_inputs(function), strict=True
            )
        }
        # An output that no input could change has been seen whole after one run.
        self._wanted = [key for key, can_vary in outputs.items() if can_vary] or list(outputs)
        self._flaws = dict.fromkeys(self._wanted, "was never computed")
        self._saturated = set(self._wanted)
        self._seen: dict[tuple[str, str], dict[tuple[int, ...], Array]] = {key: {} for key in self._wanted}

    @property
    def gap(self) -> str:
        """What keeps the evidence from being conclusive; empty if nothing does."""
        return next((f"output '{name}' {flaw}" for (_, name), flaw in self._flaws.items()), "")

    @property
    def is_sharp(self) -> bool:
        """Whether each output has shown more than a saturated softmax or sigmoid, which would hide most errors."""
        return not self._flaws and not self._saturated

    def add(self, trial: ReferenceRun, *, must_respond: bool = False, trusts_scalars: bool = False) -> None:
        """An output counts once it has changed with the inputs or, unless `must_respond`, has unlike elements."""
        for call, outputs in zip(trial.calls, trial.outputs, strict=True):
            for name, array in outputs.items():
                key = (call.signature, name)
                if key in self._saturated and not _is_saturated(array):
                    self._saturated.discard(key)
                if key not in self._flaws:
                    continue
                if not array.size:
                    self._flaws[key] = "is empty"
                elif array.dtype.kind in "fcV" and not np.isfinite(array).all():
                    self._flaws[key] = "is not finite"
                elif (
                    _differ(self._seen[key].setdefault(array.shape, array), array, trial.tolerance)
                    or (not must_respond and _differ(array, np.full_like(array, array.flat[0]), trial.tolerance))
                    or (trusts_scalars and array.size == 1)
                ):
                    del self._flaws[key]
                else:
                    self._flaws[key] = "is constant"


def _differ(a: Array, b: Array, tolerance: float) -> bool:
    return metrics.relative_error(a, b) > (min(tolerance, 1e-2) if a.dtype.kind in "fcV" else 0)


def _is_saturated(array: Array) -> bool:
    if array.dtype.kind != "f":
        return False
    magnitudes = np.abs(array)
    return bool((np.minimum(magnitudes, np.abs(magnitudes - 1)) < _SATURATION).all() and (magnitudes > 0.5).any())
