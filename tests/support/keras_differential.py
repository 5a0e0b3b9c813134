"""Converts a random Keras model in each of its forms, and holds the file in LiteRT against Keras run eagerly."""

import importlib
import traceback
import warnings
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith
from support.keras_random import RandomModel

TOLERANCE = 5e-4
"""Of an output's peak. A mistake of an importer is a hundred times that or more."""


class Outcome(NamedTuple):
    form: str
    status: str  # right, refused, wrong, crashed, or random where both Keras and the file draw random numbers
    detail: str = ""


def outcomes(seed, folder, live_every=1):
    """One for each form of model `seed`, and its description. It has none if Keras itself cannot run the model."""
    keras = importlib.import_module("tf_keras" if seed % 2 else "keras")
    with warnings.catch_warnings(action="ignore"):
        try:
            case = _built(keras, seed)
            sources = _saved(case, folder)
            if seed // 2 % live_every == 0:
                sources["live"] = case.model
            truth = _Truth(case, seed)
        except Exception as error:
            return [], f"Keras fails: {error}"
        results = [Outcome(form, *_judged(source, case, truth)) for form, source in sources.items()]
    return results, f"{keras.__name__}: " + "; ".join(case.steps)


def _built(keras, seed, full_precision=False):
    # This restarts the numbers in layer names. Collecting garbage too would take longer than all the rest.
    keras.backend.clear_session(**{"free_memory": False} if keras.__name__ == "keras" else {})
    keras.utils.set_random_seed(seed)
    return RandomModel(keras, seed, full_precision)


def _saved(case, folder):
    paths = {}
    for form in sorted({"keras", "h5"} & set(case.forms)):
        try:
            case.model.save(path := folder / f"model.{form}")
        except (ValueError, TypeError, NotImplementedError, RuntimeError):
            continue  # Not every model has a file of each format.
        paths[form] = path
    return paths


class _Truth:
    """What Keras gives in two calls. They differ where a model has state, or is random."""

    def __init__(self, case, seed):
        self.case, self.seed, self.weights = case, seed, case.model.get_weights()
        self.calls = _calls_in_keras(case)
        self.restore(case)

    def restore(self, case):
        case.model.set_weights(self.weights)  # A call with training=True moves a batch norm's statistics.
        case.reset()

    def difference(self, calls):
        """Where Keras rounds to half precision or to integers, litesmith does not, so the model without that counts."""
        fault = _difference(calls, self.calls)
        if fault and self.case.rounds:
            exact = _built(self.case.keras, self.seed, full_precision=True)
            if [weight.shape for weight in exact.model.get_weights()] != [weight.shape for weight in self.weights]:
                return _difference(calls, self.calls, 0.05)  # Keras refused a step in only one of the two.
            self.restore(exact)
            return _difference(calls, _calls_in_keras(exact)) and _difference(calls, self.calls, 0.05)
        return fault


def _calls_in_keras(case):
    return [case.run(), case.run()] if case.varies else [case.run()] * 2


def _judged(source, case, truth):
    try:
        result = litesmith.convert(source, verify=source is case.model)
    except litesmith.ConversionError as error:
        return "refused", error.problems[0].message
    except litesmith.CheckError as error:
        return "wrong", str(error)
    except Exception:
        return "crashed", traceback.format_exc()
    try:
        calls = _calls_in_litert(result, case.inputs)
    except (RuntimeError, ValueError) as error:
        return "crashed", f"LiteRT: {error}"
    fault = truth.difference(calls)
    if fault and source is case.model and not case.is_stateful and _varies(truth.calls) and _varies(calls):
        return "random", ""  # A traced model keeps its random ops.
    return ("wrong", fault) if fault else ("right", "")


def _varies(calls):
    return _difference(calls[:1], calls[1:]) is not None


def _calls_in_litert(result, arrays):
    (signature,) = result.report.signatures
    run = Interpreter(model_content=bytes(result)).get_signature_runner()
    inputs = {tensor.name: array for tensor, array in zip(signature.inputs, arrays, strict=True)}
    return [[outputs[tensor.name] for tensor in signature.outputs] for outputs in (run(**inputs), run(**inputs))]


def _difference(calls, wanted_calls, tolerance=TOLERANCE):
    for got, wanted in zip(calls, wanted_calls, strict=True):
        for index, (have, want) in enumerate(zip(got, wanted, strict=True)):
            if have.shape != want.shape or (have.dtype != want.dtype and have.dtype.kind != "f"):
                return f"output {index} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}"
            have, want = have.astype(np.float64), want.astype(np.float64)
            peak = np.abs(want[np.isfinite(want)]).max(initial=0.05)
            if not np.allclose(have, want, rtol=0, atol=tolerance * peak, equal_nan=True):
                return f"output {index} is off by {np.abs(have - want).max():.2g}, where the peak is {peak:.2g}"
    return None
