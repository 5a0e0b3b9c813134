"""Finds a model's folder, which for `hf://NAME` is downloaded into the cache of `huggingface_hub`."""

from __future__ import annotations

import os
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.language.options import hub_name

_WANTED = ["*.json", "model*.safetensors", "adapter_model.safetensors", "chat_template.jinja"]


def model_folder(model: str | os.PathLike[str]) -> Path:
    if (name := hub_name(model)) is None:
        return Path(model)
    import huggingface_hub

    name, _, revision = name.partition("@")
    try:
        found = huggingface_hub.snapshot_download(
            name, revision=revision or None, allow_patterns=_WANTED, ignore_patterns="*/*"
        )
    except Exception as error:  # Its errors, and those of its HTTP client, have no common kind.
        hint = "check the name and the connection; for a gated model, run `hf auth login` first"
        cause = str(error).strip().partition("\n")[0]
        raise ConversionError(f"cannot download hf://{name}: {cause}", hint=hint) from error
    return Path(found)
