"""The state of a live Keras model, which neither the import nor the check may change."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np


def is_keras_2(model: Any) -> bool:
    return any(kind.__module__.startswith("tf_keras") for kind in type(model).__mro__)


@contextlib.contextmanager
def initial_state(model: Any) -> Iterator[None]:
    """Zeroes the states of stateful RNNs, as in a model that was just loaded, and restores all variables afterwards."""
    trees = importlib.import_module("tensorflow").nest if is_keras_2(model) else importlib.import_module("keras").tree
    stateful = [layer for layer in model._flatten_layers() if getattr(layer, "stateful", False)]
    states = [each for layer in stateful for each in trees.flatten(getattr(layer, "states", None)) if each is not None]
    # Keras 2 lists a vocabulary among the variables, though it is none.
    held = [each for layer in model._flatten_layers() for each in layer.variables if hasattr(each, "assign")]
    variables = [each for each in held if not each.trainable]
    by_identity = {id(variable): variable for variable in (*states, *variables) if hasattr(variable, "assign")}
    saved = [(variable, np.array(variable.numpy())) for variable in by_identity.values()]
    try:
        for state in states:
            state.assign(np.zeros_like(state.numpy()))
        yield
    finally:
        for variable, value in saved:
            if not np.array_equal(variable.numpy(), value):
                variable.assign(value)
