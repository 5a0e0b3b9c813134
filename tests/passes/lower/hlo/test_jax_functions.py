"""Each StableHLO op as JAX emits it: its NumPy meaning and its lowering are both held against JAX."""

import numpy as np
import pytest

from support.end_to_end import Converted, assert_same, imported

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def ints(low, high, *shape):
    return RNG.integers(low, high, shape, np.int32)


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def check(jax, tmp_path):
    """`function` returns a dict of cases. `shapes` makes sizes dynamic, as in "b, 4"."""

    def run(function, *arrays, shapes=None, platforms=None):
        specs = jax.export.symbolic_args_specs(arrays, shapes)
        path = tmp_path / "function.jax"
        path.write_bytes(
            jax.export.export(jax.jit(function, keep_unused=True), platforms=platforms)(*specs).serialize()
        )
        paths, wanted = zip(*jax.tree.leaves_with_path(jax.jit(function)(*arrays)), strict=True)
        names = list(map(jax.tree_util.keystr, paths))
        assert_same(imported(path)(arrays), wanted, names)
        converted = Converted(path)
        assert_same(converted(arrays), wanted, names)
        return converted.ops

    return run


def test_elementwise(jax, check):
    jnp, lax = jax.numpy, jax.lax

    mesh = jax.sharding.Mesh(jax.devices()[:1], ["devices"])

    def function(x, y, i, j):
        positive, halves = jnp.abs(x) + 0.5, jnp.round(x * 4) / 2
        anywhere = "abs neg sign floor ceil cbrt exp expm1 logistic sin cos tan tanh atan sinh cosh asinh erf erfc"
        return {
            **{name: getattr(lax, name)(x) for name in anywhere.split()},
            **{name: getattr(lax, name)(positive) for name in ("sqrt", "rsqrt", "log", "log1p")},
            **{
                name: getattr(lax, name)(x, y)
                for name in ["add", "sub", "mul", "div", "rem", "max", "min", "atan2", "lt", "le", "gt", "ge"]
            },
            **{
                f"int {name}": getattr(lax, name)(i, j * 2 + 1)
                for name in ["div", "rem", "max", "eq", "ne", "bitwise_xor"]
            },
            "pow": positive**y,
            "round": [lax.round(halves), jnp.round(halves)],
            "floor division": [i // 3, i % -3],
            "logic": [(x > 0) & ~(y > 0), (x > 0) | (y > 0), (x > 0) ^ (y > 0), (x > 0) < (y > 0)],
            "convert": [(x * 3).astype(jnp.int32), i.astype(jnp.float32), i.astype(bool), (x > 0).astype(jnp.float32)],
            "select": [jnp.where(x > 0, y, 2.0), lax.select(x[0, 0] > 0, x, y), jnp.where(x[0] > 0, 1.0, y[:, :1])],
            "clamp": [lax.clamp(-0.5, x, 0.7), lax.clamp(y - 1, x, y + 1)],
            "finite": jnp.isfinite(1 / jnp.floor(x)),
            "shifts": [lax.shift_right_arithmetic(i, j), lax.shift_right_arithmetic(i, 2), lax.shift_left(i, j % 5)],
            "bits": lax.bitcast_convert_type(x, jnp.int32),
            "only broadcasts": jnp.broadcast_to(x[0], (3, 4)) * jnp.broadcast_to(y[0], (3, 4)),
            "sharded": lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("devices"))) * 2,
            "barrier": lax.optimization_barrier(x),
        }

    check(function, normal(3, 4), normal(3, 4), ints(-9, 9, 3, 4), ints(-2, 40, 3, 4))


def test_data_movement(jax, check):
    jnp, lax = jax.numpy, jax.lax

    def function(x, at):
        return {
            "transpose": x.transpose(2, 0, 1).reshape(5, 12),
            "broadcast": [lax.broadcast_in_dim(x[:, :1], (3, 2, 6, 5), (0, 2, 3)), lax.broadcast(x[0], (2,))],
            "slice": [x[1:, :3], lax.slice(x, (0, 1, 0), (3, 4, 5), (2, 1, 3)), x[::-1, :, ::-1]],
            "concatenate": jnp.concatenate([x, x[:, :2]], 1),
            "pad": [lax.pad(x, 1.5, [(1, 0, 0), (-1, 2, 1), (0, -2, 2)]), lax.pad(x, x[0, 0, 0], [(1, 1, 0)] * 3)],
            "iota": lax.broadcasted_iota(jnp.float32, x.shape, 1) + x,
            "dynamic slice": [lax.dynamic_slice(x, at, (2, 2, 5)), lax.dynamic_index_in_dim(x, at[1], 1), x[at[0]]],
            "dynamic update": lax.dynamic_update_slice(x, -x[:2, :2, :3], at),
        }

    check(function, normal(3, 4, 5), np.int32([1, 7, -9]))


