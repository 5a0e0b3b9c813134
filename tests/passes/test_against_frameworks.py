"""Functions that were once converted to something else. The framework, run eagerly, says what is right."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:LiteRT has no float64")]
tf = pytest.importorskip("tensorflow")
jnp = pytest.importorskip("jax.numpy")
lax = pytest.importorskip("jax.lax")

NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def converted(function, *specs, **options):
    specs = [tf.TensorSpec(shape, dtype, f"x{index}") for index, (shape, dtype) in enumerate(specs)]
    return litesmith.convert(
        tf.function(function, autograph=False).get_concrete_function(*specs), verify=False, **options
    )


def run(result, *arrays):
    runner = Interpreter(model_content=bytes(result)).get_signature_runner()
    (output,) = runner(**{f"x{index}": array for index, array in enumerate(arrays)}).values()
    return output


def assert_as_tensorflow(function, *calls, dynamic=True):
    """Every size of every input is left open, unless `dynamic` is false."""
    result = converted(function, *(([None] * x.ndim if dynamic else x.shape, x.dtype) for x in calls[0]))
    for arrays in calls:
        np.testing.assert_array_equal(run(result, *arrays), function(*map(tf.constant, arrays)).numpy(), strict=True)


def size(x, dtype=tf.int32):
    return tf.shape(x, dtype)[0]


# Sizes and indices.


def test_slice_bounds_past_int32():
    bounds = [np.array(n) for n in (2**63 - 1, -(2**63), 2**32 + 1, -2)]
    assert_as_tensorflow(lambda n, x: tf.concat([x[:n], x[n:]], 0), *((n, ramp(6)) for n in bounds))


def test_an_index_past_int32_is_not_hot():
    assert_as_tensorflow(lambda ids: tf.one_hot(ids + 1, 3), (np.array([0, 2**32]),))


def test_segment_ids_below_int32_are_dropped():
    assert_as_tensorflow(lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 2), (f32(1, 2), np.array([1, -(2**32)])))


@pytest.mark.parametrize(
    "cut",
    [
        lambda x, n: tf.slice(x, [1, 0], [n, 2]),
        lambda x, n: tf.reshape(x, [n, size(x) // 2]),
        lambda x, n: tf.split(x, tf.stack([n, 1]))[0],
    ],
)
def test_a_computed_size_of_minus_one_is_the_rest(cut):
    assert_as_tensorflow(lambda n, x: tf.shape(cut(x, size(n) - 3)), (ramp(2), ramp(6, 2)))


def test_int64_arithmetic_on_sizes_does_not_wrap():
    def function(x):
        microseconds = size(x, tf.int64) * 1_000_003
        return tf.stack([microseconds, tf.cast(tf.cast(microseconds // 1_000_033, tf.int32), tf.int64)])

    assert_as_tensorflow(function, (ramp(90_000),))


def test_sizes_in_float64_are_exact():
    def function(x):
        n = size(x)
        margin = (tf.cast(n, tf.float64) - tf.cast(n, tf.float64) * 0.8) / 2
        return tf.cast(tf.stack([margin, tf.math.ceil(n / 49 * 49), tf.round(n * 7 / 10)]), tf.int32)

    assert_as_tensorflow(function, *((ramp(n),) for n in (*range(1, 120), 2**24 + 1)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x > 1.0,
        lambda x: tf.argmax(x),
        lambda x: tf.floor(x * 1e9),
        lambda x: tf.math.top_k(x, 2).indices,
        lambda x: tf.equal(x, tf.reduce_max(x)),
        lambda x: tf.floor(tf.cast((x - 1) * 1e12, tf.float32)),
    ],
)
def test_decisions_on_float64_data_are_exact(function):
    assert_as_tensorflow(function, (np.array([1, 1 + 1e-12, 1 - 1e-12, -3]),))


def test_a_decision_that_cannot_be_exact_is_refused():
    with pytest.raises(litesmith.ConversionError, match="Ceil decides on the float64 result of Log"):
        converted(lambda x: tf.math.ceil(tf.math.log(x) / np.log(2)), ([3], tf.float64))


def test_a_piecewise_float64_function_still_converts():
    result = converted(lambda x: tf.where(tf.sin(x) > 0, x, x * 0.5), ([2], tf.float64))
    np.testing.assert_allclose(run(result, np.array([1.0, 4.0])), [1, 2])


def test_channels_that_only_the_filter_gives():
    """The check must not take for valid a number of channels that TensorFlow rejects."""
    function = tf.function(lambda x0: tf.nn.depthwise_conv2d(x0, ramp(2, 2, 3, 2), [1] * 4, "SAME"))
    result = litesmith.convert(function.get_concrete_function(tf.TensorSpec([1, 4, 4, None])))
    np.testing.assert_array_equal(run(result, ramp(1, 4, 4, 3)), function(ramp(1, 4, 4, 3)))


# Rounding.


@pytest.mark.parametrize(
    "step",
    [
        lambda y: tf.floor(tf.minimum(y, 60.0)),
        lambda y: tf.cast(tf.reduce_sum(tf.stack([y, y * 0]), 0), tf.int32),
        lambda y: tf.while_loop(lambda i, _: i < tf.cast(y[3], tf.int32), lambda i, z: (i + 1, tf.floor(z)), (0, y))[1],
    ],
)
def test_constants_are_not_merged_ahead_of_a_distant_step(step):
    assert_as_tensorflow(lambda x: step(x / 41.0 * 41.0), (ramp(64),), dynamic=False)


def test_half_precision_is_rounded_ahead_of_a_step():
    assert_as_tensorflow(lambda x: tf.cast(x * 10, tf.int32), ((ramp(60) / 10).astype(np.float16),))


def test_the_root_of_a_square_is_whole():
    assert_as_tensorflow(lambda x: tf.cast(tf.sqrt(x), tf.int32), (ramp(2000) ** 2,), (ramp(2000),))


# NaN and infinity.


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.reduce_max(x, 2),
        lambda x: tf.reduce_min(tf.exp(x), [1, 2]) + 1,
        lambda x: tf.nn.relu(tf.nn.avg_pool(x, 2, 2, "VALID")),
        lambda x: tf.math.log(tf.maximum(x, 0.5)),
        lambda x: tf.map_fn(tf.exp, x),
    ],
)
def test_a_nan_that_is_tested_for_survives(function):
    x = np.where(ramp(2, 4, 4, 2) == 5, NAN, ramp(2, 4, 4, 2) / 9)
    assert_as_tensorflow(lambda x: tf.math.is_nan(function(x)), (x,), dynamic=False)


def test_an_infinite_inverse_root_is_seen():
    assert_as_tensorflow(lambda x: tf.math.is_inf(tf.pow(x, -0.5)), (f32(0, 4),))


def test_the_test_inside_logsumexp_costs_the_layers_before_it_nothing():
    counts = converted(lambda x: tf.reduce_logsumexp(tf.exp(x), 1), ([2, 3], tf.float32)).report.ops
    assert not any("not_equal" in name.lower() for name in counts)


@pytest.mark.parametrize(
    "function", [tf.nn.selu, lambda x: tf.nn.leaky_relu(x, 1.5), lambda x: tf.maximum(x, x * -0.5)]
)
@pytest.mark.parametrize("shape", [[6], [2, 3]])
def test_no_leaky_relu_has_an_unusual_slope(function, shape):
    result, x = converted(function, (shape, tf.float32)), ramp(*shape) - 3
    assert not any("leaky" in name.lower() for name in result.report.ops)
    np.testing.assert_allclose(run(result, x), function(x), rtol=1e-5)


# Tensors with no elements.


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.map_fn(tf.abs, x),
        lambda x: tf.scan(tf.add, x, tf.zeros([3])),
        lambda x: tf.reverse(x, [0]),
        lambda x: tf.roll(x, 1, 0),
        lambda x: tf.stack(tf.unstack(x, axis=1)[::-1], 1),
        lambda x: x[: size(x) // 2],
    ],
)
def test_no_rows(function):
    result = converted(function, ([None, 3], tf.float32))
    assert run(result, ramp(0, 3)).shape == (0, 3)
    np.testing.assert_array_equal(run(result, ramp(5, 3)), function(tf.constant(ramp(5, 3))))


def test_an_update_of_an_empty_slice():
    def function(x, value):
        return tf.raw_ops.TensorStridedSliceUpdate(input=x, begin=[1], end=[3], strides=[1], value=value)

    assert_as_tensorflow(function, (ramp(4), -ramp(2)), (ramp(1), -ramp(2)))


# JAX.

EDGES = f32(-1, 0.5, 1.1, 2, NAN, INF, -INF, 3e9, -3e9, 5e9, -0.0, 0.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.interp(x[:4], jnp.array([0.0, 1, 2]), jnp.array([3.0, 1, 5])),
        lambda x: (x * 255).astype(jnp.uint8),
        lambda x: x.astype(jnp.int32),
        lambda x: x.astype(jnp.uint32) // 7,
        lambda x: lax.div(x.astype(jnp.int32), x.astype(jnp.int32) % 2),
        lambda x: lax.rem(x.astype(jnp.int32), x.astype(jnp.int32) % 2),
        lambda x: jnp.argsort(x),
        lambda x: jnp.searchsorted(jnp.array([0.0, 1, INF]), x),
    ],
)
def test_jax(function):
    got, want = (
        run(litesmith.convert(function, inputs={"x0": EDGES}, verify=False), EDGES),
        function(jnp.asarray(EDGES)),
    )
    np.testing.assert_allclose(got, want, rtol=1e-6 if got.dtype.kind == "f" else 0, strict=True)


def test_xla_gather():
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    rows = b"\n\x01\x01\x12\x01\x00\x1a\x01\x00 \x01"  # XLA's dimension numbers for whole rows.
    result = converted(
        lambda x, at: gen_xla_ops.xla_gather(x, at, [1, 3], rows, False), ([5, 3], tf.float32), ([3, 1], tf.int32)
    )
    np.testing.assert_array_equal(run(result, ramp(5, 3), np.array([[4], [0], [9]], np.int32)), ramp(5, 3)[[4, 0, 4]])
