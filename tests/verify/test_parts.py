"""How an output is split into parts of like scale, when few samples show the scales."""

import numpy as np
import pytest

from litesmith.verify.quantized.parts import Parts


def logits(count):
    """A classifier's: 1,000 columns of one scale, of which each sample raises one."""
    rows = np.random.default_rng(0).normal(size=(count, 1, 1000)).astype(np.float32)
    rows[np.arange(count), 0, np.arange(count)] += 14
    return rows


def split(rows):
    return [part.columns for part in Parts(list(rows), has_scores=False, is_real_data=True).parts]


@pytest.mark.parametrize("count", [1, 2, 4, 8, 15, 16, 32])
def test_logits_are_one_part_however_few_the_samples(count):
    (columns,) = split(logits(count))
    assert columns.all()


@pytest.mark.parametrize("count", [4, 32])
def test_far_weaker_columns_are_a_part_of_their_own(count):
    rows = np.random.default_rng(0).normal(size=(count, 1, 1000)).astype(np.float32)
    rows[..., ::2] /= 1000
    strong, weak = split(rows)
    assert strong[1::2].all()
    assert weak[::2].mean() > 0.9
