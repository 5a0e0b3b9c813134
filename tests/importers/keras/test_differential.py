"""A few of the random models of benchmarks/differential_keras.py."""

from collections import Counter

import pytest

from support.keras_differential import outcomes

pytestmark = pytest.mark.slow


def test_random_models_convert_right_or_are_refused(tmp_path):
    pytest.importorskip("tf_keras")
    counts, faults = Counter(), []
    for seed in range(40):
        results, description = outcomes(seed, tmp_path, live_every=3)
        counts.update(result.status for result in results)
        faults += [f"seed {seed}: {each}: {description}" for each in results if each.status in ("wrong", "crashed")]
    assert not faults, "\n".join(faults)
    assert counts["right"] >= 70
