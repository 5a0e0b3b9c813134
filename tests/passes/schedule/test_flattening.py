from litesmith.passes.schedule.flattening import FLATTENING
from support.rules import rule_tests

rule = rule_tests(FLATTENING)


@rule("it does not make a matrix of a tensor with two to four fixed axes")
def test_read_before_flattening(g, miss):
    return g.dense(g.reshape(g.input(2, 3, 4), [2, 1, 12] if miss else [2, 12]))
