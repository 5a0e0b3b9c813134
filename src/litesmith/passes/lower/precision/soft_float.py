"""IEEE 754 arithmetic on float64, in int64 ops. Each function takes and returns bit patterns.

LiteRT cannot compute in float64, but it casts between float64 and int64, and that cast rounds correctly. So each op
computes about 60 bits of its result as an integer, with a sticky last bit, and lets the cast round it.
Subnormal numbers count as zero in arithmetic.
"""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects.tf import Bitcast
from litesmith.ir.dtypes import F32, F64, I64
from litesmith.passes.expression import Expr

_UNIT = 1 << 52  # The lowest bit of the exponent, and the mantissa's hidden one.
_SIGN = -(1 << 63)
_BIAS = 1023
_WHOLE = _BIAS + 52  # The exponent of the numbers whose mantissa is their value.
INFINITY = 2047 * _UNIT
NAN = INFINITY + _UNIT // 2
ONE = _BIAS * _UNIT


class _Parts(NamedTuple):
    """A finite number is `mantissa * 2 ** (exponent - _WHOLE)`, but for its sign."""

    is_negative: Expr
    exponent: Expr
    mantissa: Expr
    is_zero: Expr
    is_infinite: Expr


def bits_of(x: Expr) -> Expr:
    """The bits of any real number as a float64."""
    return x.cast(F64).retyped(Bitcast, I64)


def number_of(bits: Expr) -> Expr:
    return bits.retyped(Bitcast, F64)


def magnitude(x: Expr) -> Expr:
    return (x < 0).choose(x - _SIGN, x)


def negate(x: Expr) -> Expr:
    return _signed(x >= 0, magnitude(x))


def is_nan(x: Expr) -> Expr:
    return magnitude(x) > INFINITY


def order_key(x: Expr) -> Expr:
    """Integers in the order of the numbers, with one for both zeros. The same function turns them back into bits."""
    return (x < 0).choose(_SIGN - x, x)


def add(x: Expr, y: Expr) -> Expr:
    is_larger = magnitude(x) >= magnitude(y)
    larger = is_larger.choose(x, y)
    a, b = _parts(larger), _parts(is_larger.choose(y, x))
    aligned, rest = _split(b.mantissa * 512, (a.exponent - b.exponent).at_most(62))
    aligned = aligned + (rest.differs(0) & (aligned % 2).equals(0)).cast(I64)
    subtracts = a.is_negative.differs(b.is_negative)
    total = a.mantissa * 512 + subtracts.choose(0 - aligned, aligned)
    finite = _signed(a.is_negative & ~(subtracts & total.equals(0)), _rounded(total, a.exponent - (_WHOLE + 9)))
    return (is_nan(larger) | (subtracts & b.is_infinite)).choose(NAN, a.is_infinite.choose(larger, finite))


def subtract(x: Expr, y: Expr) -> Expr:
    return add(x, negate(y))


def multiply(x: Expr, y: Expr) -> Expr:
    a, b = _parts(x), _parts(y)
    (a_high, a_low), (b_high, b_low) = (_split(each.mantissa, x.constant(26)) for each in (a, b))
    carry, lowest = _split(a_low * b_low, x.constant(26))
    middle, low = _split(a_high * b_low + a_low * b_high + carry, x.constant(18))
    product = (a_high * b_high * 256 + middle) * 2 + (low + lowest).at_most(1)  # The exact one, over 2 ** 43.
    size = _rounded(product, a.exponent + b.exponent - (2 * _WHOLE - 43))
    is_infinite = a.is_infinite | b.is_infinite
    is_undefined = is_nan(x) | is_nan(y) | (is_infinite & (a.is_zero | b.is_zero))
    return is_undefined.choose(NAN, _signed(a.is_negative.differs(b.is_negative), is_infinite.choose(INFINITY, size)))


def divide(x: Expr, y: Expr) -> Expr:
    """Long division, ten bits at a time. A float32 quotient is close enough to give each digit."""
    a, b = _parts(x), _parts(y)
    divisor = b.mantissa.at_least(_UNIT)
    quotient, rest = (a.mantissa >= divisor).cast(I64), a.mantissa % divisor
    for _ in range(6):
        dividend = rest * 1024
        rest = dividend % divisor
        quotient = quotient * 1024 + ((dividend - rest).cast(F32) / divisor.cast(F32)).round().cast(I64)
    size = _rounded(quotient * 2 + rest.at_most(1), a.exponent - b.exponent - 61)
    size = (a.is_infinite | b.is_zero).choose(INFINITY, b.is_infinite.choose(0, size))
    is_undefined = is_nan(x) | is_nan(y) | (a.is_zero & b.is_zero) | (a.is_infinite & b.is_infinite)
    return is_undefined.choose(NAN, _signed(a.is_negative.differs(b.is_negative), size))


def maximum(x: Expr, y: Expr) -> Expr:
    return (is_nan(x) | ((order_key(x) >= order_key(y)) & ~is_nan(y))).choose(x, y)


def minimum(x: Expr, y: Expr) -> Expr:
    return (is_nan(x) | ((order_key(x) <= order_key(y)) & ~is_nan(y))).choose(x, y)


def floor(x: Expr) -> Expr:
    return _to_whole(x, x < 0)


def ceil(x: Expr) -> Expr:
    return _to_whole(x, x >= 0)


def round_to_even(x: Expr) -> Expr:
    """Rounds by adding 2 ** 52: every float64 from there on is an integer, so the sum is rounded to one."""
    size, large = magnitude(x), x.constant(_WHOLE * _UNIT)
    return (size >= large).choose(x, _signed(x < 0, bits_of(add(size, large) - large)))


def sign(x: Expr) -> Expr:
    return (is_nan(x) | magnitude(x).equals(0)).choose(x, _signed(x < 0, x.constant(ONE)))


def _to_whole(x: Expr, goes_outwards: Expr) -> Expr:
    size = magnitude(x)
    whole = number_of(size.at_most(_WHOLE * _UNIT)).cast(I64)
    whole = whole + (goes_outwards & bits_of(whole).differs(size)).cast(I64)
    return (size >= _WHOLE * _UNIT).choose(x, _signed(x < 0, bits_of(whole)))


def _signed(is_negative: Expr, size: Expr) -> Expr:
    return is_negative.choose(size + _SIGN, size)


def _exponent(size: Expr) -> Expr:
    return ((size - size % _UNIT).cast(F32) * (1 / _UNIT)).cast(I64)


def _parts(x: Expr) -> _Parts:
    size = magnitude(x)
    is_zero = size < _UNIT
    return _Parts(x < 0, _exponent(size), is_zero.choose(0, size % _UNIT + _UNIT), is_zero, size.equals(INFINITY))


def _split(x: Expr, count: Expr) -> tuple[Expr, Expr]:
    """`x >> count`, which must have no more than 53 significant bits, and the bits that are shifted out."""
    rest = x % number_of((count + _BIAS) * _UNIT).cast(I64)
    return number_of((bits_of(x - rest) - count * _UNIT).at_least(0)).cast(I64), rest


def _rounded(whole: Expr, power: Expr) -> Expr:
    """The bits of `whole * 2 ** power`, where `whole` is not negative."""
    bits = bits_of(whole)
    exponent = _exponent(bits) + power
    return (whole.equals(0) | (exponent < 1)).choose(0, (exponent < 2047).choose(bits + power * _UNIT, INFINITY))
