"""The two string hashes of TensorFlow: FarmHash's Fingerprint64, and SipHash-2-4."""

from __future__ import annotations

K0, K1, K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
SIP_STATE = (0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573)

_WORD = (1 << 64) - 1


def _word(data: bytes, start: int, size: int = 8) -> int:
    return int.from_bytes(data[start:][:size], "little")


def _rotated(x: int, right: int) -> int:
    x &= _WORD
    return (x >> right | x << 64 - right) & _WORD


def _folded(x: int) -> int:
    x &= _WORD
    return x ^ x >> 47


def _mixed(u: int, v: int, factor: int) -> int:
    return _folded((v ^ _folded((u ^ v) * factor)) * factor) * factor & _WORD


def fingerprint(data: bytes) -> int:
    size = len(data)
    factor = K2 + 2 * size
    if size < 4:
        if not data:
            return K2
        return _folded((data[0] + (data[size // 2] << 8)) * K2 ^ (size + (data[-1] << 2)) * K0) * K2 & _WORD
    if size < 8:
        return _mixed(size + (_word(data, 0, 4) << 3), _word(data, -4), factor)
    if size <= 16:
        a, b = _word(data, 0) + K2, _word(data, -8)
        return _mixed(_rotated(b, 37) * factor + a, (_rotated(a, 25) + b) * factor, factor)
    if size > 64:
        return _long_fingerprint(data)
    a, b = _word(data, 0) * (K1 if size <= 32 else K2), _word(data, 8)
    c, d = _word(data, -8) * factor, _word(data, -16) * K2
    y = _rotated(a + b, 43) + _rotated(c, 30) + d
    z = _mixed(y, a + _rotated(b + K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _mixed(_rotated(e + f, 43) + _rotated(g, 30) + h, e + _rotated(f + a, 18) + g, factor)


def _long_fingerprint(data: bytes) -> int:
    """Mixes blocks of 64 bytes into the state. The last block overlaps the one before, and has its own factor."""

    def half_block(words: list[int], a: int, b: int) -> tuple[int, int]:
        a += words[0]
        inner = a + words[1] + words[2]
        return (inner + words[3]) & _WORD, (_rotated(b + a + words[3], 21) + _rotated(inner, 44) + a) & _WORD

    y = 81 * K1 + 113
    x, z, v, w = 81 * K2 + _word(data, 0), _folded(y * K2 + 113) * K2, (0, 0), (0, 0)
    factor, weight = K1, 1
    for start in (*range(0, len(data) - 64, 64), -64):
        if start < 0:
            factor, weight = K1 + ((z & 0xFF) << 1), 9
            w0 = w[0] + (len(data) - 1) % 64
            v, w = (v[0] + w0, v[1]), (v[0] + 2 * w0, w[1])
        words = [_word(data, start + offset) for offset in range(0, 64, 8)]
        x = _rotated(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotated(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotated(z + w[0], 33) * factor
        v, w = half_block(words[:4], v[1] * factor, x + w[0]), half_block(words[4:], z + w[1], y + words[2])
        x, z = z, x
    return _mixed(_mixed(v[0], w[0], factor) + _folded(y) * K0 + z, _mixed(v[1], w[1], factor) + x, factor)


def sip_hash(data: bytes, key: tuple[int, ...]) -> int:
    v = [(word ^ key[index % 2]) & _WORD for index, word in enumerate(SIP_STATE)]

    def rounds(count: int) -> None:
        for _ in range(count):
            for i, j, left, turn in ((0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)):
                total = (v[i] + v[j]) & _WORD
                v[i], v[j] = _rotated(total, turn), _rotated(v[j], 64 - left) ^ total

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for start in range(0, len(padded), 8):
        v[3] ^= _word(padded, start)
        rounds(2)
        v[0] ^= _word(padded, start)
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]
