"""A language model through the command and the Python API: precisions, budgets, checks and refusals."""

import json

import numpy as np
import pytest
import tokenizers

import litesmith
from litesmith.cli.main import main
from litesmith.driver import language as driver
from litesmith.language import calibration, graph
from litesmith.language.chat import ChatTemplate
from litesmith.language.families import read_decoder
from litesmith.language.quantizer import Quantizer, weight_bytes
from litesmith.language.rounding import Basis, BlockRounder
from litesmith.language.tokenizer import Tokenizer
from support.language_models import VOCABULARY, llama_weights, write_llama, write_tokenizer


@pytest.fixture
def folder(tmp_path):
    return write_llama(tmp_path / "model")


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("The tide rises twice a day, and the boats rise with it. " * 20)
    return tmp_path / "text.txt"


def test_the_command_converts_to_4_bits_and_chats(folder, capsys):
    output = folder / "chat.litertlm"
    assert (
        main(["convert", str(folder), "-o", str(output), "--quantize", "dynamic", "--weight-bits", "4", "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    found = report["language"]
    assert report["check"]["status"] == "passed"
    assert found["weights_by_bits"]["4"] > 3 * found["weights_by_bits"]["8"] > 0
    assert 0 < found["guard"]["divergence"] < 0.1
    assert "own text" in found["calibration"]
    assert main(["run", str(output), "--prompt", "Why do ships float?", "--max-tokens", "8", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answer"] == found["chat"]["answer"]
    assert sorted(path.suffix for path in folder.iterdir()) == [".json"] * 3 + [".litertlm", ".safetensors"]


def test_the_bare_model_has_the_runtimes_signatures_and_each_weight_once(folder):
    result = litesmith.convert(folder, to="tflite", context=32, prefill=[4, 16], verify=False)
    signatures = {signature.key: signature for signature in result.report.signatures}
    caches = [f"kv_cache_{side}_{layer}" for layer in (0, 1) for side in "kv"]
    assert list(signatures) == ["prefill_4", "prefill_16", "decode"]
    assert [tensor.name for tensor in signatures["prefill_4"].inputs] == ["tokens", "input_pos", "mask", *caches]
    assert [tensor.name for tensor in signatures["prefill_4"].outputs] == caches
    assert [tensor.name for tensor in signatures["decode"].outputs] == [*caches, "logits"]
    assert len(bytes(result)) < sum(array.nbytes for array in llama_weights().values()) + 70_000
    with pytest.raises(litesmith.UsageError, match="does not fit"):
        result.save(folder / "x.litertlm")


@pytest.mark.parametrize("tied", [True, False])
def test_8_bits_survive_outlying_channels(tied, tmp_path):
    weights = llama_weights(tied=tied)
    weights["model.layers.0.mlp.up_proj.weight"][5] *= 300
    weights["model.layers.0.mlp.down_proj.weight"][:, 5] /= 300
    folder = write_llama(tmp_path, weights, tie_word_embeddings=tied)
    found = litesmith.convert(folder, to="tflite", quantize="dynamic").report.language
    assert list(found.weights_by_bits) == [8]
    assert found.guard.fidelity.divergence < 2e-3


def test_auto_fills_the_size_that_it_is_given(folder, text):
    def convert(size):
        return litesmith.convert(folder, to="tflite", quantize="auto", max_flash=size, calibration=text, verify=False)

    whole = convert("1M").report
    assert list(whole.language.weights_by_bits) == [8]
    tight = convert(whole.size - 15_000).report
    assert whole.size - 25_000 < tight.size <= whole.size - 15_000
    assert list(tight.language.weights_by_bits) == [4, 8]
    with pytest.raises(litesmith.ConversionError, match="--max-flash allows"):
        convert(whole.size - 80_000)


def test_8_bits_go_to_the_layer_that_matters(tmp_path):
    weights = llama_weights()
    for name in ("self_attn.o", "mlp.down"):
        weights[f"model.layers.0.{name}_proj.weight"] *= 1e-3
    decoder = read_decoder(write_llama(tmp_path, weights))
    quantizer = Quantizer(decoder, np.random.default_rng(0).integers(0, VOCABULARY, (8, 64)), 32, tmp_path)
    mixed = quantizer.mix(weight_bytes(quantizer.mix(0, 2), 2) + 20_000, 2)
    quiet, loud = ({part.data.dtype.bits for p in layer.projections for part in p.parts} for layer in mixed.layers)
    assert quiet == {4}
    assert 8 in loud


def test_feedback_beats_the_nearest_integers_and_knows_its_noise():
    random = np.random.default_rng(0)
    x = (random.normal(size=(2000, 64)) * np.geomspace(1, 0.05, 64) @ random.normal(size=(64, 64))).astype(np.float32)
    weights = random.normal(size=(200, 64)).astype(np.float32)

    def rounded(gram):
        blocks = BlockRounder(gram, len(x), 32).round(weights)
        return np.mean((x @ (blocks.stored * np.repeat(blocks.scales, 32, 1) - weights).T) ** 2), blocks.noise.mean()

    (noise, predicted), (plain, _) = rounded(x.T @ x / len(x)), rounded(np.eye(64, dtype=np.float32))
    assert noise < plain / 2
    assert predicted == pytest.approx(noise, rel=0.35)


def test_a_basis_keeps_the_product():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(2, 5, 96))
    basis = Basis.balancing(random.uniform(0, 100, 96), random.uniform(0, 1, 96))
    np.testing.assert_allclose(basis.of_inputs(x) @ basis.of_weights(weights).T, x @ weights.T, atol=1e-4)


def test_drawing_follows_the_probabilities():
    chances = np.zeros((4000, 600), np.float32)
    chances[:, [3, 300, 599]] = 0.2, 0.5, 0.3
    counts = np.bincount(calibration.draw(chances, np.random.default_rng(0)), minlength=600)
    np.testing.assert_allclose(counts / 4000, chances[0], atol=0.03)
    assert np.count_nonzero(counts) == 3


def test_the_check_catches_a_wrong_graph(folder, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(graph._Signature, "_turn", lambda self, rotary, x: x)
    assert main(["convert", str(folder), "-o", str(tmp_path / "x.litertlm"), "--quantize", "dynamic"]) == 3
    assert "differ from the reference" in capsys.readouterr().err
    assert not (tmp_path / "x.litertlm").exists()


def test_the_guard_refuses_a_missed_goal(folder, text):
    with pytest.raises(litesmith.CheckError, match="needs 100 % agreement"):
        litesmith.convert(folder, to="tflite", quantize="dynamic", weight_bits=4, calibration=text, min_agreement=100)


def test_the_check_catches_a_template_that_renders_otherwise(folder, monkeypatch):
    adapted = ChatTemplate.for_runtime
    monkeypatch.setattr(ChatTemplate, "for_runtime", lambda self, start="": adapted(self, start).replace("end|", "e|"))
    with pytest.raises(litesmith.CheckError, match="renders the chat template as"):
        litesmith.convert(folder)


def test_methods_that_the_runtime_lacks_are_respelled(folder):
    template = (
        "{% for m in messages %}{{ m.role.upper() + m.get('name', ':') + ' x.get(\"y\") ' }}it's x.lower()"
        "{% if m.get('tool_calls') is none %}{{ m.get('content').strip() }}{% endif %}{% endfor %}"
    )
    write_tokenizer(folder, template)
    assert litesmith.convert(folder).report.language.chat.conversations == 4


def test_the_token_that_ends_a_turn_stops_an_answer(folder):
    assert Tokenizer(folder, VOCABULARY).stops == [1, 3]


def test_a_stored_tokenizer_keeps_the_space_before_each_word(folder):
    source = tokenizers.Tokenizer(tokenizers.models.WordLevel({"▁a": 0, "▁tale": 1, "?": 2}, "?"))
    decoders = tokenizers.decoders
    write_tokenizer(folder, None)
    for decoder in (decoders.Metaspace(), decoders.Sequence([decoders.Replace("▁", " "), decoders.Strip(" ", 1, 0)])):
        source.decoder = decoder
        source.save(str(folder / "tokenizer.json"))
        assert tokenizers.Tokenizer.from_str(Tokenizer(folder, VOCABULARY).for_runtime()).decode([1]) == " tale"


def test_a_name_on_the_hub_is_downloaded(folder, monkeypatch, tmp_path):
    import huggingface_hub

    asked = []
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, revision, **_: asked.append((name, revision)) or folder
    )
    assert main(["convert", "hf://someone/model@v2", "-o", str(tmp_path / "x.tflite"), "--no-verify"]) == 0
    assert asked == [("someone/model", "v2")]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "mamba"}, "'model_type' is \"mamba\", which is not supported"),
        ({"logit_scale": 2}, "does not support the setting 'logit_scale'"),
        ({"rope_interleaved": True}, "does not support the setting 'rope_interleaved'"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2, "shift": 1}}, "does not support the setting 'shift'"),
        ({"rope_scaling": {"rope_type": "spiral"}}, "spiral"),
        ({"quantization_config": {"bits": 4}}, "quantized already"),
        ({"hidden_size": "wide"}, "'hidden_size' must be a positive number"),
        ({"intermediate_size": 128}, r"has the shape \[96, 64\], but config.json implies \[128, 64\]"),
        ({"num_hidden_layers": 1}, "no use for the weights layers.1"),
        ({"num_hidden_layers": 3}, "lack 'layers.2"),
    ],
)
def test_a_config_that_is_not_understood_is_refused(config, message, tmp_path):
    with pytest.raises(litesmith.ConversionError, match=message):
        litesmith.convert(write_llama(tmp_path, **config))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_file_that_is_cut_short_is_named(name, folder):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(litesmith.ConversionError, match=name):
        litesmith.convert(folder)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"quantize": "int8"}, "--quantize int8 does not apply"),
        ({"quantize": "auto"}, "add --max-flash"),
        ({"target": "gpu"}, "--target does not apply"),
        ({"context": 4096}, "more than the 128 positions"),
        ({"context": 32, "prefill": 64}, "--prefill must be less"),
        ({"to": "mlir"}, "becomes a .litertlm or a .tflite"),
    ],
)
def test_options_that_do_not_apply_are_refused(keywords, message, folder):
    with pytest.raises(litesmith.UsageError, match=message):
        litesmith.convert(folder, **keywords)


def test_other_models_get_no_container(tmp_path):
    with pytest.raises(litesmith.UsageError, match="for a language model"):
        litesmith.convert(tmp_path / "model.onnx", to="litertlm")


def test_without_the_runtime_the_report_says_so(folder, monkeypatch):
    monkeypatch.setattr(driver, "has_engine", lambda: False)
    assert "not checked: litert-lm is not installed" in str(litesmith.convert(folder).report)


def test_a_damaged_container_gives_a_message(tmp_path, capsys):
    (tmp_path / "x.litertlm").write_bytes(b"LITERTLM" + bytes(100))
    assert main(["run", str(tmp_path / "x.litertlm"), "--prompt", "Hello"]) == 1
    assert "x.litertlm: LiteRT-LM" in capsys.readouterr().err
