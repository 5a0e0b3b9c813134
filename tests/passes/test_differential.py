"""Seeded models against their frameworks. `benchmarks/differential_graphs.py` is the long form."""

import pytest

pytestmark = pytest.mark.slow
pytest.importorskip("tensorflow")
pytest.importorskip("jax")


@pytest.mark.parametrize("first", range(0, 160, 40))
def test_no_file_is_wrong(first):
    from support.graph_cases.judging import judge

    findings = judge(range(first, first + 40))
    assert [finding for finding in findings if finding.outcome in ("wrong", "crashed")] == []
    assert sum(finding.outcome == "right" for finding in findings) >= 32


def test_no_file_from_pytorch_is_wrong():
    pytest.importorskip("torch")
    from support.graph_cases.judging import judge, pytorch

    findings = judge(range(10), pytorch)
    assert [finding for finding in findings if finding.outcome in ("wrong", "crashed")] == []
    assert sum(finding.outcome == "right" for finding in findings) >= 8
