"""Hash buckets of integers. TensorFlow hashes their decimal strings, which int64 arithmetic can spell and mix.

No builtin operator looks into a string, so other strings cannot be hashed.
"""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.kernels.hashes import K0, K1, K2, SIP_STATE
from litesmith.dialects.tf import hashing
from litesmith.ir import Skip, dtypes
from litesmith.passes.expression import Expr, concat
from litesmith.passes.lower.decompose import RULES

_NO_INTEGER = "no builtin operator reads the bytes of a string, so only integers can be hashed"


def _signed(word: int) -> int:
    return (word + (1 << 63)) % (1 << 64) - (1 << 63)


def _xor(x: Expr, y: Expr | int) -> Expr:
    return x.op(tf.BitwiseXor, x.constant(_signed(y) if isinstance(y, int) else y))


def _shifted(x: Expr, right: int) -> Expr:
    """The unsigned shift of a vector of words. RIGHT_SHIFT takes their 32-bit halves."""
    halves = x.retyped(tf.Bitcast, dtypes.U32)
    if right >= 32:
        return halves.op(tf.RightShift, halves.constant(right - 32)).cast(dtypes.I64)[:, 1]
    low, high = halves.op(tf.RightShift, halves.constant([right, 0])).cast(dtypes.I64).unpack(1)
    return low + high * (1 << 32 - right)


def _rotated(x: Expr, right: int) -> Expr:
    return _shifted(x, right) + x * (1 << 64 - right)


def _folded(x: Expr) -> Expr:
    return _xor(x, _shifted(x, 47))


class _Decimals:
    """The decimal strings of a vector of integers, as numbers."""

    def __init__(self, x: Expr) -> None:
        self.longest = max(len(str(limit)) for limit in x.dtype.limits)
        powers = [10**power for power in range(len(str(x.dtype.limits[1])) - 1)]
        x = x.cast(dtypes.I64).reshape(-1, 1)
        is_negative = x < 0
        # The last digit is split off first, since the least integer has no absolute value.
        tens = is_negative.choose(-((x + 9) // 10), x // 10)
        units = is_negative.choose(tens * -10 - x, x - tens * 10)
        digits = concat([units, tens // powers % 10], 1).cast(dtypes.I32).pad({1: (0, 1)})
        count = (tens >= powers).cast(dtypes.I32).sum(1, True) + 1
        places, sign = digits.places(1), is_negative.cast(dtypes.I32)
        backwards = (places < count).choose(digits + ord("0"), places.equals(count).cast(dtypes.I32) * sign * ord("-"))
        self._backwards = backwards.pad({1: (1, 0)})  # The zero in front is read for each place past the end.
        self.size = (count + sign).reshape(-1)

    def word(self, start: Expr | int, size: int = 8) -> Expr:
        """The little-endian number in `size` bytes from `start`. Bytes past the end count as 0."""
        places = (self.size - start).reshape(-1, 1) - list(range(size))
        characters = self._backwards.gather(places.clip(0, self._backwards.dim(1) - 1), 1, batch_dims=1)
        return (characters.cast(dtypes.I64) * [1 << 8 * index for index in range(size)]).sum(1)


def _fingerprint(text: _Decimals) -> Expr:
    """FarmHash has a formula for each range of lengths. All are computed, and the right one is chosen."""
    size = text.size.cast(dtypes.I64)
    factor, first, last = size * 2 + _signed(K2), text.word(0), text.word(text.size - 8)
    a = first + _signed(K2)
    u = (size < 8).choose(size + text.word(0, 4) * 8, _rotated(last, 37) * factor + a)
    v = (size < 8).choose(text.word(text.size - 4, 4), (_rotated(a, 25) + last) * factor)
    if text.longest > 16:
        a, b, c, d = first * _signed(K1), text.word(8), last * factor, text.word(text.size - 16) * _signed(K2)
        u = (size > 16).choose(_rotated(a + b, 43) + _rotated(c, 30) + d, u)
        v = (size > 16).choose(a + _rotated(b + _signed(K2), 18) + c, v)
    mixed = _folded(_xor(v, _folded(_xor(u, v) * factor)) * factor) * factor
    y, z = text.word(0, 1) + text.word(text.size // 2, 1) * 256, size + text.word(text.size - 1, 1) * 4
    return (size < 4).choose(_folded(_xor(y * _signed(K2), z * _signed(K0))) * _signed(K2), mixed)


def _sip_rounds(state: list[Expr], count: int) -> list[Expr]:
    v = list(state)
    for _ in range(count):
        for i, j, left, turns in ((0, 1, 13, True), (2, 3, 16, False), (0, 3, 21, False), (2, 1, 17, True)):
            total = v[i] + v[j]
            v[i], v[j] = _rotated(total, 32) if turns else total, _xor(_rotated(v[j], 64 - left), total)
    return v


def _sip_hash(text: _Decimals, key: tuple[int, ...]) -> Expr:
    size = text.size.cast(dtypes.I64)
    v = [size.full(_signed(word ^ key[index % 2])) for index, word in enumerate(SIP_STATE)]
    for start in range(0, text.longest + 1, 8):
        word = text.word(start) + (size < start + 8).choose(size * (1 << 56), 0)
        first, *others = _sip_rounds([*v[:3], _xor(v[3], word)], 2)
        mixed = [_xor(first, word), *others]
        v = [(size >= start).choose(new, old) for new, old in zip(mixed, v, strict=True)] if start else mixed
    v = _sip_rounds([v[0], v[1], _xor(v[2], 0xFF), v[3]], 4)
    return _xor(_xor(v[0], v[1]), _xor(v[2], v[3]))


@RULES.rule(hashing.StringToHashBucketFast, hashing.StringToHashBucketStrong)
def hash_bucket_of_integers(op: hashing.HashBucket, strings: Expr) -> Expr | Skip:
    spelling = strings.value.made_by(hashing.AsString)
    if spelling is None or not spelling.writes_plain_integers or spelling.x.dtype is dtypes.U64:
        return Skip(_NO_INTEGER)
    x, buckets = strings.wrap(spelling.x), op.num_buckets
    text = _Decimals(x)
    word = _sip_hash(text, op.key) if isinstance(op, hashing.StringToHashBucketStrong) else _fingerprint(text)
    unsigned = word % buckets + (word < 0).choose(word.constant((1 << 64) % buckets - buckets), 0)
    return (unsigned % buckets).reshape(*x.dims())
