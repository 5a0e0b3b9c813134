"""The child process that holds LiteRT's GPU accelerator. It answers as `litert_worker` does."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.formats.child_server import serve

_LOG = 2  # Standard error, which the parent has pointed at a file.
_CHATTER = re.compile(r"INFO|WARNING|Warning|[IW]\d{4} |└|===|third_party|\s|$")
_PREFIX = re.compile(r"ERROR: |E\d{4} [^]]*] |\[[^]]*:\d+] ?")


class Session:
    """One compiled model. It may not fall back to the CPU, so it loads only if the GPU takes every op."""

    def __init__(self) -> None:
        from ai_edge_litert import compiled_model

        self._litert = compiled_model
        self._environment = compiled_model.Environment.create()
        self._model: Any = None

    def load(self, model: str | bytes, threads: int, all_tensors: bool) -> None:
        litert, self._model = self._litert, None
        options = litert.Options(litert.HardwareAccelerator.GPU, gpu_options=litert.GpuOptions(enforce_f32=True))
        self._bytes = model if isinstance(model, bytes) else Path(model).read_bytes()  # LiteRT does not copy them.
        start = os.lseek(_LOG, 0, os.SEEK_END)
        try:
            self._model = litert.CompiledModel.from_buffer(self._bytes, environment=self._environment, options=options)
        except RuntimeError as error:  # It holds only source lines. The reasons are in the log.
            raise RuntimeError(_errors_logged_since(start) or str(error)) from error

    def allocate(self) -> None:
        """Compiling has allocated already."""

    def run(self, inputs: dict[str, Any], signature: str | None, reduce: None = None) -> dict[str, Any]:
        model = self._model
        key = signature or next(iter(model.get_signature_list()))
        details = model.get_output_tensor_details(key)
        given = {name: model.create_input_buffer_by_name(key, name) for name in inputs}
        taken = {name: model.create_output_buffer_by_name(key, name) for name in details}
        for name, buffer in given.items():
            buffer.write(np.asarray(inputs[name]))
        model.run_by_name(key, given, taken)
        return {
            name: taken[name].read(math.prod(tensor["shape"]), np.dtype(tensor["dtype"])).reshape(tensor["shape"])
            for name, tensor in details.items()
        }


def _errors_logged_since(start: int) -> str:
    length = os.lseek(_LOG, 0, os.SEEK_END) - start
    os.lseek(_LOG, start, os.SEEK_SET)
    lines = os.read(_LOG, length).decode(errors="replace").splitlines()
    said = (_PREFIX.sub("", line).strip() for line in lines if not _CHATTER.match(line))
    return " ".join(list(dict.fromkeys(filter(None, said)))[:4])


if __name__ == "__main__":
    serve(Session)
