"""A call of every function of `keras.ops`, and of those of `tf.signal` and `tf.image`, as a Keras graph records them.

A case is a name and a function of a namespace of inputs, which has the arrays of `INPUTS` as symbolic tensors.
"""

import functools
import operator
from types import SimpleNamespace

import numpy as np

_RNG = np.random.default_rng(0)


def _floats(*shape):
    return _RNG.normal(size=shape).astype(np.float32)


_X = _floats(2, 4, 6)
_SQUARE = _floats(2, 4, 4)
INPUTS = {
    "x": _X,
    "y": _floats(2, 4, 6),
    "unit": _RNG.uniform(0.1, 0.9, (2, 4, 6)).astype(np.float32),
    "holes": np.where((_X > 0.7) | (np.arange(4)[:, None] == 2), np.nan, _X).astype(np.float32),
    "edges": np.float32([[0, -0.0, np.inf, -np.inf, 1.5, -2], [3, 1e-20, -1e30, np.nan, -1, 0]]),
    "ids": np.int32([[0, 3, 1], [2, 2, 0]]),
    "counts": np.int32([[12, -18, 0], [1836311903, 21, 7]]),
    "square": _SQUARE,
    "positive": _SQUARE @ _SQUARE.swapaxes(1, 2) + np.eye(4, dtype=np.float32),
    "image": _RNG.uniform(0, 1, (2, 9, 12, 3)).astype(np.float32),
    "bytes": _RNG.integers(0, 256, (2, 9, 12, 3), np.uint8),
    "signal": _floats(2, 50),
}
_KERNEL = _floats(2, 2, 3, 3)
_CORNERS = np.float32([[0, 0], [11, 0], [0, 8], [11, 8]])
_BOXES = np.float32([[0, 0, 0.6, 0.6], [0.1, 0, 0.6, 0.7], [0.5, 0.5, 1, 1.2], [0.2, 0.1, 0.9, 0.8]])


def _each(module, names, *inputs, **options):
    """Cases that call each of these functions on the same inputs."""

    def case(name, t):
        return operator.attrgetter(name)(module)(*(getattr(t, each) for each in inputs), **options)

    return {name.rpartition(".")[2]: functools.partial(case, name) for name in names.split()}


def elementwise_operations(K):
    unary = """
        absolute angle arcsinh arctan array cbrt ceil celu conjugate convert_to_tensor copy cos cosh deg2rad elu erf
        erfc exp exp2 expm1 fabs floor gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh i0 imag isreal leaky_relu
        log_sigmoid log_softmax negative ones_like rad2deg real relu relu6 round selu sigmoid sign silu sin sinc sinh
        soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid sparsemax square squareplus stop_gradient tan
        tanh tanh_shrink trunc zeros_like empty_like
    """
    binary = """
        add allclose arctan2 divide divide_no_nan equal floor_divide fmod greater greater_equal heaviside hypot isclose
        less less_equal logaddexp logaddexp2 maximum minimum mod multiply not_equal polar subtract true_divide
    """
    bits = "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor left_shift right_shift"
    return {
        **_each(K, unary, "x"),
        **_each(K, "arccos arcsin arctanh erfinv lgamma log log10 log1p log2 reciprocal rsqrt sqrt", "unit"),
        **_each(K, "isfinite isinf isnan isneginf isposinf nan_to_num signbit", "edges"),
        **_each(K, binary, "x", "y"),
        **_each(K, "fmax fmin", "holes", "y"),
        **_each(K, "float_power power", "unit", "y"),
        **_each(K, "bitwise_invert bitwise_not logical_not", "counts"),
        **_each(K, f"{bits} logical_and logical_or logical_xor", "counts", "ids"),
        "arccosh": lambda t: K.arccosh(t.unit + 1),
        "cast": lambda t: K.cast(t.x * 3, "int32"),
        "clip": lambda t: K.clip(t.x, -1, 0.5),
        "copysign": lambda t: K.copysign(t.x[:, 0], t.edges),
        "full_like": lambda t: K.full_like(t.x, 2),
        "gammainc": lambda t: K.gammainc(t.unit * 4, K.abs(t.y)),
        "gcd": lambda t: [K.gcd(t.counts, 1134903170), K.gcd(t.counts, t.ids * 3)],
        "lcm": lambda t: K.lcm(t.counts % 100, t.ids * -2),
        "ldexp": lambda t: K.ldexp(t.x[:, 0, :3], t.ids - 1),
        "nextafter": lambda t: K.view(K.nextafter(t.x, t.y), "int32"),
        "saturate_cast": lambda t: K.saturate_cast(t.x * 200, "uint8"),
        "select": lambda t: K.select([t.x > 0.5, t.y > 0], [t.x, t.y], 2.0),
        "threshold": lambda t: K.threshold(t.x, 0.2, 3.0),
        "view": lambda t: [K.view(t.counts, "uint8"), K.view(t.bytes[:, 0, :, 0], "int32")],
        "view_as_real": lambda t: K.view_as_real(K.conjugate(K.polar(t.unit, t.y))),
        "where": lambda t: K.where(t.x > 0, t.x, 1.0),
    }


