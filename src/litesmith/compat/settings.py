"""The values that a script gives to the converter's attributes. TensorFlow's own are accepted in their place."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable, Iterable
from typing import Any

_warned_of: set[str] = set()


class Optimize(enum.Enum):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


class RepresentativeDataset:
    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class Settings:
    """Takes any attribute, as TensorFlow's objects do, but warns of one that its class does not declare."""

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(type(self), name):
            warn_no_effect(name, stacklevel=3)
        super().__setattr__(name, value)


class TargetSpec(Settings):
    supported_ops: Iterable[Any] = ()
    supported_types: Iterable[Any] = ()

    def __init__(
        self, supported_ops: Iterable[Any] | None = None, supported_types: Iterable[Any] | None = None, **others: Any
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = [] if supported_types is None else supported_types
        for name, value in others.items():
            setattr(self, name, value)


def warn_no_effect(name: str, stacklevel: int = 2) -> None:
    if name not in _warned_of:
        _warned_of.add(name)
        warnings.warn(f"{name} has no effect in litesmith", stacklevel=stacklevel)


def name_of(setting: Any) -> str:
    """The name of an enum's member or of a dtype, be it TensorFlow's, NumPy's or ours."""
    return str(getattr(setting, "name", None) or getattr(setting, "__name__", setting))
