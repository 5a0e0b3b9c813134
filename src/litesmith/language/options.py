"""What a user can ask of a language model's conversion, and how such a model is recognised."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, NamedTuple

from litesmith.errors import UsageError
from litesmith.option_schema import LANGUAGE, Flag
from litesmith.quantize.options import FilePath

DEFAULT_CONTEXT = 1024
DEFAULT_PREFILL = 128
_HUB_PREFIX = "hf:/"  # A `Path` keeps one slash of the two.
_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")


class LanguageOptions(NamedTuple):
    context: Annotated[
        int | None, Flag(LANGUAGE, "the tokens that the cache holds; 1024, or the model's limit if that is less")
    ] = None
    prefill: Annotated[
        tuple[int, ...],
        Flag(LANGUAGE, "the tokens that a prefill signature takes; 128", metavar="N", parse=int, repeats=True),
    ] = ()
    lora: Annotated[FilePath | None, Flag(LANGUAGE, "a LoRA adapter's folder, to merge into the weights")] = None
    is_in_use: bool = False  # Whether the model is a language model.

    def check(self) -> None:
        if self.context is not None and not (isinstance(self.context, int) and self.context >= 8):
            raise UsageError(f"--context must be a whole number of 8 or more, not {self.context!r}")
        if not all(isinstance(length, int) and length > 1 for length in self.prefill):
            raise UsageError("--prefill must be a whole number of 2 or more")


def hub_name(model: str | os.PathLike[str]) -> str | None:
    """The NAME of `hf://NAME`; None for any other path."""
    text = os.fspath(model).replace(os.sep, "/")
    return text.removeprefix(_HUB_PREFIX).lstrip("/") if text.startswith(_HUB_PREFIX) else None


def is_language_model(model: object) -> bool:
    """Whether it names a model on the hub, or a folder as transformers or PEFT saves one."""
    if not isinstance(model, (str, os.PathLike)):
        return False
    folder = Path(model)
    has_config = os.path.isfile(folder / "config.json") or os.path.isfile(folder / "adapter_config.json")
    return hub_name(model) is not None or (has_config and any(any(folder.glob(files)) for files in _WEIGHT_FILES))