def array_operations(K):
    return {
        **_each(K, "flip fliplr flipud nonzero ravel sort argsort transpose tril triu", "x"),
        **_each(K, "dsplit hsplit", "x", indices_or_sections=2),
        **_each(K, "array_split split", "x", indices_or_sections=2, axis=1),
        "append": lambda t: K.append(t.x, t.y, 2),
        "argpartition": lambda t: [K.argpartition(t.x, 2), K.argpartition(t.x, 0, 1)],
        "broadcast_to": lambda t: K.broadcast_to(t.x[0], (3, 4, 6)),
        "column_stack": lambda t: K.column_stack([t.x[:, 0, 0], t.y[:, 1, 1]]),
        "concatenate": lambda t: K.concatenate([t.x, t.y], 1),
        "diag": lambda t: [K.diag(t.x[0, 0], 1), K.diag(t.x[0, 0], -2), K.diag(t.x[0], 1)],
        "diagflat": lambda t: K.diagflat(t.x[0, :2], -1),
        "diagonal": lambda t: [K.diagonal(t.x, 1, 1, 2), K.diagonal(t.x, -1, 2, 1), K.diagonal(t.x, 0, 1, 2)],
        "diff": lambda t: K.diff(t.x, 2),
        "dstack": lambda t: K.dstack([t.x[:, 0], t.y[:, 1]]),
        "expand_dims": lambda t: K.expand_dims(t.x, 1),
        "extract_sequences": lambda t: K.extract_sequences(t.x, 3, 2),
        "full": lambda t: K.full((2, 6), t.x[0, 0, 0]),
        "geomspace": lambda t: K.geomspace(t.unit[:, 0], t.unit[:, 1] * 9, 4),
        "get_item": lambda t: t.x[:, None, 1:3, -1],
        "hstack": lambda t: K.hstack([t.x, t.y]),
        "in_top_k": lambda t: K.in_top_k(t.ids[:, 1], t.x[:, 0], 3),
        "isin": lambda t: [K.isin(t.ids, np.int32([3, 0])), K.isin(t.ids, t.ids[0], invert=True)],
        "linspace": lambda t: K.linspace(t.x[:, 0], t.y[:, 0], 5, endpoint=False, axis=1),
        "logspace": lambda t: K.logspace(t.x[:, 0], t.y[:, 0], 3, base=2),
        "meshgrid": lambda t: [
            *K.meshgrid(t.x[0, 0], t.y[0, :, 0]),
            *K.meshgrid(t.x[0, 0], t.y[0, :, 0], indexing="ij"),
        ],
        "moveaxis": lambda t: K.moveaxis(t.x, [0], [2]),
        "multi_hot": lambda t: K.multi_hot(t.ids, 4),
        "one_hot": lambda t: K.one_hot(t.ids, 4),
        "pad": lambda t: K.pad(t.x, [(0, 0), (1, 2), (0, 1)]),
        "rearrange": lambda t: K.rearrange(t.x[0], "a (b c) -> c (b a)", b=2),
        "repeat": lambda t: K.repeat(t.x, 2, 1),
        "reshape": lambda t: K.reshape(t.x, (-1, 3, 8)),
        "roll": lambda t: K.roll(t.x, 2, 2),
        "rot90": lambda t: K.rot90(t.x, 1, (1, 2)),
        "scatter": lambda t: K.scatter(t.ids[..., None], t.x[:, 0, :3], (5,)),
        "scatter_update": lambda t: [
            K.scatter_update(t.x[0], t.ids[1, :, None], t.y[0, :3], reduction) for reduction in ("add", "mul")
        ],
        "searchsorted": lambda t: [K.searchsorted(np.int32([0, 2, 2, 5]), t.ids, side) for side in ("left", "right")],
        "slice": lambda t: K.slice(t.x, (0, 1, 2), (1, 2, 3)),
        "slice_update": lambda t: K.slice_update(t.x, [0, 1, 2], t.y[:, :2, :3]),
        "squeeze": lambda t: K.squeeze(t.x[:, :1], 1),
        "stack": lambda t: K.stack([t.x, t.y], -1),
        "swapaxes": lambda t: K.swapaxes(t.x, 1, 2),
        "take": lambda t: K.take(t.x, [3, -1], 2),
        "take_along_axis": lambda t: K.take_along_axis(t.x, K.argsort(t.y, 1), 1),
        "tile": lambda t: K.tile(t.x, (1, 2, 1)),
        "top_k": lambda t: K.top_k(t.x, 2),
        "unique": lambda t: [
            *K.unique(t.ids, return_index=True, return_inverse=True, return_counts=True),
            K.unique(t.ids, sorted=False, size=6, fill_value=9),
            *K.unique(K.concatenate([t.ids, t.ids[:, 1:]], 1), axis=1, return_inverse=True),
        ],
        "unravel_index": lambda t: K.unravel_index(t.ids * 3, (2, 3, 2)),
        "unstack": lambda t: K.unstack(t.x, axis=1),
        "vander": lambda t: [K.vander(t.x[0, 0], 3), K.vander(t.ids[0], increasing=True)],
        "vsplit": lambda t: K.vsplit(t.x[0], [1]),
        "vstack": lambda t: K.vstack([t.x, t.y]),
    }


