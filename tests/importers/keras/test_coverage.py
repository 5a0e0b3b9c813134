"""Every public name of keras.ops and keras.layers converts, or has a reason why it does not."""

import inspect

import numpy as np
import pytest

from litesmith import ConversionError
from litesmith.importers import load
from litesmith.importers.keras.layer import FOREIGN_WRAPPERS
from litesmith.importers.keras.layers import BUILT_IN
from litesmith.importers.keras.operations import OPERATIONS, REFUSED_OPERATIONS, operation_name
from litesmith.importers.keras.tf_functions import FUNCTIONS
from support import keras_calls
from support.end_to_end import Converted, assert_same
from support.keras_models import saved

pytestmark = pytest.mark.slow
only_keras2 = pytest.mark.parametrize("keras", ["tf_keras"], indirect=True)
only_keras3 = pytest.mark.parametrize("keras", ["keras"], indirect=True)

LEAVE_NO_NODE = """
    bartlett blackman convert_to_numpy custom_gradient dtype empty eye grad hamming hanning identity is_tensor kaiser
    ndim ones shape size tri vectorize zeros
"""
"""These give constants, Python values or functions, so no file records a call of them."""

UNREAD_IMAGE_FUNCTIONS = """
    draw_bounding_boxes generate_bounding_box_proposals non_max_suppression_overlaps non_max_suppression_padded
    sample_distorted_bounding_box stateless_sample_distorted_bounding_box
"""
"""These functions on boxes are refused in a file, as docs/keras.md says."""


def public_functions(keras):
    modules = (keras.ops, keras.ops.image, keras.ops.linalg, keras.ops.nn, keras.ops.numpy)
    return {name: item for module in modules for name, item in vars(module).items() if inspect.isfunction(item)}


def recorded_as(keras, function):
    """The operation that a call of this function leaves in a graph, if any."""
    names = map(function.__globals__.get, function.__code__.co_names)
    return next((kind for kind in names if isinstance(kind, type) and issubclass(kind, keras.Operation)), None)


@only_keras3
def test_each_public_operation_has_a_case_or_a_reason(keras):
    cases = {name for family in keras_calls.OPERATION_FAMILIES for name in family(keras.ops)}
    aliases, tested_below = {"abs", "conj"}, {"view_as_complex"}
    functions = {name: item for name, item in public_functions(keras).items() if item.__name__ == name}
    cases.add("arange")  # Keras fails to record a call of it. The causal masks of attention layers test it.
    assert functions.keys() - cases == {*LEAVE_NO_NODE.split(), *REFUSED_OPERATIONS, *aliases, *tested_below}
    kinds = {name: recorded_as(keras, function) for name, function in functions.items()}
    assert {name for name, kind in kinds.items() if kind is None} == {*LEAVE_NO_NODE.split(), *aliases}
    assert {name for name, kind in kinds.items() if kind and not operation_name(kind.__name__)} == set(
        REFUSED_OPERATIONS
    )
    of_other_modules = {"fake_quant_with_min_max_vars", "mish"}
    assert OPERATIONS.keys() - public_functions(keras).keys() == of_other_modules


def test_each_public_layer_converts_or_has_a_reason(keras):
    classes = {kind.__name__ for kind in vars(keras.layers).values() if inspect.isclass(kind)}
    bases = {"AbstractRNNCell", "InputSpec", "Layer", "Wrapper"}
    hold_code = {"Lambda", *FOREIGN_WRAPPERS}
    take_strings = {"TextVectorization", "DenseFeatures"}
    assert classes - BUILT_IN.keys() - bases - hold_code - take_strings == set()


@only_keras3
@pytest.mark.parametrize("family", keras_calls.OPERATION_FAMILIES)
def test_operations(keras, check, family):
    check(keras_calls.as_builder(family(keras.ops)), *keras_calls.INPUTS.values(), suffixes=["keras"])


@only_keras3
def test_operations_in_h5_files(keras, check):
    check(
        keras_calls.as_builder(keras_calls.signal_operations(keras.ops)), *keras_calls.INPUTS.values(), suffixes=["h5"]
    )


@only_keras3
def test_operations_of_other_modules(keras, check):
    def build(x):
        quantized = keras.quantizers.fake_quant_with_min_max_vars
        return {
            "mish": keras.src.activations.activations.Mish()(x),
            "quantized": [quantized(x, -1.0, 2.0, 4), quantized(x, [-1.0] * 4, [1.0, 2, 3, 4], axis=1)],
        }

    check(build, keras_calls.INPUTS["x"], suffixes=["keras"])


@only_keras3
def test_the_operation_that_keras_cannot_run_on_tensorflow(keras, tmp_path):
    x, pairs = keras.Input((3, 2)), np.float32([[[1, 2], [3, -4], [0, 5]]])
    converted = Converted(saved(keras.Model(x, keras.ops.view_as_complex(x)), tmp_path / "m.keras"))
    assert_same(converted([pairs]), [np.complex64([[1 + 2j, 3 - 4j, 5j]])])


@only_keras3
def test_the_reason_for_a_refusal_is_given(keras, tmp_path):
    K, x = keras.ops, keras.Input((4, 4, 3))
    for y, reason in [
        (K.eigh(x[..., 0])[0], "sign of each vector"),
        (K.svd(x[..., 0])[1], "compute_uv=False"),
        (K.image.elastic_transform(x), "without a seed"),
        (K.image.gaussian_blur(K.tile(x, (1, 1, 1, 2))), "first or last"),
    ]:
        with pytest.raises(ConversionError, match=reason):
            load(saved(keras.Model(x, y), tmp_path / "m.keras"))


@only_keras2
@pytest.mark.parametrize("family", keras_calls.FUNCTION_FAMILIES)
def test_tensorflow_functions(check, family):
    import tensorflow as tf

    check(keras_calls.as_builder(family(tf)), *keras_calls.INPUTS.values())


@only_keras2
def test_each_function_of_signals_and_images_has_a_case_or_is_listed(keras):
    import tensorflow as tf

    cases = {name for family in keras_calls.FUNCTION_FAMILIES for name in family(tf)}
    for module in ("signal", "image"):
        # Only a function that dispatches can be called on a Keras tensor.
        names = {name for name, item in vars(getattr(tf, module)).items() if hasattr(item, "_tf_fallback_dispatchers")}
        assert len(names) > 20
        constants = {name for name in names if "window" in name or "matrix" in name}
        codecs_and_noise = {name for name in names if any(word in name for word in ("code_", "jpeg", "random"))}
        wanted = names - constants - codecs_and_noise - set(UNREAD_IMAGE_FUNCTIONS.split())
        assert wanted <= cases
        assert {f"{module}.{name}" for name in wanted} <= FUNCTIONS.keys()
