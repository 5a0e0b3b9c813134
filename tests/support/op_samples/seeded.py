"""Seeded random numbers."""

import numpy as np

from support.op_samples.sample import Fixed, call, f32, floats, i32, i64

SEED = i64([2**40, 5])
STATE = np.uint64([2**63 + 5]), np.uint64([2**64 - 2, 2**50]), 1  # The counter soon carries into its high half.
TOLERANCES = {"float16": 1e-3, "float32": 2e-6, "float64": 2e-6}
RANGES = [i32([-3, 4]), i32([-(2**31), 2**31 - 1]), i64([5, 1000]), i64([-7, 2**62 + 9]), i64([-(2**63), 2**62])]


def seeded(op, *operands, **attrs):
    return call(op, *operands, dynamic="none", **attrs)


SAMPLES = [
    *(seeded(f"StatelessRandomGetKeyCounter{suffix}", i32([7, -3])) for suffix in ("", "Alg")),
    *(
        seeded(f"Stateless{law}", [3, 5], SEED)
        for law in ("RandomUniform", "RandomNormal", "TruncatedNormal", "RandomUniformFullInt")
    ),
    *(
        seeded(f"Stateless{law}V2", i32([9, 15]), *STATE, dtype=dtype, tolerance=tolerance)
        for law in ("RandomUniform", "RandomNormal", "TruncatedNormal")
        for dtype, tolerance in TOLERANCES.items()
    ),
    seeded("StatelessRandomUniformV2", i32([0, 3]), *STATE),
    seeded("StatelessRandomUniformFullIntV2", [7], *STATE, dtype="int32"),
    seeded("StatelessRandomUniformInt", Fixed(i32([])), SEED, 2, 9),
    *(seeded("StatelessRandomUniformIntV2", [5, 5], *STATE, *map(np.asarray, bounds)) for bounds in RANGES),
    call("StatelessMultinomial", floats(3, 4), 5, Fixed(SEED)),
    seeded("StatelessMultinomial", f32([[0, -np.inf, np.nan, 1, -200]]), 40, SEED, output_dtype="int32"),
    seeded("StatelessMultinomial", floats(1, 30_000), 500, SEED),
    call("StatelessShuffle", floats(37, 2), *map(Fixed, STATE[:2]), 1),
    *(seeded("StatelessShuffle", floats(count), *STATE) for count in (1, 2, 300)),
]
