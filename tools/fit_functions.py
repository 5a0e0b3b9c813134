"""Makes the polynomials of the decompositions in special.py and functions.py, and prints their largest errors."""

import numpy as np
from scipy import special


def minimax(name, t, y, weights, degree):
    """Lawson's method: least squares, weighted again and again by the last errors."""
    powers, emphasis = np.vander(t, degree + 1, increasing=True), np.ones_like(t)
    scales = np.abs(powers).max(0)
    for _ in range(150):
        rows = np.sqrt(emphasis) * weights
        coefficients = np.linalg.lstsq(powers / scales * rows[:, None], y * rows, rcond=None)[0] / scales
        errors = np.abs((powers @ coefficients - y) * weights)
        emphasis *= errors / (emphasis * errors).sum()
    print(f"{name} = ({', '.join(f'{each:.9g}' for each in coefficients)})  # {errors.max():.1e}")


def relative(name, t, y, degree):
    minimax(name, t, y, 1 / y, degree)


def erfinv_over_x(w):
    x = np.sqrt(-np.expm1(-w))
    return special.erfcinv(np.exp(-w) / (1 + x)) / x


if __name__ == "__main__":
    x = np.linspace(1e-4, 1, 1000)
    relative("_ATAN", x * x, np.arctan(x) / x, 7)

    x = np.linspace(1e-4, 4, 1500)
    tail = special.erfc(x)
    minimax("_ERF", x * x, 0.5 * np.log((2 - tail) / tail) / x, x * tail * (2 - tail) / special.erf(x), 5)

    x = np.linspace(0, 10, 1500)
    t = 1 / (1 + x / 2)
    minimax("_ERFC", t, np.log(special.erfcx(x) / t), np.ones_like(t), 7)

    w = np.linspace(1e-6, 4, 1000)
    relative("_ERFINV_CENTRE", w - 2, erfinv_over_x(w), 6)
    r = np.linspace(1 / np.sqrt(88), 0.5, 1000)
    relative("_ERFINV_TAIL", r * 5 - 1.5, erfinv_over_x(1 / r**2) * r, 9)

    t = np.linspace(-0.99999, 0.99999, 1500)
    x = 3 * (1 + t) / (1 - t)
    relative("_BESSEL_I0", t, special.i0e(x) * np.sqrt(x + 0.5), 14)
    relative("_BESSEL_I1", t, special.i1e(x) * (x + 2) ** 1.5 / x, 14)
