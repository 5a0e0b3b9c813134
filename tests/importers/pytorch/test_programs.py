"""Whole programs against eager PyTorch: signatures, state, control flow, recurrent layers, and refusals."""

import collections
import copy

import numpy as np
import pytest

import litesmith
from litesmith import ConversionError
from litesmith.importers import load
from litesmith.runtime.interpreter import Interpreter

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch._higher_order_ops import map as map_rows  # noqa: E402
from torch._higher_order_ops import scan, while_loop  # noqa: E402

from support import torch_architectures  # noqa: E402
from support.torch_models import Function, assert_converts, assert_matches, exported, randn, saved  # noqa: E402

Pair = collections.namedtuple("Pair", "low high")


@pytest.mark.parametrize("name", ["vit", "gpt2", "hubert"])
def test_an_architecture_from_transformers_matches(name, tmp_path):
    """`benchmarks/torch_architectures.py` has the rest."""
    pytest.importorskip("transformers")
    torch_architectures.export(torch_architectures.ARCHITECTURES[name], tmp_path)
    report, error = torch_architectures.measure(tmp_path)
    assert (report.check.status, error < torch_architectures.TOLERANCE) == ("passed", True)


def test_nested_arguments_and_results_are_named_by_their_keys(tmp_path):
    class Model(nn.Module):
        def forward(self, pair, factor, *, extra, unused):
            return [pair[0] * factor, None, {"sum": pair[1] + extra["bias"], "parts": (pair[1], 3)}, pair[0].shape[0]]

    x, y = randn(2), randn(3)
    program = torch.export.export(Model(), ([x, y], 2.5), {"extra": {"bias": y + 1}, "unused": x + 1})
    module = load(saved(program, tmp_path))
    [entry] = module.entries
    assert entry.input_names == ["pair_0", "pair_1", "extra_bias", "unused"]
    assert entry.output_names == ["output_0", "2/sum", "2/parts/0", "2/parts/1", "output_4"]
    outputs = Interpreter(module).run(dict(zip(entry.input_names, (x, y, y, x), strict=True)))
    np.testing.assert_allclose(outputs["output_0"], x * 2.5)
    assert (outputs["2/parts/1"], outputs["output_4"]) == (3, 2)


@pytest.mark.parametrize("decomposed", [False, True])
def test_what_is_written_into_an_input_becomes_an_output(decomposed, tmp_path):
    class Model(nn.Module):
        def forward(self, cache, row):
            before = cache.sum()
            cache[1] = row
            return before + cache.sum()

    inputs = (randn(3, 2), randn(2))
    assert_converts(Model(), tmp_path, inputs, decomposed=decomposed)
    outputs = Interpreter(load(tmp_path / "model.pt2")).run({"cache": inputs[0].numpy(), "row": inputs[1].numpy()})
    np.testing.assert_array_equal(outputs["cache_updated"], torch.stack([inputs[0][0], inputs[1], inputs[0][2]]))


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 2, 5, 3), persistent=False)
        self.register_buffer("position", torch.tensor([0]))
        self.register_buffer("mean", torch.ones(3))
        self.register_buffer("scale", torch.tensor(2.0))

    def forward(self, key):
        self.keys.index_copy_(2, self.position, key)
        self.position += 1
        self.mean.lerp_(key.mean((0, 1, 2)), 0.5)
        return self.keys.sum(2) * self.scale + self.mean


@pytest.mark.parametrize("decomposed", [False, True])
def test_buffers_that_change_are_state_and_the_others_constants(decomposed, tmp_path):
    calls = [(randn(1, 2, 1, 3, seed=seed),) for seed in range(3)]
    program = exported(Cache(), calls[0])
    path = saved(program.run_decompositions() if decomposed else program, tmp_path)
    assert_matches(path, Cache(), calls)
    assert sorted(op.shared_name for op in load(path).walk() if op.name == "tf.VarHandleOp") == [
        "keys",
        "mean",
        "position",
    ]


def test_weights_keep_their_strides_offsets_and_types(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            storage = randn(4, 6)
            self.whole, self.part = nn.Parameter(storage), nn.Parameter(storage[1:, ::2].T)
            self.conv = nn.Conv2d(3, 2, 2).to(memory_format=torch.channels_last)
            self.narrow, self.flags = randn(3).bfloat16(), randn(1).expand(3) > 0

        def forward(self, x):
            return self.conv(x @ self.part + self.narrow * self.flags), self.whole * x.sum()

    assert_converts(Model(), tmp_path, (randn(1, 3, 3, 3),))


def branching(x, n):
    def double(count, total):
        return count + 1, total * 2

    picked = torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x.sin() + x.shape[0], (x,))
    by_size = torch.cond(x.shape[0] > 3, lambda x: x + 1, lambda x: x - 1, (x,))
    _, doubled = while_loop(lambda count, _: count < n, double, (torch.tensor(0), picked))
    last, sums = scan(lambda total, row: (total + row, total * row), torch.zeros(2), x)
    return doubled, by_size, last, sums, map_rows(lambda row: row.softmax(0), x)


