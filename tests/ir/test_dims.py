import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from litesmith.ir import Sym, Unknown, dims

N, M = dims.unknown(), dims.unknown()
FUNCTIONS = {"floordiv": operator.floordiv, "max": max, "min": min}


def value_of(dim, sizes):
    if not isinstance(dim, Sym):
        return dim
    total = 0
    for monomial, coefficient in dim.terms.items():
        for atom in monomial:
            arguments = [value_of(argument, sizes) for argument in atom.args]
            coefficient *= FUNCTIONS[atom.kind](*arguments) if arguments else sizes[atom]
        total += coefficient
    return total


STEPS = st.one_of(
    st.tuples(st.sampled_from(["add", "sub", "max", "min"]), st.sampled_from(["n", "m", -3, 0, 1, 5])),
    st.tuples(st.sampled_from(["mul", "floordiv", "mod"]), st.sampled_from(["n", "m", -2, 2, 3, 4, 6])),
)


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(STEPS, max_size=5), st.integers(1, 40), st.integers(1, 40))
def test_symbolic_arithmetic_agrees_with_integers(steps, n, m):
    symbolic, concrete = N, n
    for name, operand in steps:
        on_dims = {"max": dims.maximum, "min": dims.minimum}.get(name) or getattr(operator, name)
        symbolic = on_dims(symbolic, {"n": N, "m": M}.get(operand, operand))
        concrete = (FUNCTIONS.get(name) or getattr(operator, name))(concrete, {"n": n, "m": m}.get(operand, operand))
    assert value_of(symbolic, {N.atom: n, M.atom: m}) == concrete
    assert concrete >= 0 or not dims.is_nonnegative(symbolic)


def test_equal_sizes_have_one_spelling():
    assert (N * M * 12) // (M * 4) == 3 * N
    assert dims.ceil_div(dims.ceil_div(N, 2), 2) == dims.ceil_div(N, 4)
    assert (N + (3 - N % 3) % 3) % 3 == 0


def test_unrelated_sizes_are_neither_equal_nor_different():
    assert N != M and not dims.differ(N, M)
    assert dims.differ(N, N + 1)
    with pytest.raises(Unknown):
        _ = N > 1


def test_a_broadcast_of_two_unknowns_is_neither_of_them():
    (both,) = dims.broadcast((N,), (M,))
    assert both not in (N, M)
    assert dims.broadcast((M,), (both,)) == (both,)
    assert dims.broadcast((N, 1), (3, M)) == (3, M)
    assert dims.broadcast((2,), (3,)) is None


def test_an_entry_that_may_be_minus_one_is_no_size():
    entry = dims.unknown_value()
    assert dims.as_size(entry) != entry
    assert dims.as_size(N - 2) == N - 2
