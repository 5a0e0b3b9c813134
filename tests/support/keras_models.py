"""Builds one Keras model out of many cases, saves it, and holds what litesmith reads against Keras."""

import warnings

import numpy as np

from support.end_to_end import Converted, assert_same, imported


def randomize(model, seed=0):
    """Fresh biases are 0 and fresh scales 1, which would hide a mix-up."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        if "float" in str(weight.dtype):
            values = rng.normal(size=weight.shape) / np.sqrt(np.prod(weight.shape[:-1], dtype=int) + 1)
            weight.assign(np.asarray(np.abs(values) + 0.2 if "variance" in weight.name else values, np.float32))
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":  # It computes with a copy of its weights.
            layer.finalize_state()
    return model


def saved(model, path):
    with warnings.catch_warnings(action="ignore"):  # Both Kerases warn that .h5 is an old format.
        model.save(path)
    return path


def flattened(cases):
    """The names and tensors of a dict of tensors or lists of them."""
    listed = {name: case if isinstance(case, (list, tuple)) else [case] for name, case in cases.items()}
    return zip(*((f"{name}[{i}]", y) for name, case in listed.items() for i, y in enumerate(case)), strict=True)


def check_cases(keras, folder, build, *arrays, suffixes=("keras", "h5"), shapes=None, tolerance=1e-4):
    """`build` takes an input for each array, and returns a dict of cases. The batch is dynamic."""
    shapes = shapes or [array.shape[1:] for array in arrays]
    inputs = [keras.Input(shape, dtype=array.dtype.name) for shape, array in zip(shapes, arrays, strict=True)]
    names, outputs = flattened(build(*inputs))
    check_model(randomize(keras.Model(inputs, list(outputs))), folder, arrays, names, suffixes, tolerance)


def check_model(model, folder, arrays, names=None, suffixes=("keras", "h5"), tolerance=1e-4):
    with warnings.catch_warnings(action="ignore"):  # Keras warns of each mask that a layer drops.
        wanted = model(list(arrays) if len(arrays) > 1 else arrays[0], training=False)
    wanted = wanted if isinstance(wanted, (list, tuple)) else [wanted]
    for suffix in suffixes:
        path = saved(model, folder / f"model.{suffix}")
        assert_same(imported(path)(arrays), wanted, names, tolerance)
    assert_same(Converted(path)(arrays), wanted, names, tolerance)