def test_modes_that_do_not_change_the_numbers(tmp_path):
    def switching(x):
        with torch.no_grad():
            y = x * 2
        with torch.autocast("cpu", enabled=False):
            return y @ x

    assert_converts(switching, tmp_path, (randn(2, 2),))


def test_branches_and_loops(tmp_path):
    assert_converts(branching, tmp_path, (randn(3, 2) + 2, torch.tensor(3)), (randn(5, 2) - 2, torch.tensor(0)))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.GRU, {"num_layers": 2, "bias": False}),
        (nn.RNN, {"nonlinearity": "relu", "bidirectional": True}),
    ],
)
def test_recurrent_layers(kind, settings, tmp_path):
    other_batch = randn(4, 5, 3) if settings.get("batch_first") else randn(2, 4, 3)
    assert_converts(kind(3, 6, **settings), tmp_path, (randn(2, 5, 3),), (other_batch,))


def test_recurrent_cells(tmp_path):
    class Cells(nn.ModuleList):
        def forward(self, x):
            return [cell(x, cell(x)) for cell in self]

    cells = [nn.LSTMCell(3, 4), nn.GRUCell(3, 4), nn.RNNCell(3, 4), nn.RNNCell(3, 4, False, "relu")]
    assert_converts(Cells(cells), tmp_path, (randn(2, 3),))


def test_random_numbers_have_their_distributions(tmp_path):
    def draw(x):
        return (
            (torch.rand_like(x) + torch.rand(x.shape)) / 2,
            torch.randn(x.shape) + torch.randn_like(x),
            x.clone().uniform_(2, 4),
            x.clone().normal_(3, 2),
            torch.randint(2, 6, x.shape),
        )

    result = litesmith.convert(saved(exported(draw, (randn(4000),)), tmp_path), verify=False)
    result.save(tmp_path / "model.tflite")
    drawn = Interpreter(load(tmp_path / "model.tflite")).run({"args_0": np.zeros(4000, "f4")}).values()
    moments = [(0.5, 24**-0.5), (0, 2**0.5), (3, 3**-0.5), (3, 2), (3.5, 1.25**0.5)]
    np.testing.assert_allclose([(x.mean(), x.std()) for x in drawn], moments, atol=0.2)


@torch.library.custom_op("litesmith_test::scale_in_place", mutates_args=["x"])
def scale_in_place(x: torch.Tensor) -> None:
    x *= 2


def _custom_effect(x):
    scale_in_place(y := x.clone())
    return y


def _unknown_in_place(x):
    (y := x.clone())[0].nextafter_(x[1])
    return y


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Dropout(), "aten.dropout cannot be converted: the model was exported in training mode"),
        (nn.BatchNorm1d(3), "aten.batch_norm cannot be converted: the model was exported in training mode"),
        (_custom_effect, "litesmith_test.scale_in_place"),
        (_unknown_in_place, "aten.nextafter_"),
        (lambda x: x.to(torch.float8_e5m2fnuz).float(), "no element type float8_e5m2fnuz"),
    ],
)
def test_what_would_be_wrong_is_refused(model, message, tmp_path):
    inputs = (randn(3, 3),)
    program = torch.export.export(model, inputs) if isinstance(model, nn.Module) else exported(model, inputs)
    with pytest.raises(ConversionError, match=message):
        litesmith.convert(saved(program, tmp_path))


def test_sizes_that_take_another_branch_than_the_traced_one_are_refused(tmp_path):
    def pad_to_four(x):
        return nn.functional.pad(x, (0, -x.shape[1] % 4)) if x.shape[1] % 4 else x + 1

    path = saved(exported(pad_to_four, (randn(2, 8),), (randn(3, 12),)), tmp_path)
    with pytest.warns(UserWarning, match=r"traced for sizes with \(args_0.shape\[1\] % 4\) == 0"):
        load(path)
    with pytest.raises(litesmith.UsageError, match="and these are not"):
        litesmith.convert(path, inputs={"args_0": (1, 6)})
    assert litesmith.convert(path, inputs={"args_0": (1, 16)}).report.check.status == "passed"