def reductions(K):
    plain = """
        all amax amin any argmax argmin average count_nonzero cumprod cumsum logsumexp max mean min normalize prod ptp
        std sum var
    """
    skipping = "nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar"
    methods = ("linear", "lower", "higher", "midpoint", "nearest")

    def segments(reduce, t):
        ids = K.ravel(t.ids)
        return [reduce(t.signal[0, :6], ids), reduce(K.transpose(t.x[0]), ids, 4)]

    return {
        **_each(K, plain, "x", axis=1),
        **_each(K, skipping, "holes", axis=-1),
        **_each(K, "layer_normalization rms_normalization", "x"),
        **{
            f"segment_{n}": functools.partial(segments, getattr(K, f"segment_{n}"))
            for n in ("max", "min", "prod", "sum")
        },
        "batch_normalization": lambda t: K.batch_normalization(t.x, t.y[0, 0], t.unit[0, 0], -1),
        "binary_crossentropy": lambda t: [
            K.binary_crossentropy(t.unit, t.x, True),
            K.binary_crossentropy(t.unit, t.unit),
            K.binary_crossentropy(t.unit, K.sigmoid(t.x * 30)),
        ],
        "bincount": lambda t: [K.bincount(t.ids), K.bincount(t.ids[0], minlength=6)],
        "categorical_crossentropy": lambda t: [
            K.categorical_crossentropy(t.unit, t.x, True, 1),
            K.categorical_crossentropy(t.unit, t.unit),
        ],
        "corrcoef": lambda t: K.corrcoef(t.x[0]),
        "correlate": lambda t: [
            K.correlate(*pair, mode)
            for mode in ("valid", "same", "full")
            for pair in ((t.x[0, 0], t.y[0, :, 0]), (t.y[0, :, 0], t.x[0, 0]))
        ],
        "cov": lambda t: [K.cov(t.x[0]), K.cov(t.x[0, 0])],
        "ctc_decode": lambda t: [
            *K.ctc_decode(t.x, t.ids[:, 1] + 1),
            *K.ctc_decode(t.x, t.ids[:, 1] + 1, "beam_search", beam_width=4, top_paths=2, mask_index=1),
        ],
        "ctc_loss": lambda t: K.ctc_loss(t.ids + 1, K.swapaxes(t.x, 1, 2) @ t.y, t.ids[:, 1], t.ids[:, 0] + 4),
        "digitize": lambda t: K.digitize(t.x, np.float32([-1, 0, 1])),
        "histogram": lambda t: [*K.histogram(t.signal[0], 5), *K.histogram(t.signal[0], 3, (-1, 1))],
        "median": lambda t: [K.median(t.x, 1), K.median(t.x), K.median(t.holes, (1,), True)],
        "moments": lambda t: K.moments(t.x, [1]),
        "nanpercentile": lambda t: K.nanpercentile(t.holes, 30, 2),
        "nanquantile": lambda t: [K.nanquantile(t.holes, [0.3, 1.0], 2, method) for method in methods],
        "percentile": lambda t: [
            K.percentile(t.x, [10, 75], (1, 2), keepdims=True),
            *(K.percentile(t.signal[:, :11], [30, 55], 1, method) for method in methods),
        ],
        "psnr": lambda t: K.psnr(t.x, t.y, 4.0),
        "quantile": lambda t: [K.quantile(t.signal, [0.3, 0.55], 1, method) for method in methods[:2]],
        "sparse_categorical_crossentropy": lambda t: [
            K.sparse_categorical_crossentropy(t.ids, t.x[:, :3], True),
            K.sparse_categorical_crossentropy(t.ids, t.unit[:, :3]),
        ],
        "trace": lambda t: K.trace(t.x, 1, 1, 2),
        "trapezoid": lambda t: K.trapezoid(t.x, dx=0.5, axis=1),
    }


