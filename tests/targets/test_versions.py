import pytest

from litesmith.targets.versions import release, version_of
from support.kernel_probes import Probe, Question
from support.kernel_variants import variant_probes


@pytest.mark.parametrize(
    ("question", "number", "runtime"),
    [
        (Question("conv_2d"), 1, "1.5"),
        (Question("conv_2d", "f32", "qi8"), 2, "1.14"),
        (Question("conv_2d", "qi8"), 3, "1.14"),
        (Question("conv_2d", "qi16", "qi8"), 4, "2.3"),
        (Question("conv_2d", "qi8", "qi4"), 7, "2.11"),
        (Question("depthwise_conv_2d", "qi16", "qi8"), 5, "2.3"),
        (Question("fully_connected", rank=3), 5, "2.0"),
        (Question("fully_connected", "qi8", "qi4", rank=3), 10, "2.11"),
        (Question("transpose_conv"), 3, "2.3"),
        (Question("add", "i64", rank=1), 4, "2.6"),
        (Question("add", "qi16", rank=1), 3, "2.4"),
        (Question("add", "i16", rank=1), 5, "2.13"),
        (Question("transpose", "qi8", rank=5), 4, "2.3"),
        (Question("transpose", rank=7), 8, "2.22"),
        (Question("dequantize", "f16", "f32", 1), 3, "1.15"),
        (Question("quantize", "f32", "qi16", 1), 2, "1.15"),
        (Question("broadcast_to", rank=2), 2, "2.5"),
    ],
)
def test_types_and_ranks(question, number, runtime):
    assert version_of(Probe(question).op) == (number, release(runtime))


def test_options():
    numbers = {label: version_of(probe.op).number for label, probe in variant_probes()}
    wanted = {
        "conv_2d, groups, qi8": 6,
        "conv_2d, dilation, f32:qi8": 5,
        "depthwise_conv_2d, multiplier, f32": 2,
        "transpose_conv, no bias, f32": 1,
        "transpose_conv, activation, f32": 4,
        "fully_connected, per channel, f32:qi8": 12,
        "strided_slice, ellipsis, f32": 6,
        "gather, batch, f32": 5,
    }
    assert {label: numbers[label] for label in wanted} == wanted
