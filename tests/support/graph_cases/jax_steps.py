"""Steps of random JAX programs, written as users write them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

FRAMEWORK, LACKS, tensor = "jax", ("int64", "float64"), jnp.asarray
SIZES = (1, 10)  # An exported function rejects 0 as a dynamic size.


def _weights(x, *shape):
    return (np.random.default_rng(0).integers(-8, 9, shape) / 4).astype(x.dtype)


def _with_nans(x):
    return jnp.where(x > 2, jnp.nan, x)


def _indices(x):
    """Some lie out of range, on either side."""
    return x.ravel()[:3].astype(jnp.int32) * 2


EXACT = {
    "add": lambda x: x + 3,
    "scale": lambda x: x * 41,
    "negate": jnp.negative,
    "abs": jnp.abs,
    "relu": jax.nn.relu,
    "clip": lambda x: jnp.clip(x, 0, 6),
    "transpose": jnp.transpose,
    "flatten": jnp.ravel,
    "new axis": lambda x: x[:, None],
    "drop first": lambda x: x[1:],
    "every other, backwards": lambda x: x[..., ::-2],
    "add size": lambda x: x + x.shape[0],
    "concatenate": lambda x: jnp.concatenate([x, x]),
    "stack": lambda x: jnp.stack([x, jnp.ones_like(x)], -1),
    "tile": lambda x: jnp.tile(x, 2),
    "repeat": lambda x: jnp.repeat(x, 2, -1),
    "pad": lambda x: jnp.pad(x, (1, 2), constant_values=1),
    "pad by reflection": lambda x: jnp.pad(x, 1, "reflect"),
    "pad inside": lambda x: lax.pad(x, jnp.zeros((), x.dtype), [(-1, 1, 1)] * x.ndim),
    "roll": lambda x: jnp.roll(x, 2, -1),
    "take": lambda x: x[jnp.array([0, -1, 9])],
    "set": lambda x: x.at[0].set(1),
    "add at": lambda x: x.at[jnp.array([0, 0, 9])].add(1),
    "outer": lambda x: x[:, None] - x[None],
    "max": lambda x: x.max(-1),
    "cummax": lambda x: lax.cummax(x, 0),
    "any": lambda x: x.any(0),
    "triangle": jnp.tril,
    "diagonal": jnp.diagonal,
    "diff": jnp.diff,
    "iota": lambda x: x + jnp.arange(x.shape[-1], dtype=x.dtype),
    "bits": lambda x: (x ^ (x >> 1)) & 0x5A | (x << 2),
    "to float32": lambda x: x.astype(jnp.float32),
    "max pool": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2,) * x.ndim, (1,) * x.ndim, "SAME"),
    "fori": lambda x: lax.fori_loop(0, 3, lambda i, y: y + i.astype(y.dtype), x),
    "scan": lambda x: lax.scan(lambda top, row: (jnp.maximum(top, row),) * 2, jnp.zeros(x.shape[1:], x.dtype), x)[1],
    "map": lambda x: lax.map(lambda row: row * 2, x),
}

ROUNDING = {
    "divide": lambda x: x / 41,
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(-1, keepdims=True),
    "variance": lambda x: x.var(-1) + 1,
    "cumsum": lambda x: jnp.cumsum(x, -1),
    "softmax": lambda x: jax.nn.softmax(jnp.tanh(x)),
    "logsumexp": lambda x: jax.nn.logsumexp(x, -1),
    "softplus": jax.nn.softplus,
    "selu": jax.nn.selu,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "hard swish": jax.nn.hard_swish,
    "arctan": lambda x: jnp.arctan2(x, 2),
    "hypot": lambda x: jnp.hypot(x, 2),
    "cube root": lambda x: jnp.cbrt(jnp.abs(x) + 1),
    "interp": lambda x: jnp.interp(x, jnp.array([0.0, 1, 2]), jnp.array([3.0, 1, 5])),
    "dense": lambda x: x @ _weights(x, x.shape[-1], 3) + _weights(x, 3),
    "einsum": lambda x: jnp.einsum("...i,...j->...ij", x, x),
    "convolution": lambda x: lax.conv(x, _weights(x, 2, x.shape[1], *[3] * (x.ndim - 2)), [1] * (x.ndim - 2), "SAME"),
    "resize": lambda x: jax.image.resize(x, (*x.shape[:-1], 5), "linear"),
    "spectrum": lambda x: jnp.abs(jnp.fft.rfft(x)),
    "gradient": jax.grad(lambda x: jnp.tanh(x * 0.1).sum()),
}

DECIDING = {
    "floor": jnp.floor,
    "round": jnp.round,
    "round away": lax.round,
    "sign": jnp.sign,
    "floor division": lambda x: x // 3,
    "remainder": lambda x: x % 3,
    "divide by zero": lambda x: lax.div(x.astype(jnp.int32), x.astype(jnp.int32) % 3),
    "to int32": lambda x: (x * 1e9).astype(jnp.int32),
    "to uint8": lambda x: (x * 100).astype(jnp.uint8),
    "to int8": lambda x: (x * 100).astype(jnp.int8),
    "to uint32": lambda x: (x * 2e9).astype(jnp.uint32),
    "NaN to an integer": lambda x: _with_nans(x).astype(jnp.int16),
    "greater": lambda x: x > 0.7,
    "where": lambda x: jnp.where(x >= 1, x, 0),
    "argmax": lambda x: x.argmax(-1),
    "argmin": lambda x: x.argmin(0),
    "sort": jnp.sort,
    "argsort": jnp.argsort,
    "median": lambda x: jnp.median(x, -1),
    "top k": lambda x: lax.top_k(x, 2)[1],
    "one hot": lambda x: jax.nn.one_hot(x.astype(jnp.int32), 3),
    "search": lambda x: jnp.searchsorted(jnp.array([0, 1, 2], x.dtype), x),
    "take by data": lambda x: jnp.take(x, _indices(x), 0, mode="clip"),
    "scatter by data": lambda x: x.at[_indices(x)].max(1),
    "dynamic slice": lambda x: lax.dynamic_slice_in_dim(x, _indices(x)[0], 1),
    "cond": lambda x: lax.cond((x > 2).any(), lambda: x + 1, lambda: x * 2),
    "NaN in a maximum": lambda x: jnp.isnan(_with_nans(x).max(-1)),
    "NaN in a clip": lambda x: jnp.isfinite(jnp.clip(_with_nans(x), 0, 6)),
    "NaN to a number": lambda x: jnp.nan_to_num(_with_nans(x) + 1),
    "nanmax": lambda x: jnp.nan_to_num(jnp.nanmax(_with_nans(x), 0)),
}