def linear_algebra(K):
    def thin(t):
        """Matrices of 5 by 6, with rank 2."""
        return K.swapaxes(t.x[:, :2, :5], 1, 2) @ t.y[:, :2]

    return {
        **_each(K, "det inv slogdet", "square"),
        **_each(K, "cdist vdot", "x", "y"),
        "cholesky": lambda t: [K.cholesky(t.positive), K.cholesky(t.positive, True)],
        "cholesky_inverse": lambda t: [K.cholesky_inverse(t.positive[0], upper) for upper in (False, True)],
        "cross": lambda t: [K.cross(t.x[..., :3], t.y[..., 3:]), K.cross(t.x[..., :2], t.y[..., :2])],
        "dot": lambda t: K.dot(t.x, t.y[0, 0]),
        "einsum": lambda t: K.einsum("bij,bkj->bik", t.x, t.y),
        "inner": lambda t: K.inner(t.x, t.y[0]),
        "kron": lambda t: K.kron(t.x[0], t.y[0, :2, :3]),
        "logdet": lambda t: K.logdet(t.positive),
        "lstsq": lambda t: K.lstsq(K.transpose(t.x[0]), K.transpose(t.y[0])),
        "lu_factor": lambda t: K.lu_factor(t.square[0]),
        "matmul": lambda t: K.matmul(t.square, t.x),
        "matrix_power": lambda t: [K.matrix_power(t.positive, n) for n in (-2, 0, 1, 5)],
        "matrix_rank": lambda t: K.matrix_rank(thin(t)),
        "norm": lambda t: [K.norm(t.x, order, (1, 2)) for order in (None, 1, -1, 2, "nuc")],
        "outer": lambda t: K.outer(t.x[:, 0], t.y[0, 0]),
        "pinv": lambda t: K.pinv(thin(t)),
        "qr": lambda t: [*K.qr(t.x), *K.qr(K.swapaxes(t.x, 1, 2), "complete")],
        "solve": lambda t: [K.solve(t.square, t.x), K.solve(t.square[0], t.x[0, :, 0])],
        "solve_triangular": lambda t: K.solve_triangular(t.positive, t.x, True),
        "svd": lambda t: K.svd(K.reshape(t.image, (-1, 18, 18)), compute_uv=False),
        "tensordot": lambda t: K.tensordot(t.x, t.y, [[2], [2]]),
    }


