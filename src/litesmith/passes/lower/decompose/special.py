"""Special functions. The coefficients are minimax fits, which tools/fit_functions.py makes."""

from __future__ import annotations

import math

from litesmith.dialects import tf
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose.bounds import approximation

# fmt: off
_ERF = (1.12837859, 0.102782977, -0.000232708736, -0.000580552842, 7.22843935e-05, -3.15007601e-06)
_ERFC = (-1.26552355, 0.999328558, 0.389252366, -0.0241652749, 0.320875261, -0.970077012, 0.733962924, -0.183653904)
_ERFINV_CENTRE = (1.37721512, 0.249769617, -0.00196724797, -0.00169542592, 0.000214711892, 9.36965656e-06,
                  -4.35395275e-06)
_ERFINV_TAIL = (0.950307799, -0.0371879158, 0.00670315787, 0.0056261161, 0.00349823634, 0.0034000663, -0.00148785696,
                -0.00235289878, 0.000203902465, 0.000679402968)
_BESSEL_I0 = (0.4546123, -0.128634037, 0.160493347, -0.137251932, -0.00590764588, 0.152902759, -0.0850926696,
              -0.0839324162, 0.0494574339, 0.0692674432, -0.0280620412, -0.0356238574, 0.00982738162, 0.00919021041,
              -0.00230369277)
_BESSEL_I1 = (0.733529596, -0.581286175, 0.303152861, 0.0627866739, -0.210772526, 0.0151372874, 0.144724577,
              0.00799655215, -0.113155216, -0.0278280959, 0.0756520506, 0.0215334482, -0.0334284806, -0.00597584698,
              0.00687534799)
# fmt: on


@approximation(tf.Erf, 2e-6)
def erf(x: Expr) -> Expr:
    x = x.clip(-4, 4)
    return (x * (x * x).polynomial(_ERF)).tanh()


@approximation(tf.Erfc, 1.5e-5)
def erfc(x: Expr) -> Expr:
    t = 2 / (abs(x) + 2)
    tail = t * (t.polynomial(_ERFC) - x * x).exp()
    return (x < 0).choose(2 - tail, tail)


@approximation(tf.Erfinv, 2e-6)
def erfinv(x: Expr) -> Expr:
    return x * _erfinv_over_x((1 - x) * (1 + x))


@approximation(tf.Ndtri, 2e-6)
def ndtri(p: Expr) -> Expr:
    return (p - 0.5) * math.sqrt(8) * _erfinv_over_x(p * (1 - p) * 4)


def _erfinv_over_x(one_less_square: Expr) -> Expr:
    w = -one_less_square.log()
    root = w.sqrt()
    return (w < 4).choose((w - 2).polynomial(_ERFINV_CENTRE), root * (5 / root - 1.5).polynomial(_ERFINV_TAIL))


@approximation(tf.Lgamma, 3e-6, floor=2, within=(-1e6, 1e30))
def lgamma(x: Expr) -> Expr:
    """Stirling's series at |x| + 3, the recurrence back to |x|, and Euler's reflection for negative x."""
    size = abs(x)
    far = size + 3
    series = (1 / (far * far)).polynomial((1 / 12, -1 / 360, 1 / 1260)) / far + 0.5 * math.log(2 * math.pi)
    steps = (size / far * ((size + 1) / far) * ((size + 2) / far)).log()
    positive = (size - 0.5) * far.log() - far + series - steps
    reflected = math.log(math.pi) - abs(_half_turns(x).sin()).log() - size.log() - positive
    return (x < 0).choose(reflected, positive)


@approximation(tf.Digamma, 3e-6, floor=2, within=(-1e6, 1e30))
def digamma(x: Expr) -> Expr:
    z = (x <= 0).choose(1 - x, x)
    far = z + 4
    square = 1 / (far * far)
    series = far.log() - 0.5 / far - square * square.polynomial((1 / 12, -1 / 120, 1 / 252))
    positive = series - (1 / z + 1 / (z + 1) + 1 / (z + 2) + 1 / (z + 3))
    angle = _half_turns(x)
    reflected = angle.equals(0).choose(math.nan, positive - angle.cos() / angle.sin() * math.pi)
    return (x <= 0).choose(reflected, positive)


def _half_turns(x: Expr) -> Expr:
    """pi * (x - round(x)). Reducing the range before the multiplication is exact."""
    return (x - x.round()) * math.pi


@approximation(tf.BesselI0e, 2e-6)
def bessel_i0e(x: Expr) -> Expr:
    size = abs(x)
    return (1 - 6 / (size + 3)).polynomial(_BESSEL_I0) / (size + 0.5).sqrt()


@approximation(tf.BesselI1e, 2e-6)
def bessel_i1e(x: Expr) -> Expr:
    size = abs(x)
    beyond = size + 2
    return (1 - 6 / (size + 3)).polynomial(_BESSEL_I1) * (x / beyond) / beyond.sqrt()


@approximation(tf.BesselI0, 8e-6, within=(-80, 80))
def bessel_i0(x: Expr) -> Expr:
    return bessel_i0e(x) * abs(x).exp()


@approximation(tf.BesselI1, 8e-6, within=(-80, 80))
def bessel_i1(x: Expr) -> Expr:
    return bessel_i1e(x) * abs(x).exp()