def test_products(jax, check):
    jnp = jax.numpy

    def function(x, y):
        equations = "abc,adc->abd abc,adc->dba abc,abc->a abc,abc->bc abc,dbc->ad abc,dec->abde abc,abd->acd"
        return {
            **{equation: jnp.einsum(equation, x, y) for equation in equations.split()},
            "matrices": [x[0] @ y[0].T, x[0].T @ y[0], x @ y[0].T, x[0, 0] @ y[0].T, x[0] @ y[0, 0], x[0, 0] @ y[0, 0]],
            "outer": jnp.tensordot(x[0], y[0, 0], 0),
        }

    check(function, normal(2, 3, 4), normal(2, 3, 4))


def test_large_weights_come_straight_from_the_bytecode(check):
    first, second = normal(4, 2000), normal(2000, 4)
    check(lambda x: {"y": x @ first @ second}, normal(2, 4))


def test_convolutions(jax, check):
    lax = jax.lax
    cases = {
        "plain": ((3, 3, 4, 2), {}),
        "same": ((3, 2, 4, 2), {"padding": "SAME", "window_strides": (2, 1)}),
        "explicit": ((3, 3, 4, 2), {"padding": [(2, 0), (-1, 1)], "window_strides": (2, 2)}),
        "dilated": ((2, 3, 4, 2), {"padding": "SAME", "rhs_dilation": (2, 2)}),
        "grouped": ((3, 3, 2, 6), {"feature_group_count": 2}),
        "depthwise": ((3, 3, 1, 8), {"feature_group_count": 4, "padding": "SAME"}),
        "batch groups": ((3, 3, 4, 6), {"batch_group_count": 2}),
        "transposed valid": ((3, 3, 4, 2), {"lhs_dilation": (2, 2), "padding": [(2, 2), (2, 2)]}),
        "transposed same": ((4, 1, 4, 2), {"lhs_dilation": (2, 2), "padding": [(2, 2), (0, 1)]}),
        "transposed cropped": ((3, 3, 4, 2), {"lhs_dilation": (2, 3), "padding": [(0, 1), (3, 1)]}),
        "transposed depthwise": ((3, 3, 1, 4), {"lhs_dilation": (2, 2), "feature_group_count": 4}),
        "transposed strided": ((3, 3, 4, 2), {"lhs_dilation": (2, 2), "window_strides": (3, 1)}),
    }
    kernels = {name: normal(*shape) for name, (shape, _) in cases.items()}
    small, deep, odd = normal(3, 4, 2), normal(2, 2, 2, 2, 3), normal(3, 2, 7, 2)

    def function(x):
        defaults = {"window_strides": (1, 1), "padding": [(0, 0)] * 2, "dimension_numbers": ("NHWC", "HWIO", "NHWC")}
        convolve, volume = lax.conv_general_dilated, x.reshape(2, 6, 7, 2, 2)
        return {
            **{name: convolve(x, kernels[name], **defaults | options) for name, (_, options) in cases.items()},
            "channels first": convolve(x, odd.reshape(2, 6, 7, 1), (1, 1), "SAME"),
            "shuffled": convolve(x, odd, (1, 2), "SAME", dimension_numbers=("WNCH", "HOIW", "CHNW")),
            "1-D": convolve(x[:, 0], small, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")),
            "1-D transposed": lax.conv_transpose(x[:, 0], small, (2,), "SAME"),
            "3-D": convolve(volume, deep, (1, 2, 1), "SAME", dimension_numbers=("NDHWC", "DHWIO", "NDHWC")),
            "3-D transposed": lax.conv_transpose(volume, deep, (2, 2, 2), "VALID"),
        }

    check(function, normal(2, 6, 7, 4))


def test_reductions(jax, check):
    jnp, lax = jax.numpy, jax.lax

    def function(x, i):
        return {
            "plain": [x.sum((0, 2)), x.max(1), x.min(), x.prod(-1), (x > 0).any(1), (x > -1).all(0), i.sum(0)],
            "first value": lax.reduce(x, 0.5, lax.max, (1,)),
            "arg": [x.argmax(1), x.argmin(-1), i.argmax(0), i.argmin(1), (i > 0).argmax(1)],
            "own region": lax.reduce(x, 0.0, lambda a, b: a + b + a * b, (0, 2)),
            "last of the largest": lax.reduce(
                (i, lax.broadcasted_iota(jnp.int32, i.shape, 1)),
                (np.int32(-(2**31)), np.int32(0)),
                lambda a, b: tuple(
                    lax.select((a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1])), p, q)
                    for p, q in zip(a, b, strict=True)
                ),
                (1,),
            ),
            "running": [
                x.cumsum(1),
                lax.cumsum(x, 2, reverse=True),
                x.cumprod(0),
                lax.cummax(x, 2),
                lax.cummin(i, 1, True),
            ],
            "sort": [
                jnp.sort(x, 1),
                jnp.argsort(i),
                jnp.argsort(i, 0, descending=True),
                lax.top_k(x, 2),
                lax.top_k(i, 3),
            ],
        }

    check(function, normal(3, 4, 5), ints(-2, 3, 4, 7))