def signal_operations(K):
    def pair(t):
        return t.x, t.y

    def spectrum(t):
        return t.image[..., 0], t.image[..., 1]

    return {
        "fft": lambda t: K.fft(pair(t)),
        "fft2": lambda t: K.fft2(pair(t)),
        "ifft2": lambda t: K.ifft2(pair(t)),
        "irfft": lambda t: [K.irfft(pair(t)), K.irfft(pair(t), 7)],
        "istft": lambda t: [
            K.istft(spectrum(t), 16, 5, 22),
            K.istft(spectrum(t), 22, 11, 22, length=40, window="hamming", center=False),
            K.istft(spectrum(t), 16, 4, 22, window=None),
        ],
        "rfft": lambda t: [*K.rfft(t.signal), *K.rfft(t.signal, 64)],
        "stft": lambda t: [
            *K.stft(t.signal, 11, 4, 16),
            *K.stft(t.signal, 12, 5, 15, "hamming", center=False),
            *K.stft(t.signal, 8, 4, 16, None),
        ],
    }


def image_operations(K):
    I, fills = K.image, ("constant", "nearest", "wrap", "mirror", "reflect")  # noqa: E741

    def volume(t):
        return K.reshape(t.image, (-1, 3, 6, 6, 3))

    return {
        **_each(I, "hsv_to_rgb rgb_to_hsv sobel_edges", "image"),
        **_each(K, "average_pool max_pool", "image", pool_size=2),
        **_each(K, "adaptive_average_pool adaptive_max_pool", "image", output_size=(4, 5)),
        **_each(K, "conv conv_transpose depthwise_conv", "image", kernel=_KERNEL),
        "affine_transform": lambda t: I.affine_transform(t.image, np.float32([0.9, 0.2, 1, -0.1, 1.1, 0, 0.01, 0])),
        "crop_images": lambda t: [I.crop_images(t.image, 1, 2, 3, 0), I.crop_images(t.image, None, 2, 3, None, 4, 5)],
        "depth_to_space": lambda t: K.depth_to_space(K.swapaxes(t.image, 2, 3), 2),
        "dot_product_attention": lambda t: K.dot_product_attention(t.image, t.image, t.image),
        "elastic_transform": lambda t: I.elastic_transform(t.image, 2.0, 1.0, seed=3),
        "extract_patches": lambda t: [
            I.extract_patches(t.image[0], 3),
            I.extract_patches(volume(t), (2, 3, 2), (2, 1, 2), padding="same"),
        ],
        "extract_patches_3d": lambda t: I.extract_patches_3d(volume(t), 2),
        "fold": lambda t: [K.fold(t.x, (3, 4), 2), K.fold(t.x, (4, 5), 2, (3, 2), (1, 0), (2, 1))],
        "gaussian_blur": lambda t: [
            I.gaussian_blur(t.image, (3, 4), (0.7, 2.0)),
            I.gaussian_blur(t.image, data_format="channels_first"),
        ],
        "map_coordinates": lambda t: [
            *(I.map_coordinates(t.x[0], t.y[0, :2] * 5, 1, fill, 0.5) for fill in fills),
            I.map_coordinates(t.bytes[0], t.y[0, :3] * 5, 0, "nearest"),
        ],
        "pad_images": lambda t: [I.pad_images(t.image, 1, 2, 3, 0), I.pad_images(t.image, None, 2, 1, None, 12, 15)],
        "perspective_transform": lambda t: I.perspective_transform(
            t.image, _CORNERS, _CORNERS + _KERNEL[..., 0, :2].reshape(4, 2)
        ),
        "reconstruct_patches": lambda t: [
            I.reconstruct_patches(
                I.extract_patches(t.image, size, strides, padding=padding), size, (9, 12), strides, padding
            )
            for size, strides, padding in ((3, None, "valid"), (4, 4, "same"), ((3, 4), 2, "same"))
        ],
        "resize": lambda t: I.resize(t.image, (3, 9)),
        "rgb_to_grayscale": lambda t: [I.rgb_to_grayscale(t.image), I.rgb_to_grayscale(t.image[0, :, :, :1])],
        "scale_and_translate": lambda t: [
            I.scale_and_translate(t.image[0], (5, 20, 3), np.float32([0.6, 1.7]), np.float32([0.3, -1]), (0, 1), method)
            for method in ("linear", "cubic", "lanczos3")
        ],
        "separable_conv": lambda t: K.separable_conv(t.image, _KERNEL[..., :1], _KERNEL[:1, :1]),
        "space_to_depth": lambda t: K.space_to_depth(t.image, 3),
        "ssim": lambda t: I.ssim(t.image, t.image**2, filter_size=5),
        "unfold": lambda t: K.unfold(t.image, (3, 2), (2, 1), 1, 2),
    }


