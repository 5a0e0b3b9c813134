"""Every family against transformers: the reference, the graph in LiteRT, and the gradients behind the sensitivity."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import litesmith
from litesmith.exporters.tflite import tflite_bytes
from litesmith.language import reference, sensitivity
from litesmith.language.chat import ChatTemplate
from litesmith.language.decode_worker import DecodeSession
from litesmith.language.engine import Engine
from litesmith.language.families import read_decoder
from litesmith.language.graph import build_module
from support.language_models import VOCABULARY, write_tokenizer

pytestmark = pytest.mark.slow

CONTEXT = 32
TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, (1, 24))
SMALL = {
    "vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 128, "pad_token_id": 0,
    "bos_token_id": 0, "eos_token_id": 1,
}  # fmt: skip
GPT2 = {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 128, "eos_token_id": 1}
STRETCHED = {"factor": 4.0, "original_max_position_embeddings": 32, "rope_theta": 100.0}
LONGROPE = {"type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 3.0, 4.0]}
LOCAL_AND_FULL = ["sliding_attention", "full_attention"]

CASES = {
    "llama": ("llama", {"tie_word_embeddings": True, "rope_theta": 500.0}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 16, "hidden_act": "gelu"}),
    "llama3": (
        "llama",
        {"rope_scaling": STRETCHED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}},
    ),
    "linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    "dynamic": ("llama", {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}),
    "mistral": ("mistral", {"sliding_window": 5}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "qwen2 with yarn": ("qwen2", {"rope_scaling": STRETCHED | {"type": "yarn"}}),
    "qwen3": ("qwen3", {"head_dim": 16, "num_key_value_heads": 1}),
    "gemma2": (
        "gemma2",
        {"head_dim": 16, "sliding_window": 4, "attn_logit_softcapping": 0.7, "final_logit_softcapping": 3.0}
        | {"query_pre_attn_scalar": 12},
    ),
    "gemma3": (
        "gemma3_text",
        {"head_dim": 16, "sliding_window": 4, "layer_types": LOCAL_AND_FULL, "rope_local_base_freq": 50.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "query_pre_attn_scalar": 12},
    ),
    "phi3": ("phi3", {"sliding_window": 7, "num_key_value_heads": 4}),
    "phi3 with longrope": (
        "phi3",
        {"rope_scaling": LONGROPE, "original_max_position_embeddings": 32, "partial_rotary_factor": 0.75},
    ),
    "gpt2": ("gpt2", {}),
    "gpt2 scaled by layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}),
}


def saved_model(case, folder, **saving):
    import torch
    import transformers

    family, settings = CASES[case]
    settings = json.loads(json.dumps((GPT2 if family == "gpt2" else SMALL) | settings))
    config = transformers.AutoConfig.for_model(family, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, **saving)
    return model


def logits_of(model):
    import torch

    return model(torch.tensor(TOKENS)).logits.detach().numpy()


def assert_close(got, want):
    np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_a_family_gives_the_logits_of_transformers(case, tmp_path):
    want = logits_of(saved_model(case, tmp_path))
    decoder = read_decoder(tmp_path, CONTEXT)
    assert_close(reference.logits(decoder, TOKENS), want)

    session = DecodeSession()
    session.load(tflite_bytes(build_module(decoder, [4, 8])), 1, False)
    assert_close(session.decode(TOKENS[0].tolist(), [(8, 8), (3, 4), (5, 8)], CONTEXT), want[0, 16:])

    # The settings as transformers 4 wrote them, with the defaults left out.
    family, settings = CASES[case]
    older = (GPT2 if family == "gpt2" else SMALL) | settings | {"model_type": family}
    (tmp_path / "config.json").write_text(json.dumps(older))
    assert_close(reference.logits(read_decoder(tmp_path, CONTEXT), TOKENS), want)


@pytest.mark.parametrize("case", ["llama with biases", "gemma2", "gemma3", "phi3 with longrope", "gpt2"])
def test_the_backward_pass_gives_the_gradient_of_pytorch(case, tmp_path, monkeypatch):
    import torch

    model, labels = saved_model(case, tmp_path), np.roll(TOKENS[0], 1)
    embedded = model.get_input_embeddings()(torch.tensor(TOKENS)).detach().requires_grad_()
    logits = model(inputs_embeds=embedded).logits[0]
    torch.nn.functional.cross_entropy(logits, torch.tensor(labels), reduction="sum").backward()

    monkeypatch.setattr(sensitivity, "draw", lambda chances, random: labels)
    decoder = read_decoder(tmp_path, CONTEXT)
    got = sensitivity.measure_sensitivity(decoder, TOKENS).lookups.sum() / decoder.embedding_scale**2
    assert got == pytest.approx(embedded.grad.square().mean().item(), rel=2e-3)


def test_shards_in_bfloat16_are_read(tmp_path):
    model = saved_model("qwen3", tmp_path / "float")
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()
    want = logits_of(model)
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_close(reference.logits(read_decoder(tmp_path), TOKENS), want)


@pytest.mark.parametrize(
    ("case", "target", "is_stabilized"),
    [("phi3", "model.layers.1.self_attn.qkv_proj", False), ("gpt2", "transformer.h.0.mlp.c_fc", True)],
)
def test_an_adapter_is_merged(case, target, is_stabilized, tmp_path):
    import torch

    model = saved_model(case, tmp_path)
    layer, scale = model.get_submodule(target), 6 / (2 if is_stabilized else 4)
    down, up = 0.1 * torch.randn(4, 32), 0.1 * torch.randn(layer.weight.numel() // 32, 4)
    layer.register_forward_hook(lambda _, inputs, output: output + scale * inputs[0] @ down.T @ up.T)
    (adapter := tmp_path / "adapter").mkdir()
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 6, "use_rslora": is_stabilized, "use_dora": False}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    tensors = {f"base_model.model.{target}.lora_{side}.weight": each.numpy() for side, each in (("A", down), ("B", up))}
    save_file(tensors, adapter / "adapter_model.safetensors")
    assert_close(reference.logits(read_decoder(tmp_path, CONTEXT, adapter), TOKENS), logits_of(model))

    (adapter / "adapter_config.json").write_text(json.dumps(config | {"use_dora": True}))
    with pytest.raises(litesmith.ConversionError, match="use_dora"):
        read_decoder(tmp_path, CONTEXT, adapter)


STARTING = (
    "{{ bos_token }}{% for message in messages %}\n  {% if message.role == 'system' %}\n"
    "{{ raise_exception('no system turn') }}\n  {% endif %}\n"
    "<|turn|>{{ message.role }} {{ message.content | trim }}{{ eos_token }}\n{% endfor %}\n"
    "{% if add_generation_prompt %}<|turn|>assistant {% endif %}\n"
)
WITH_METHODS = (
    "{%- set last = namespace(index=0) %}{%- for message in messages[::-1] %}"
    "{%- if message.content is string and not message.content.startswith('<tool>') %}"
    "{%- set last.index = loop.index0 %}{%- endif %}{%- endfor %}"
    "{%- for message in messages %}{{- '<|turn|>' + message.role + '\\n' }}"
    "{%- generation %}{{- message.content.split('</think>')[-1].lstrip('\\n').strip() }}{%- endgeneration %}"
    "{%- if message.get('tool_calls') %}{{- message.tool_calls | tojson }}{%- endif %}{{- '<|end|>' }}{%- endfor %}"
    "{%- if add_generation_prompt %}{{- '<|turn|>assistant\\n' }}{%- endif %}"
)


@pytest.mark.parametrize(
    ("template", "adds_start"),
    [(STARTING, True), (STARTING, False), (WITH_METHODS, True), (None, True)],
    ids=["start in both", "start in the template", "start in the tokenizer", "no template"],
)
def test_the_container_answers_as_transformers_does(template, adds_start, tmp_path):
    import torch
    import transformers

    model, chat = saved_model("llama with biases", tmp_path), [{"role": "user", "content": "a tale"}]
    write_tokenizer(tmp_path, template, adds_start=adds_start)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    # Only whole letters may be written, since the runtime holds back a part of a character.
    unwanted = [token for token in range(VOCABULARY) if not tokenizer.decode([token]).isalpha()]
    model.lm_head.weight.data[unwanted] = 0
    model.save_pretrained(tmp_path)
    if template:
        for messages, prompt in ChatTemplate(template, {"bos_token": "<s>", "eos_token": "</s>"}).examples():
            assert prompt == tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    else:
        prompt = tokenizer("a tale").input_ids
    ids = torch.tensor([prompt])
    written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12, do_sample=False)
    want = tokenizer.decode(written[0, len(prompt) :])

    result = litesmith.convert(tmp_path)
    assert result.report.language.chat.conversations >= 2
    result.save(tmp_path / "model.litertlm")
    engine = Engine()
    try:
        engine.load(tmp_path / "model.litertlm")
        assert "".join(engine.answer("a tale", 12)) == want
    finally:
        engine.close()
