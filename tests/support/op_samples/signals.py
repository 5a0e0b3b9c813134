"""Complex numbers, Fourier transforms and audio features."""

import numpy as np

from support.op_samples.sample import call, complexes, floats, positive

FUNCTIONS = "Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh Acosh Atanh Sigmoid Log1p Expm1 Rsqrt".split()  # noqa: SIM905
NEAR_AND_FAR = np.concatenate([complexes(12), complexes(4) / 8])

SAMPLES = [
    call("Complex", floats(2, 3), floats(3)),
    *(call(op, complexes(2, 3)) for op in ("Real", "Imag", "ComplexAbs", "Angle", "Conj")),
    *(call(op, complexes(2, 3)) for op in ("Neg", "Exp", "Log", "Square", "Reciprocal", "Sqrt", "Sign")),
    *(
        call(op, complexes(2, 3), complexes(3))
        for op in ("AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "Pow", "Equal", "NotEqual")
    ),
    *(call(op, complexes(2, 3), 1) for op in ("Sum", "Mean", "Cumsum")),
    call("ConjugateTranspose", complexes(2, 3), [1, 0]),
    *(call(op, complexes(2, n), dynamic="batch") for op in ("FFT", "IFFT") for n in (1, 7, 12, 128)),
    *(call(op, complexes(2, 3, 4, 6), dynamic="batch") for op in ("FFT2D", "IFFT2D", "FFT3D", "IFFT3D")),
    *(call("RFFT", floats(2, 3, 20), [n], dynamic="batch") for n in (2, 9, 16, 20)),
    call("RFFT", floats(256), [256]),
    *(call("IRFFT", complexes(3, n // 2 + 2), [n], dynamic="batch") for n in (2, 9, 12, 256)),
    *(call("RFFT2D", floats(2, 8, 6), lengths, dynamic="batch") for lengths in ([8, 4], [5, 6])),
    call("IRFFT2D", complexes(2, 5, 4), [5, 6], dynamic="batch"),
    call("RFFT3D", floats(2, 3, 4, 6), [3, 4, 5], dynamic="batch"),
    call("IRFFT3D", complexes(2, 3, 4, 3), [3, 4, 4], dynamic="batch"),
    call("AudioSpectrogram", floats(200, 2), window_size=48, stride=20),
    call("AudioSpectrogram", floats(200, 1), window_size=64, stride=32, magnitude_squared=True),
    call("Mfcc", positive(2, 3, 257), 16000, dynamic="batch", tolerance=1e-5),
    call(
        "Mfcc",
        *(positive(1, 4, 129), 8000),
        filterbank_channel_count=20,
        dct_coefficient_count=7,
        lower_frequency_limit=100,
        upper_frequency_limit=3800,
        dynamic="batch",
        tolerance=1e-5,
    ),
    *(call(op, NEAR_AND_FAR, tolerance=1e-5) for op in FUNCTIONS),
    *(call(op, complexes(6) * 1e-4, tolerance=1e-5) for op in ("Expm1", "Asin", "Atanh", "Tanh")),
    *(call(op, np.complex64([-3, -1.5, 0.5, 2]), tolerance=1e-5) for op in ("Asin", "Acos", "Acosh", "Atanh")),
    *(
        call(op, *(np.append(complexes(4), np.complex64(last)) for last in (op == "MulNoNan", 0)), tolerance=1e-5)
        for op in ("MulNoNan", "Xdivy", "Xlogy", "Xlog1py", "SquaredDifference")
    ),
    call("Prod", complexes(2, 3, 2), [0, -1]),
    call("Cumprod", complexes(2, 5), 1, reverse=True),
    call("EuclideanNorm", complexes(2, 5), 1),
    call("UnsortedSegmentSum", complexes(3, 2), np.int32([1, 0, 1]), 3),
]