def test_a_slice_of_a_dynamic_batch_may_be_shorter_than_pytorch_declares(tmp_path):
    def first_two(x):
        return x[:2].flip(0).cumsum(0).mean(0), x[-1:] * 2

    path = saved(exported(first_two, (randn(2, 3),), (randn(4, 3),)), tmp_path)
    assert_matches(path, first_two, [(randn(batch, 3),) for batch in (1, 4)])


def test_a_dead_call_of_an_unknown_operator_does_no_harm(tmp_path):
    assert_converts(lambda x: (torch.linalg.eigvalsh(x), x + 1)[1], tmp_path, (randn(3, 3),))


# Live objects.


def test_a_module_is_converted_at_inference_and_left_as_it_was():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.dropout, self.cache = nn.Embedding(9, 3), nn.Dropout(), Cache()

        def forward(self, tokens, mask=None, gain=1):
            words = self.dropout(self.words(tokens)) * mask[..., None]
            return Pair(words.min(1), self.cache(words.mean((0, 1)).expand(1, 2, 1, 3)))

    model = Model()
    before = copy.deepcopy(dict(model.named_buffers()))
    result = litesmith.convert(model, inputs=["mask=-1,-1", "tokens=-1,-1:int64"])
    [signature] = result.report.signatures
    assert [x.name for x in signature.inputs] == ["tokens", "mask"]
    assert [x.name for x in signature.outputs] == ["low/values", "low/indices", "high"]
    assert (result.report.check.status, result.report.check.reference[:7]) == ("passed", "PyTorch")
    assert model.training and model.dropout.training
    torch.testing.assert_close(dict(model.named_buffers()), before)


def test_the_check_of_a_live_module_notices_what_the_export_missed():
    class Model(nn.Module):
        def forward(self, x):
            return x + (1 if torch.compiler.is_exporting() else 2)

    with pytest.raises(litesmith.CheckError, match=r"already differs from PyTorch.*may have missed"):
        litesmith.convert(Model(), inputs={"x": (2, 3)})


def test_pytorch_decomposes_what_we_lack_for_a_live_object_only(tmp_path):
    program = exported(
        lambda x: nn.functional.smooth_l1_loss(x.renorm(2, 0, 1), x.relu(), reduction="none"), (randn(3, 3),)
    )
    with pytest.raises(ConversionError, match=r"aten\.renorm"):
        litesmith.convert(saved(program, tmp_path))
    assert litesmith.convert(program, require_check=True).report.check.reference.startswith("PyTorch")


def test_inputs_go_by_position_if_forward_has_none_of_their_names():
    result = litesmith.convert(
        nn.Sequential(nn.Conv2d(3, 2, 3)), inputs={"image": randn(1, 3, 5, 5)}, channels_last=["image"]
    )
    assert [(x.name, x.shape) for x in result.report.signatures[0].inputs] == [("image", (1, 5, 5, 3))]
    assert result.report.check.status == "passed"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({}, "does not know its inputs"), ({"input1": (2, 3), "second": (2, 3)}, "no parameter named 'second'")],
)
def test_a_module_needs_its_inputs(inputs, message):
    with pytest.raises(litesmith.UsageError, match=message):
        litesmith.convert(nn.Bilinear(3, 3, 2), inputs=inputs)


def test_the_check_finds_sizes_that_depend_on_each_other():
    half = torch.export.Dim("half", min=2, max=99)
    model = Function(lambda x, y: x.view(-1, 2).sum(1) + y[1:])
    program = torch.export.export(model, (randn(8), randn(5)), dynamic_shapes=(({0: 2 * half}, {0: half + 1}),))
    assert litesmith.convert(program, require_check=True).report.check.reference.startswith("PyTorch")


def test_a_model_in_bfloat16_keeps_its_types():
    model = nn.Sequential(nn.Embedding(9, 8), nn.RMSNorm(8), nn.Linear(8, 3)).bfloat16()
    report = litesmith.convert(model, inputs=["ids=1,4:int64"], require_check=True).report
    assert [x.dtype for x in report.signatures[0].outputs] == ["bfloat16"]


def test_a_file_is_checked_against_pytorch_on_request(tmp_path):
    path = saved(exported(Cache(), (randn(1, 2, 1, 3),)), tmp_path)
    check = litesmith.convert(path, against_source=True, require_check=True).report.check
    assert check.reference.startswith("PyTorch")