def test_windows(jax, check):
    jnp, lax = jax.numpy, jax.lax

    def function(x):
        def slide(y, combine, size, strides, padding="VALID", **dilations):
            first = {lax.max: -jnp.inf, lax.min: jnp.inf, lax.add: 0.0, lax.mul: 1.0}[combine]
            return lax.reduce_window(y, first, combine, size, strides, padding, **dilations)

        window = (1, 3, 3, 1), (1, 2, 2, 1)
        return {
            "max": [slide(x, lax.max, *window), slide(x, lax.max, *window, "SAME"), slide(x, lax.min, *window, "SAME")],
            "padded": slide(x, lax.max, *window, [(0, 0), (2, 0), (1, 1), (0, 0)]),
            "average": [slide(x, lax.add, *window) / 9, slide(x, lax.add, *window, "SAME") / 9],
            "true average": slide(x, lax.add, *window, "SAME") / slide(jnp.ones_like(x), lax.add, *window, "SAME"),
            "not an average": slide(x, lax.add, *window, "SAME") / slide(jnp.full_like(x, 2), lax.add, *window, "SAME"),
            "channels first": slide(x, lax.max, (1, 1, 2, 2), (1, 1, 2, 2)),
            "other ranks": [slide(x[0], lax.max, (1, 2, 1), (1, 2, 1)), slide(x[0, 0], lax.add, (2, 2), (1, 1))],
            "three axes": slide(x, lax.max, (1, 2, 2, 2), (1, 1, 2, 1), "SAME"),
            "every axis": slide(x, lax.max, (2, 2, 2, 2), (1, 1, 1, 1)),
            "dilated": slide(x, lax.add, *window, base_dilation=(1, 2, 1, 1), window_dilation=(1, 1, 2, 1)),
            "product": slide(x, lax.mul, *window),
        }

    check(function, normal(2, 6, 7, 4))


def test_gather_and_scatter(jax, check):
    jnp, lax = jax.numpy, jax.lax

    def function(x, i, wild):
        unique = jnp.argsort(x[0, 0])[:3]
        rows = jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, at), (2, 3)))
        return {
            "rows": [x[i], x[:, i], x[..., i[0]], x[i, i], x[i[0], :, i[1]], x[wild], x[i, 1:3]],
            "filled": jnp.take(x, wild, 1, mode="fill", fill_value=7),
            "along an axis": jnp.take_along_axis(x, jnp.argsort(x, 1)[:, :2], 1),
            "windows": rows(x, wild),
            "set": [x.at[:, :, unique].set(2.0), x.at[1].set(-x[0]), x.at[wild[0], 1:3].set(0.5)],
            "combine": [x.at[i].add(1.0), x.at[wild, 1].add(x[0, :3]), x.at[i, i].max(0.3), x.at[:, i[0]].min(0.1)],
            "multiply": x.at[wild].mul(2.0),
            "batched": jax.vmap(lambda row, at: row.at[at].add(1.0))(x, wild),
            "updated windows": jax.vmap(lambda row, at: lax.dynamic_update_slice(row, jnp.ones((2, 2)), (at, at)))(
                x, wild
            ),
        }

    check(function, normal(3, 4, 5), ints(0, 3, 2, 3), np.int32([1, 9, -7]))


