"""Small language models with random weights, in folders as transformers saves them."""

import json

import numpy as np
import tokenizers
from safetensors.numpy import save_file

SPECIAL = ["<s>", "</s>", "<|turn|>", "<|end|>"]
VOCABULARY = 320
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message['role'] + '\n' + message['content'] }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "tie_word_embeddings": True,
    "eos_token_id": 1,
}


def write_tokenizer(folder, template=TEMPLATE, *, adds_start=False):
    """A token for each byte and for some pairs of letters."""
    pairs = [(first, second) for first in "Ġtae" for second in "abcdefghilmnors"]
    pieces = [*SPECIAL, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, pairs)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, pairs))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    if adds_start:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def llama_weights(*, tied=True):
    random = np.random.default_rng(0)
    shapes = {
        "self_attn.q": (64, 64), "self_attn.k": (32, 64), "self_attn.v": (32, 64), "self_attn.o": (64, 64),
        "mlp.gate": (96, 64), "mlp.up": (96, 64), "mlp.down": (64, 96),
    }  # fmt: skip
    weights = {"model.embed_tokens.weight": random.normal(0, 0.2, (VOCABULARY, 64)), "model.norm.weight": np.ones(64)}
    if not tied:
        weights["lm_head.weight"] = random.normal(0, 0.2, (VOCABULARY, 64))
    for layer in ("model.layers.0", "model.layers.1"):
        weights |= {f"{layer}.{name}_proj.weight": random.normal(0, 0.08, shape) for name, shape in shapes.items()}
        for norm in ("input", "post_attention"):
            weights[f"{layer}.{norm}_layernorm.weight"] = random.uniform(0.5, 1.5, 64)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def write_llama(folder, weights=None, **config):
    """Needs neither torch nor transformers."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    save_file(weights or llama_weights(tied=config.get("tie_word_embeddings", True)), folder / "model.safetensors")
    write_tokenizer(folder)
    return folder