OPERATION_FAMILIES = (
    elementwise_operations, array_operations, reductions, linear_algebra, signal_operations, image_operations,
)  # fmt: skip


def signal_functions(tf):
    S = tf.signal

    def waves(t):
        return tf.complex(t.x, t.y)

    return {
        **{
            name: lambda t, name=name: getattr(S, name)(waves(t))
            for name in ("fft", "fft2d", "ifft", "ifft2d", "fftshift", "ifftshift")
        },
        **{
            name: lambda t, name=name: getattr(S, name)(tf.reshape(waves(t), (-1, 2, 3, 4)))
            for name in ("fft3d", "ifft3d")
        },
        **{
            name: lambda t, name=name: [
                getattr(S, name)(t.x, 1),
                *(getattr(S, name)(t.x, type, norm=norm) for type in (2, 3, 4) for norm in (None, "ortho")),
                getattr(S, name)(t.x, n=9),
            ]
            for name in ("dct", "idct")
        },
        "parts": lambda t: [f(waves(t)) for f in (tf.abs, tf.math.angle, tf.math.conj, tf.math.imag, tf.math.real)],
        "frame": lambda t: [S.frame(t.signal, 8, 3), S.frame(t.x, 3, 2, True, 1.5, 1), S.frame(t.signal, 2, 7, True)],
        "inverse_mdct": lambda t: [S.inverse_mdct(t.x), S.inverse_mdct(t.x, None, "ortho")],
        "inverse_stft": lambda t: [S.inverse_stft(waves(t), 9, 4, 10), S.inverse_stft(waves(t), 12, 3, 10, None)],
        "mdct": lambda t: [S.mdct(t.signal, 8), S.mdct(t.signal, 12, None, True, "ortho")],
        "mfccs_from_log_mel_spectrograms": lambda t: S.mfccs_from_log_mel_spectrograms(t.x),
        "overlap_and_add": lambda t: [S.overlap_and_add(t.x, step) for step in (1, 4, 6, 8)],
        "stft": lambda t: [S.stft(t.signal, 12, 5), S.stft(t.signal, 9, 4, 10, S.hamming_window, pad_end=True)],
    }