def test_control_flow(jax, check):
    jnp, lax = jax.numpy, jax.lax
    weights = normal(4, 4)

    def function(x, n):
        branches = [jnp.sin, lambda y: y @ weights, jnp.abs]
        return {
            "cond": [lax.cond(x.sum() * sign > 0, *branches[:2], x) for sign in (1, -1)],
            "switch": [lax.switch(n + offset, branches, x) for offset in (-9, -1, 9)],
            "while": lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, jnp.tanh(s[1] @ weights)), (0, x)),
            "scan": [lax.scan(lambda h, row: (h * 0.5 + row, h), x[0], x, reverse=back) for back in (False, True)],
            "nested": lax.fori_loop(0, 2, lambda _, y: lax.map(lambda row: row * row.sum(), y), x),
        }

    check(function, normal(3, 4), np.array(2, np.int32))


def test_spectra(jax, check):
    check(lambda x: {"power": jax.numpy.abs(jax.numpy.fft.rfft(x))}, normal(3, 16))


def test_dynamic_sizes_and_several_platforms(jax, check):
    jnp, lax = jax.numpy, jax.lax
    table, kernel = normal(9, 4), normal(3, 4, 2)

    def function(x, ids):
        length = x.shape[1]
        return {
            "embedded": x + jnp.asarray(table)[ids] * jnp.arange(length)[:, None],
            "masked": jnp.tril(x @ x.swapaxes(1, 2)),
            "mean": x.mean(1),
            "moved": [x.reshape(-1, 4), x[:, -1], x[:, 1:], x[:, ::-1], jnp.pad(x, [(0, 0), (1, length), (0, 0)])],
            "convolved": lax.conv_general_dilated(x, kernel, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")),
            "pooled": lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 1), (1, 2, 1), "SAME"),
            "running": x.cumsum(1),
            "ranked": [x.argmax(1), lax.top_k(x, 2)],
            "scanned": lax.scan(lambda h, step: (jnp.tanh(h + step), h), x[:, 0], x.swapaxes(0, 1)),
        }

    check(function, normal(2, 5, 4), ints(0, 9, 2, 5), shapes=("b, t, 4", "b, t"), platforms=["cuda", "cpu"])


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "uint64"])
def test_unsigned_arithmetic(jax, check, dtype):
    jnp, lax, top = jax.numpy, jax.lax, np.iinfo(dtype).max

    def function(x, y):
        return {
            "arithmetic": [x + y, x - y, x * y, -x, x // y, x % y, x // 7, x ** (y % 3), jnp.sign(x)],
            "order": [x < y, jnp.maximum(x, y), x.max(), x.argmin(), jnp.sort(x)],
            "bits": [x & y, ~x, x << y % 70, x >> y % 70, x >> 3, lax.population_count(x), lax.clz(x), lax.clz(y)],
            "signed clz": lax.clz(x.astype(dtype[1:])),
            "casts": [x.astype("f4"), x.astype("i2"), (x.astype("f4") // 2**40 * 2**39).astype(dtype)],
            "moved": [jnp.concatenate([x, y])[::-3], x.at[y % 6].add(y), lax.dynamic_slice(x, (y[1],), (2,))],
        }

    x, y = np.array([[top, 0, 5, top // 2 + 2, top - 9, top // 3], [3, top, 0, top // 2 + 1, 200, top - 1]], dtype)
    with jax.enable_x64():
        check(function, x, y)


def test_complex_constants(jax, check):
    jnp, turns = jax.numpy, np.exp(1j * normal(8, 100)).astype(np.complex64)

    def function(x):
        return {
            "scalar": jnp.exp(1j * x) + 2,
            "table": (x @ turns).imag,
            "filtered": jnp.fft.ifft(jnp.fft.fft(x) * turns[:, 0]),
            "functions": [jnp.tanh(x * turns[:, 1]), (x * turns[:, 2]).prod(1)],
        }

    check(function, normal(2, 8))


def test_seeded_random_numbers(jax, check):
    def function(key):
        first, second = jax.random.split(key)
        return {"normal": jax.random.normal(first, (5,)), "integers": jax.random.randint(second, (5,), 0, 1000)}

    check(function, np.uint32([1, 2**31 + 7]))
