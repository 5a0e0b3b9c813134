"""Complex numbers, Fourier transforms and the short-time transform."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.elementwise import scaled
from litesmith.importers.pytorch.operators.joining import overlap_add, roll
from litesmith.importers.pytorch.operators.views import unfold
from litesmith.importers.pytorch.registry import define, operator, view
from litesmith.importers.pytorch.tensor import Int, Tensor, Unsupported, known, stack
from litesmith.ir import dims, op_class

_NORMS = ("backward", "ortho", "forward")


def _apply(name: str, x: Tensor, *others: Tensor) -> Tensor:
    return x.apply(op_class(f"aten.{name}"), *others)  # These ops load on demand.


def _is_complex(x: Tensor) -> bool:
    return x.dtype.kind == "complex"


@operator("complex")
def join(real: Tensor, imag: Tensor) -> Tensor:
    return _apply("complex", real, imag)


def _complex(x: Tensor) -> Tensor:
    return x if _is_complex(x) else join(x.floating(), x.b.filled(x.sizes(), 0, x.floating().dtype))


@view()
def real(x: Tensor) -> Tensor:
    return x.view(lambda z: _apply("real", z), lambda z, new: join(new, imag(z))) if _is_complex(x) else x


@view()
def imag(x: Tensor) -> Tensor:
    return x.view(lambda z: _apply("imag", z), lambda z, new: join(real(z), new))


@view()
def view_as_real(x: Tensor) -> Tensor:
    return x.view(lambda z: stack([real(z), imag(z)], -1), lambda _, new: view_as_complex(new))


@view()
def view_as_complex(x: Tensor) -> Tensor:
    return x.view(lambda x: join(x.select(-1, 0), x.select(-1, 1)), lambda _, new: view_as_real(new))


@view("conj", "_conj")
def conj(x: Tensor) -> Tensor:
    return x.view(lambda z: _apply("conj", z), lambda _, new: conj(new)) if _is_complex(x) else x


@operator()
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return join(abs * angle.apply(aten.REAL_FUNCTIONS["cos"]), abs * angle.apply(aten.REAL_FUNCTIONS["sin"]))


define(["conj_physical"], conj)
define(["angle"], lambda x: _apply("angle", _complex(x)))
define(["mH", "adjoint"], lambda x: conj(x.transpose(-2, -1)), is_view=True)


def _length(size: Int) -> int:
    if isinstance(length := known(size), dims.Sym):
        raise Unsupported("the length of a Fourier transform must be fixed")
    return length


def _resized(x: Tensor, length: int) -> Tensor:
    missing = length - _length(x.size(-1))
    return x.pad({-1: (0, missing)}) if missing > 0 else x.narrow(-1, 0, length)


def _transform(name: str, x: Tensor, n: Int | None, dim: int, norm: str | None) -> Tensor:
    x, is_inverse = x.movedim(dim, -1), name.startswith("i")
    length = _length((2 * (x.size(-1) - 1) if name == "irfft" else x.size(-1)) if n is None or n == -1 else n)
    x = x.floating() if name == "rfft" else _complex(x)
    if "r" in name:
        x = _resized(x, length if name == "rfft" else length // 2 + 1)
        result = _apply(f"fft_{name}", x, x.wrap(x.b.ints([length])))
    else:
        result = _apply(f"fft_{name}", _resized(x, length))
    power = _NORMS.index(norm or "backward") / 2
    return scaled(result, length ** (power if is_inverse else -power)).movedim(-1, dim)


def _transform_axes(
    name: str, x: Tensor, s: Sequence[Int] | None, dim: Sequence[int] | None, norm: str | None
) -> Tensor:
    """A real transform is along the last of the axes, first on the way there and last on the way back."""
    axes = range(-len(s) if s else -x.rank, 0) if dim is None else dim
    steps = [(name.replace("r", ""), n, axis) for n, axis in zip(s or [-1] * len(axes), axes, strict=True)]
    steps[-1] = (name, *steps[-1][1:])
    for kind, n, axis in steps if name == "irfft" else reversed(steps):
        x = _transform(kind, x, n, axis, norm)
    return x


def _define_transforms(name: str) -> None:
    define([f"fft_{name}"], lambda x, n=None, dim=-1, norm=None: _transform(name, x, n, dim, norm))
    define([f"fft_{name}2"], lambda x, s=None, dim=(-2, -1), norm=None: _transform_axes(name, x, s, dim, norm))
    define([f"fft_{name}n"], lambda x, s=None, dim=None, norm=None: _transform_axes(name, x, s, dim, norm))


for _name in ("fft", "ifft", "rfft", "irfft"):
    _define_transforms(_name)

# The forms that `run_decompositions` leaves. They divide by the length to the power of half of `normalization`.


@operator()
def _fft_r2c(x: Tensor, dim: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    return _transform_axes("rfft" if onesided else "fft", x, None, dim, _NORMS[normalization])


@operator()
def _fft_c2c(x: Tensor, dim: Sequence[int], normalization: int, forward: bool) -> Tensor:
    return _transform_axes(
        "fft" if forward else "ifft", x, None, dim, _NORMS[normalization if forward else 2 - normalization]
    )


@operator()
def _fft_c2r(x: Tensor, dim: Sequence[int], normalization: int, last_dim_size: Int) -> Tensor:
    return _transform_axes("irfft", x, [*[-1] * (len(dim) - 1), last_dim_size], dim, _NORMS[2 - normalization])


def _shift(amount: Callable[[Int], Int]) -> Callable[..., Tensor]:
    def shifted(x: Tensor, dim: Sequence[int] | None = None) -> Tensor:
        axes = range(x.rank) if dim is None else dim
        return roll(x, [amount(x.size(axis)) for axis in axes], axes)

    return shifted


define(["fft_fftshift"], _shift(lambda size: size // 2))
define(["fft_ifftshift"], _shift(lambda size: (size + 1) // 2))


def _centred(x: Tensor, window: Tensor | None, length: int | None, n_fft: int) -> Tensor:
    window = x.b.filled([length or n_fft], 1, real(x).dtype) if window is None else window
    missing = n_fft - window.size(0)
    return window.pad({0: (missing // 2, missing - missing // 2)})


@operator("stft.default")
def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    if align_to_window:
        raise Unsupported("litesmith does not align the frames to the window")
    frames = unfold(x, -1, n_fft, hop_length or n_fft // 4) * _centred(x, window, win_length, n_fft)
    name = "fft" if _is_complex(frames) or onesided is False else "rfft"
    spectrum = _transform(name, frames, None, -1, "ortho" if normalized else None).transpose(-2, -1)
    return spectrum if return_complex or (return_complex is None and _is_complex(frames)) else view_as_real(spectrum)


@operator()
def istft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Int | None = None,
    return_complex: bool = False,
) -> Tensor:
    if return_complex:
        raise Unsupported("its result is complex")
    hop, weights, count = hop_length or n_fft // 4, _centred(x, window, win_length, n_fft), x.size(-1)
    frames = _transform("irfft", x.transpose(-2, -1), n_fft, -1, "ortho" if normalized else None) * weights
    places, total = ((x.b.count(count) * hop).unsqueeze(1) + x.b.count(n_fft)).flatten(), (count - 1) * hop + n_fft
    signal = overlap_add(frames.flatten(-2), places, total)
    envelope = overlap_add((weights * weights).unsqueeze(0).expand([count, n_fft]).flatten(), places, total)
    start = n_fft // 2 * center
    end = total - start if length is None else length + start
    result = signal.slice(-1, start, end) / envelope.slice(-1, start, end)
    return result if length is None else result.pad({-1: (0, length - result.size(-1))})
