"""A quick, seeded round of fuzzing for each reader. benchmarks/fuzz.py is the long, guided one."""

from random import Random

import pytest

from support.fuzzing import READERS, Target


@pytest.mark.parametrize("reader", READERS)
def test_damage_is_read_or_clearly_refused(reader, tmp_path):
    target, random = Target(reader, tmp_path), Random(0)
    assert target.is_accepted(target.corpus[0]), "the seed itself has to be a model"
    accepted, rounds = 0, READERS[reader].quick_rounds
    for _ in range(rounds):
        data = random.choice(target.corpus)
        for _ in range(random.randint(1, 3)):
            data = target.mutate(data, random)
        accepted += target.is_accepted(data)
    assert accepted < rounds, "the mutations do no damage"
