"""Programs with the operators that PT2E leaves around each layer keep their integers and their ranges."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith.importers import load
from litesmith.ir import dtypes, rewrite

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
pytest.importorskip("torch.ao.quantization.fx._decomposed")

from support.torch_models import eager, exported, randint, randn, saved  # noqa: E402

F, ops, INT8 = torch.nn.functional, torch.ops.quantized_decomposed, (-128, 127, torch.int8)


def rounded(x, scale, zero_point, limits=INT8):
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, scale, zero_point, *limits), scale, zero_point, *limits)


class Layers(torch.nn.Module):
    def __init__(self, most=127):
        super().__init__()
        self.most = most
        self.filter, self.matrix = randint(-most, most + 1, 4, 3, 3, 3).char(), randint(-most, most + 1, 4, 64).char()
        self.scales, self.bias = torch.tensor([1, 2, 3, 4]) / (10 * most), randn(4)

    def weights(self, stored):
        return ops.dequantize_per_channel(stored, self.scales, None, 0, -self.most, self.most, torch.int8)


class Static(Layers):
    def __init__(self, limits, zero_point):
        super().__init__()
        self.limits, self.zero_point = limits, zero_point

    def forward(self, x):
        x = F.conv2d(rounded(x, 0.03, 3), self.weights(self.filter), self.bias).relu()
        x = rounded(rounded(x, 0.02, self.zero_point, self.limits).flatten(1), 0.02, self.zero_point, self.limits)
        return rounded(F.linear(x, self.weights(self.matrix), self.bias), 0.06, -5)


class Dynamic(Layers):
    def forward(self, x, other):
        scale, zero_point = ops.choose_qparams.tensor(x if other.shape[0] == 1 else other, -128, 127, 1e-7, torch.int8)
        stored = ops.quantize_per_tensor.tensor(x, scale, zero_point, *INT8)
        return F.linear(ops.dequantize_per_tensor.tensor(stored, scale, zero_point, *INT8), self.weights(self.matrix))


def converted(model, inputs, folder):
    """The ops of the file, and its largest difference from eager PyTorch."""
    result = litesmith.convert(saved(exported(model, inputs), folder), require_check=True)
    result.save(folder / "model.tflite")
    module = load(folder / "model.tflite")
    arrays = {name: x.numpy() for name, x in zip(module.entries[0].input_names, inputs, strict=True)}
    [output] = Interpreter(model_content=bytes(result)).get_signature_runner()(**arrays).values()
    return list(module.walk()), np.abs(output - eager(model, inputs)[0]).max()


@pytest.mark.parametrize(
    ("limits", "zero_point"), [(INT8, -128), ((0, 255, torch.uint8), 0), ((0, 127, torch.uint8), 0)]
)
def test_static_layers_become_integer_kernels_with_the_same_ranges(limits, zero_point, tmp_path):
    file, error = converted(Static(limits, zero_point), (randn(2, 3, 6, 6),), tmp_path)
    [conv], [dense] = ([op for op in file if op.name == name] for name in ("tfl.conv_2d", "tfl.fully_connected"))
    ranges = [
        (x.type.quant.scales[0], x.type.quant.zero_points[0]) for x in (conv.operands[0], conv.result, dense.result)
    ]
    np.testing.assert_allclose(ranges, [(0.03, 3), (0.02, -128), (0.06, -5)], rtol=1e-6)
    np.testing.assert_array_equal(conv.operands[1].array, Layers().filter.permute(0, 2, 3, 1))
    assert error < 1.01 * 0.06


@pytest.mark.parametrize(("most", "stored"), [(127, dtypes.I8), (7, dtypes.I4)])
def test_dynamic_layers_become_hybrid_kernels(most, stored, tmp_path):
    file, error = converted(Dynamic(most), (randn(2, 64), randn(1)), tmp_path)
    [dense] = [op for op in file if op.operands and not op.is_terminator]
    assert (dense.name, dense.operands[0].dtype, dense.operands[1].dtype) == ("tfl.fully_connected", dtypes.F32, stored)
    assert error < 0.05


def test_an_input_that_is_rounded_over_another_range_stays_rounded(tmp_path):
    from litesmith.passes.lower.aten.quantization import HYBRID

    _, error = converted(Dynamic(), (randn(2, 64), randn(9) / 4), tmp_path)
    assert list(rewrite(load(tmp_path / "model.pt2"), HYBRID).skipped.values()) == [
        "the input is not rounded over its own range"
    ]
    assert error < 1e-4


def test_groups_and_fake_quantization_keep_their_numbers(tmp_path):
    class Model(Layers):
        def forward(self, x):
            scales, zeros = self.scales[:, None] * torch.tensor([1, 2]), torch.tensor([[0, 1]] * 4)
            stored = ops.quantize_per_channel_group(self.matrix / 9, scales, zeros, -8, 7, torch.int8, 32)
            grouped = ops.dequantize_per_channel_group(stored, scales, zeros, -8, 7, torch.int8, 32, torch.float32)
            faked = torch.fake_quantize_per_channel_affine(
                self.matrix / 9, self.scales, zeros[:, 0].int(), 0, -127, 127
            )
            x = torch.fake_quantize_per_tensor_affine(x, 0.03, 100, 0, 255)
            return F.linear(x, grouped) + F.linear(x, faked)

    assert converted(Model(7), (randn(2, 64),), tmp_path)[1] < 1e-4