def image_functions(tf):
    I, V1 = tf.image, tf.compat.v1.image  # noqa: E741
    plain = """
        flip_left_right flip_up_down hsv_to_rgb image_gradients per_image_standardization rgb_to_grayscale rgb_to_hsv
        rgb_to_yiq rgb_to_yuv rot90 sobel_edges total_variation transpose yiq_to_rgb yuv_to_rgb
    """
    sizes = [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1]

    def boxes(t):
        return t.unit[0, :, :4] * 0.1 + _BOXES, t.unit[0, :, 4]

    return {
        **_each(I, plain, "image"),
        **_each(I, "adjust_brightness adjust_hue", "image", delta=0.2),
        **_each(I, "crop_to_bounding_box", "image", offset_height=1, offset_width=2, target_height=5, target_width=4),
        **_each(I, "pad_to_bounding_box", "image", offset_height=1, offset_width=2, target_height=11, target_width=14),
        **_each(I, "resize_with_crop_or_pad resize_with_pad", "image", target_height=14, target_width=7),
        **_each(V1, "resize_image_with_pad", "image", target_height=14, target_width=7),
        **_each(V1, "resize_area resize_bicubic resize_images", "image", size=(5, 7), align_corners=True),
        **_each(V1, "resize_bilinear resize_nearest_neighbor", "image", size=(5, 7), half_pixel_centers=True),
        "adjust_contrast": lambda t: I.adjust_contrast(t.image, 1.5),
        "adjust_gamma": lambda t: I.adjust_gamma(t.image, 2.2, 0.9),
        "adjust_saturation": lambda t: I.adjust_saturation(t.image, 0.4),
        "central_crop": lambda t: I.central_crop(t.image, 0.5),
        "combined_non_max_suppression": lambda t: I.combined_non_max_suppression(
            t.unit[:, :, None, :4] * 0.1 + _BOXES[:, None], t.unit[:, :, 4:], 2, 3
        ),
        "convert_image_dtype": lambda t: [
            I.convert_image_dtype(t.bytes, tf.float32),
            I.convert_image_dtype(t.bytes, tf.int16),
            I.convert_image_dtype(t.x, tf.uint8, saturate=True),
            I.convert_image_dtype(t.counts, tf.int8),
        ],
        "crop_and_resize": lambda t: [
            module.crop_and_resize(t.image, _BOXES, [0, 1, 1, 0], (3, 4)) for module in (I, V1)
        ],
        "extract_glimpse": lambda t: I.extract_glimpse(t.image, (3, 4), t.x[:, 0, :2] * 0.5, noise="zero"),
        "extract_image_patches": lambda t: V1.extract_image_patches(t.image, *sizes, "SAME"),
        "extract_patches": lambda t: I.extract_patches(t.image, *sizes, "VALID"),
        "grayscale_to_rgb": lambda t: I.grayscale_to_rgb(t.image[:, :, :, :1]),
        "non_max_suppression": lambda t: I.non_max_suppression(*boxes(t), 3),
        "non_max_suppression_with_scores": lambda t: I.non_max_suppression_with_scores(
            *boxes(t), 3, soft_nms_sigma=0.5
        ),
        "psnr": lambda t: [I.psnr(t.image, t.image**2, 1.0), I.psnr(t.bytes, I.flip_up_down(t.bytes), 255)],
        "resize": lambda t: I.resize(t.image, (20, 7), preserve_aspect_ratio=True, antialias=True),
        "ssim": lambda t: [I.ssim(t.image, t.image**2, 1.0, 5, return_index_map=wanted) for wanted in (False, True)],
        "ssim_multiscale": lambda t: I.ssim_multiscale(t.image, t.image**2, 1.0, (0.2, 0.3, 0.5), 3),
    }


FUNCTION_FAMILIES = (signal_functions, image_functions)


def as_builder(cases):
    """The cases as `check_cases` takes them: a function of the inputs, in the order of `INPUTS`."""

    def build(*inputs):
        named = SimpleNamespace(**dict(zip(INPUTS, inputs, strict=True)))
        return {name: case(named) for name, case in cases.items()}

    return build
