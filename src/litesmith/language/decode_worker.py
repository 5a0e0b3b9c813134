"""The child process that runs a language model's signatures in LiteRT, as LiteRT-LM would. The cache stays here."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.formats.child_server import serve
from litesmith.runtime.litert_worker import Session

_MASKED = -45824.0
"""What LiteRT-LM writes into the mask for a token that may not be seen."""


class DecodeSession(Session):
    def decode(self, tokens: list[int], chunks: list[tuple[int, int]], context: int) -> Any:
        """Prefills each chunk of `(count, signature length)`, then decodes the other tokens and gives their logits."""
        native = self._native
        subgraph, indices, _ = self._entry("decode", [])
        names = [name for name in indices if name.startswith("kv_cache")]
        cache = {name: np.zeros(native.TensorSize(indices[name], subgraph), np.float32) for name in names}
        start, logits = 0, []
        for count, length in chunks + [(1, 1)] * (len(tokens) - sum(count for count, _ in chunks)):
            ids, positions = np.zeros((2, length), np.int32)
            ids[:count], positions[:count] = tokens[start : start + count], range(start, start + count)
            mask = np.full((1, 1, length, context), _MASKED, np.float32)
            mask[0, 0, :count][np.arange(context) <= positions[:count, None]] = 0
            inputs = {"tokens": ids[None], "input_pos": positions, "mask": mask} | cache
            # These are views of LiteRT's outputs, which the next run copies to its inputs before it writes any.
            cache = self.run(inputs, "decode" if length == 1 else f"prefill_{length}", reduce=dict)
            if length == 1:
                logits.append(cache.pop("logits")[0, 0].copy())
            start += count
        return np.array(logits)


if __name__ == "__main__":
    serve(DecodeSession)
