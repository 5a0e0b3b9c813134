"""Recognizes files that are often mistaken for a model that litesmith reads, by their first bytes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from litesmith.errors import Problem

HEAD_SIZE = 4096

_EXPORT = (
    "export it, and pass model.pt2:\n"
    "    program = torch.export.export(model.eval(), example_inputs)\n"
    "    torch.export.save(program, 'model.pt2')"
)
_NEEDS_GRAPH = "build the model, restore these weights, and save it with tf.saved_model.save() or model.export()"

CHECKPOINT = Problem("this is a training checkpoint, not a model with inputs and outputs", hint=_NEEDS_GRAPH)
_PICKLED_TORCH = Problem(
    "this file is from torch.save, so it is a pickle; loading one runs code, and litesmith never does",
    hint=f"load the model in PyTorch, {_EXPORT}",
)
_TORCHSCRIPT = Problem(
    "this is a TorchScript file, which holds code and no exported graph",
    hint=f"take the nn.Module that it was made from, {_EXPORT}",
)
_OLD_EXPORT = Problem(
    "this program was saved by PyTorch 2.7 or earlier, which kept the weights in a pickle",
    hint="export it again with PyTorch 2.9 or later",
)
_NUMPY = Problem("this file holds NumPy arrays, not a model", hint="arrays go to --sample or --calibration")

_POINTERS = {
    b"version https://git-lfs": Problem("this is a Git LFS pointer, not the file itself", hint="run `git lfs pull`"),
    b"/annex/objects/": Problem("this is a git-annex pointer, not the file itself", hint="run `git annex get`"),
}
# Patterns stay uncompiled: most models never reach them, and start-up time counts.
_SIGNATURES: tuple[tuple[bytes, Problem], ...] = (
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)",
        Problem("this is a web page or an XML file, not a model", hint="download the raw file, not its page"),
    ),
    (
        rb"\x80[\x02-\x05]",
        Problem(
            "this is a Python pickle, perhaps from PyTorch; loading one runs code, so litesmith never does",
            hint=f"load it yourself; if it is a PyTorch model, {_EXPORT}",
        ),
    ),
    (
        rb'.{4}\0{4}\{\s*"',
        Problem(
            "this is a safetensors file, which has weights but no graph",
            hint=f"for a language model, give its folder to `litesmith convert`; or else {_NEEDS_GRAPH}",
        ),
    ),
    (rb"LITERTLM", Problem("this is a language model for LiteRT-LM", hint="ask it with `litesmith run --prompt`")),
    (rb"GGUF", Problem("this is a GGUF file, which has weights but no graph", hint=_NEEDS_GRAPH)),
    (rb".{4}ET\d\d", Problem("this is an ExecuTorch program", hint=f"take the nn.Module behind it, {_EXPORT}")),
    (rb"\x93NUMPY", _NUMPY),
    (rb"model_checkpoint_path:", CHECKPOINT),
    (
        rb'\s*\{.*"(modelTopology|weightsManifest)"',
        Problem("this is a TensorFlow.js model", hint="pass the Keras file or SavedModel that it was made from"),
    ),
    (
        rb'\s*\{.*"class_name"\s*:',
        Problem("this is a Keras architecture without weights", hint="save both with model.save('model.keras')"),
    ),
    (
        rb"\x89PNG|\xff\xd8\xff",
        Problem("this is an image, not a model", hint="a folder of images goes to --calibration"),
    ),
    (
        rb"Rar!\x1a|7z\xbc\xaf|\x28\xb5\x2f\xfd",
        Problem("this is a rar, 7z or zstd archive", hint="unpack it, and pass the model inside"),
    ),
)
_MODEL_START = re.compile(rb"\x08\x01\x12|\x89HDF|.{4}TFL3|PK\x03\x04", re.DOTALL)
_CHECKPOINT_NAME = r".*\.(index|meta|ckpt|data-\d{5}-of-\d{5})"


def identify(head: bytes) -> Problem | None:
    """Returns the problem to report if `head` starts a known file type that litesmith cannot convert."""
    if not head:
        return Problem("the file is empty", hint="the download or the export that made it failed; repeat it")
    if _MODEL_START.match(head):
        return None
    matches = (problem for pattern, problem in _SIGNATURES if re.match(pattern, head, re.DOTALL))
    return identify_pointer(head) or next(matches, None)


def identify_pointer(head: bytes) -> Problem | None:
    return next((problem for start, problem in _POINTERS.items() if head.startswith(start)), None)


def identify_zip(names: Sequence[str]) -> Problem | None:
    if any(name.endswith("/data.pkl") for name in names):
        return _TORCHSCRIPT if any(name.endswith("/constants.pkl") for name in names) else _PICKLED_TORCH
    if "serialized_exported_program.json" in names:
        return _OLD_EXPORT
    return _NUMPY if names and all(name.endswith(".npy") for name in names) else None


def is_checkpoint_name(name: str) -> bool:
    return re.fullmatch(_CHECKPOINT_NAME, name) is not None
