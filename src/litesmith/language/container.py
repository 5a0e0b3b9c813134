"""The `.litertlm` file: the model, its tokenizer, and the metadata that tells LiteRT-LM how to chat with it."""

from __future__ import annotations

from pathlib import Path

import litert_lm_builder as builder
from litert_lm_builder.runtime.proto import llm_metadata_pb2, sampler_params_pb2

from litesmith.language.chat import PLAIN_TEXT
from litesmith.language.tokenizer import Tokenizer

_DEFAULT_TOP_K = 50  # That of transformers.


def write_container(model: Path, tokenizer: Tokenizer, context: int, output: Path) -> None:
    """`model` is a `.tflite` file in a scratch folder, where the other sections are written too."""
    metadata, vocabulary = model.with_name("metadata.pb"), model.with_name("tokenizer.json")
    metadata.write_bytes(_metadata(tokenizer, context))
    vocabulary.write_text(tokenizer.for_runtime(), encoding="utf-8")
    container = builder.LitertLmFileBuilder()
    container.add_system_metadata(builder.Metadata("converter", "litesmith", builder.DType.STRING))
    container.add_llm_metadata(str(metadata))
    container.add_hf_tokenizer(str(vocabulary))
    container.add_tflite_model(str(model), builder.TfLiteModelType.PREFILL_DECODE)
    with output.open("wb") as file:
        container.build(file)


def _metadata(tokenizer: Tokenizer, context: int) -> bytes:
    metadata = llm_metadata_pb2.LlmMetadata(max_num_tokens=context)
    metadata.llm_model_type.generic_model.SetInParent()
    if tokenizer.start is not None:
        metadata.start_token.token_ids.ids.append(tokenizer.start)
    for stop in tokenizer.stops:
        metadata.stop_tokens.add().token_ids.ids.append(stop)
    if tokenizer.template is not None:
        metadata.jinja_prompt_template = tokenizer.template.for_runtime(tokenizer.start_text)
    else:
        metadata.jinja_prompt_template = PLAIN_TEXT.for_runtime()
    if (generation := tokenizer.generation).flag("do_sample"):
        sampler = metadata.sampler_params
        sampler.type = sampler_params_pb2.SamplerParameters.TOP_P
        sampler.k = generation.count("top_k") if generation.get("top_k") else _DEFAULT_TOP_K
        sampler.p, sampler.temperature = generation.number("top_p", 1), generation.number("temperature", 1)
    return bytes(metadata.SerializeToString())
