"""Finds the lines of Python that made a node, where its exporter has recorded them."""

from __future__ import annotations

import functools
import re

from litesmith.formats.onnx.protos import Message
from litesmith.ir import Frame

_STACK_TRACE = b"pkg.torch.onnx.stack_trace"
_TRACEBACK_LINE = re.compile(r'^\s*File "(.+)", line (\d{1,9})', re.MULTILINE)
_TORCHSCRIPT_LINE = re.compile(r"^(.+\.py)\((\d{1,9})\): ", re.MULTILINE)


def frames_of(node: Message) -> tuple[Frame, ...]:
    """The source stack, innermost first. PyTorch's older exporter writes it into the node's description."""
    text = next((entry.value for entry in node.metadata_props if entry.key == _STACK_TRACE), node.doc_string)
    return _parsed(text) if text else ()


@functools.lru_cache(maxsize=256)
def _parsed(stack: bytes) -> tuple[Frame, ...]:
    text = stack.decode(errors="replace")
    lines = _TRACEBACK_LINE.findall(text)[::-1] or _TORCHSCRIPT_LINE.findall(text)
    frames = [Frame(file, int(line)) for file, line in lines]
    return tuple([frame for frame in frames if "/torch/" not in frame.file.replace("\\", "/")] or frames)
